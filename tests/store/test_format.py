"""What an earlier release stored must open, whole."""

import json
import lzma
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from command import cli
from configs import learner_of, small
from numpy.testing import assert_allclose, assert_array_equal
from reference import as_sequential
from trials import train

from robust_rllib import ArraySACConfig, PerturbedEnv, bundle, load_results, with_rewards
from robust_rllib.algorithms import CONFIGS
from robust_rllib.errors import InputError
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import Policy
from robust_rllib.rewards.perturbations.sensor_faults import Drift
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec import revisions
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.files import RELEASED_FORMATS
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


def copy_of(name, tmp_path):
    return shutil.copytree(Path(__file__).parent / name, tmp_path / "store")


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def without_format(written):
    return {key: written[key] for key in written if key != "format"}


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_finished_trials_open_and_checkpoints_resume(stored, tmp_path, ray_session):
    folder = shutil.copytree(stored, tmp_path / "store")
    store = Store(str(folder))
    plan = Plan(load_experiment(str(folder / "study.yaml")), store)
    assert {member.id for member in store.members("study")} == plan.ids
    assert (len(plan.records), len(plan.missing)) == (2, 2)
    assert len(plan.outdated) == (2 if stored.name == "format-1-sac" else 1)  # PPO, SAC and `auto` changed
    for trial_id, record in plan.records.items():
        written = json.loads((folder / f"records/{trial_id}.json").read_text())
        if found := written.get("diagnosis"):  # a release wrote phrases, which are now set in sentences
            assert found["noise"] in record.diagnosis.noise and found["method"] in record.diagnosis.method
            found |= {"noise": record.diagnosis.noise, "method": record.diagnosis.method}
        assert record.model_dump(mode="json", exclude_unset=True).items() >= without_format(written).items()
        assert list(store.curve(trial_id)["env_steps"]) == [1000, 2000]
        states = np.eye(3, dtype=np.float32)
        if record.setting["keep_states"]:
            states = store.arrays("states", trial_id)["states"]
        policy = Policy.from_arrays(store.arrays("policies", trial_id))
        assert np.abs(policy.act(states)).max() <= 2
        session = onnxruntime.InferenceSession(to_onnx(policy, {}).SerializeToString())
        assert_allclose(session.run(None, {"observations": states})[0], policy.act(states), atol=1e-5)
    for trial in plan.missing:
        run = TrialRun(trial, store, checkpoint_seconds=30)
        assert run.env_steps == 1000
        run.iterate()
        record = run.finish()
        assert record.env_steps == 2000
        assert record.origin == plan.records[replace(trial, seed=0).id].origin
        assert bool(record.normalized) == ("format-1" not in stored.name)
        run.close()


@pytest.mark.parametrize("name", ["format-1", "format-5"])
def test_an_earlier_replay_buffer_keeps_its_steps_and_later_ones_have_their_ends(name, tmp_path, ray_session):
    folder = copy_of(name, tmp_path)
    store = Store(str(folder))
    trial = Plan(load_experiment(str(folder / "study.yaml")), store).missing[-1]
    saved = store.checkpoints(trial.id).load(print)["algorithm"]["learner_group"]["learner"]["progress"]["replay"]
    run = TrialRun(trial, store, checkpoint_seconds=30)
    replay = learner_of(run.algorithm).replay
    earlier = replay.get(np.arange(1000))
    for column, values in saved["columns"].items():
        assert_array_equal(earlier[column], values)
    assert np.isnan(earlier["previous_rewards"]).all() and not earlier["truncateds"].any()
    run.iterate()
    later = replay.get(np.arange(1000, 2000))
    assert_array_equal(later["previous_rewards"], [np.nan, *later["rewards"][:-1]])
    assert np.flatnonzero(later["truncateds"]).tolist() == [199, 399, 599, 799, 999]
    run.close()


@pytest.mark.parametrize(
    ("name", "trial_id", "action"),
    [
        ("format-1", "19d8e6aeb6fdd18b", 0.70475996),
        ("format-1", "47875965eb42e80b", 0.97813475),
        ("format-1-sac", "43dc78fcb60fda3a", -0.8212056),
    ],
    ids=["ppo", "ader", "sac"],
)
def test_a_policy_of_format_1_acts_as_it_did_in_that_release(name, trial_id, action):
    policy = Policy.from_arrays(Store(str(Path(__file__).parent / name)).arrays("policies", trial_id))
    assert policy.act(np.float32([[1, 0, 0.5]])).item() == pytest.approx(action, abs=1e-6)


def test_there_is_a_store_of_every_format():
    written = {json.loads(path.read_text())["format"] for path in Path(__file__).parent.glob("format-*/records/*")}
    assert written == set(RELEASED_FORMATS)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_format_that_was_never_released_is_refused_and_kept(tmp_path, version):
    folder = copy_of("format-5", tmp_path)
    edit(record := next(folder.glob("records/*")), format=version)
    with zipfile.ZipFile(checkpoint := next(folder.glob("checkpoints/*/*")), "w") as archive:
        archive.writestr("format.json", json.dumps({"format": version}))
    store, refusal = Store(str(folder)), f"has format {version}, which no release"
    with pytest.raises(InputError, match=refusal):
        store.whole_record(record.stem)
    with pytest.raises(InputError, match=refusal):
        store.checkpoints(checkpoint.parent.name).load(pytest.fail)
    assert checkpoint.exists()


@pytest.mark.parametrize(
    ("fields", "share"),
    [
        ({"missing_in_evaluation": 0, "missing_share": 0.3}, 0),
        ({"missing_in_evaluation": 90, "max_steps": 200}, 90 / 400),
        ({"missing_in_evaluation": 90, "max_steps": 10_000, "missing_share": 0.3}, 0.3),
    ],
    ids=["none", "90 of 400 steps", "short episodes"],
)
def test_format_5s_count_of_missing_rewards_becomes_a_share(tmp_path, fields, share):
    folder = copy_of("format-5", tmp_path)
    edit(path := next(folder.glob("records/*")), **fields)
    record = Store(str(folder)).record(path.stem)
    assert (record.evaluation_missing_share, record.too_much_missing) == (share, share > 0)


def test_format_5s_fingerprints_stand_until_they_are_seen_anew(tmp_path):
    store = Store(str(tmp_path))
    for module in ("plant", "zone.parts"):
        store.files.write(f"code/{module}.json", b'{"format": 5, "fingerprint": "old"}')
    store.note_code({"zone.parts": "new"})
    assert store.noted_code() == {"plant": "old", "zone.parts": "new"}


@pytest.mark.parametrize("whole", [True, False])
def test_a_replacement_that_format_5_left_halfway_is_put_in_place_if_it_is_whole(tmp_path, whole):
    folder = copy_of("format-5", tmp_path)
    trial_id = next(folder.glob("records/*")).stem
    before = Store(str(folder)).record(trial_id)
    (folder / "redo/records").mkdir(parents=True)
    record = Path(shutil.copy(folder / f"records/{trial_id}.json", folder / "redo/records"))
    edit(record, evaluation_returns=[7] if whole else [])
    Store(str(tmp_path / "other")).write_curve(trial_id, [{"env_steps": 7}])
    shutil.copytree(tmp_path / "other/curves", folder / "redo/curves")
    store = Store(str(folder))
    found = store.record(trial_id).score, store.curve(trial_id)["env_steps"][-1], record.exists()
    assert found == ((7, 7, False) if whole else (before.score, 2000, True))


def test_format_5s_kept_checkpoint_and_best_policy_open(tmp_path, ray_session, monkeypatch):
    unchanged = revisions._changes() | {"algorithm.ppo": ()}  # nothing goes on from an outdated result
    monkeypatch.setattr(revisions, "_changes", lambda: unchanged)
    folder = copy_of("format-5-kept", tmp_path)
    store = Store(str(folder))
    for trial in Plan(load_experiment(str(folder / "study.yaml"), seeds=1, sets=["env_steps=3000"]), store).missing:
        assert train(trial, store).continued_from == 2000
    for trial_id in store.finished_ids():
        assert Policy.from_arrays(store.arrays("best-policies", trial_id)).inputs == 3


@pytest.mark.slow
def test_what_others_leave_in_a_store_changes_nothing(tmp_path):
    folder = copy_of("format-5-kept", tmp_path)

    def outputs():
        options = [folder / "study.yaml", "--seeds", 1, "--storage", folder]
        results = [cli("run", *options), cli("plan", *options[:1], *options[3:]), cli("sync", *options[3:])]
        assert [(each.returncode, each.stderr) for each in results] == [(0, "")] * 3
        return [each.stdout for each in results[:2]]

    clean = outputs()
    strays = [path.with_name(f"{path.name}.bak") for path in folder.rglob("*") if path.is_file()]
    strays += [path / name for path in folder.rglob("*") if path.is_dir() for name in ("desktop.ini", "Thumbs.db")]
    for stray in strays:
        stray.write_text("[.ShellClassInfo]")
    (folder / "reports/study/index.html").unlink()
    assert outputs() == clean
    store = Store(str(folder))
    assert all(store.checkpoints(each).load(pytest.fail) for each in store.checkpointed_ids())
    assert all(stray.exists() for stray in strays if "mlflow-artifacts" not in stray.parts)


def test_rllibs_sac_state_becomes_this_packages(tmp_path, ray_session):
    folder = copy_of("format-1-sac", tmp_path)
    store = Store(str(folder))
    trial = Plan(load_experiment(str(folder / "study.yaml")), store).missing[0]
    saved = store.checkpoints(trial.id).load(print)["algorithm"]["learner_group"]["learner"]
    run = TrialRun(trial, store, checkpoint_seconds=30)
    learner, weights = learner_of(run.algorithm), saved["rl_module"]["default_policy"]
    assert run.algorithm.policy().act(np.float32([[1, 0, 0.5]])) == pytest.approx(0.19472, abs=1e-5)  # as it was
    assert_array_equal(as_sequential(learner.nets.critics, 1)[2].weight.data, weights["qf_twin_encoder.2.weight"])
    assert_array_equal(
        as_sequential(learner.nets.target_critics, 0)[4].weight.data, weights["target_qf.net.mlp.0.weight"]
    )
    assert learner.nets.log_temperature.item() == saved["progress"]["log_alpha"] != 0
    moments = learner.get_optimizer(optimizer_name="critics").state[learner.nets.critics[1][0].weight]
    twins = saved["optimizer"]["default_policy_qf_twin"]["state"]["state"]
    assert moments["step"] == 10
    assert_array_equal(moments["exp_avg"], twins[0]["exp_avg"])
    run.close()


@pytest.mark.parametrize("version", [1, 5])
@pytest.mark.parametrize("name", ["ppo", "dqn", "td3", "sac"])
def test_an_algorithms_state_goes_on_as_it_did_in_a_release(name, version, ray_session):
    """Beside each state are the policy's layers an iteration later, as the second release trained them."""
    content = lzma.decompress(Path(__file__).with_name(f"rllib-states-format-{version}.pickle.xz").read_bytes())
    saved = pickle.loads(content)[name]
    config = CONFIGS[name]().environment(saved["env"]).training(**saved["keys"]).debugging(seed=0)
    algorithm = with_rewards(config, **saved["rewards"]).build_algo()
    algorithm.set_state(saved["state"])
    algorithm.train()
    for found, expected in zip(algorithm.policy().layers, saved["then"], strict=True):
        assert_allclose(found[0], expected[0], atol=1e-5)
        assert_allclose(found[1], expected[1], atol=1e-5)
    algorithm.stop()


def test_plain_pickle_finds_the_classes_of_modules_that_have_moved():
    """RLlib reads its own checkpoints with it."""
    assert pickle.loads(b"crobust_rllib.rewards.sensor_faults\nDrift\n.") is Drift
    assert pickle.loads(b"crobust_rllib.wrapper\nPerturbedEnv\n.") is PerturbedEnv
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"crobust_rllib.never_there\nDrift\n.")


def test_a_config_of_format_1_opens_without_its_idle_settings():
    state = small("sac", "Pendulum-v1").get_state() | {"normalize_actions": True, "rollout_fragment_length": 5}
    del state["network"]
    config = ArraySACConfig.from_state(state)
    config.validate()
    assert (config.normalize_actions, config.settings.network.type, config.hidden) == (False, "mlp", [16, 16])


@pytest.mark.parametrize("name", ["format-1", "format-5"])
def test_a_released_study_is_read_by_its_name_and_travels_in_a_bundle(name, tmp_path):
    folder = copy_of(name, tmp_path)
    zipfile.ZipFile(bundle(folder / "study.yaml", folder, output=tmp_path / "sent.zip")).extractall(tmp_path / "sent")
    with pytest.warns(UserWarning, match="1 outdated"):
        expected, by_name = (load_results(each, folder).trials for each in (folder / "study.yaml", "study"))
        sent = load_results("study", tmp_path / "sent/results").trials
    assert sent.equals(expected) and by_name.equals(expected)
