"""A trial that begins with a finished one's networks and statistics."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import cli, in_this_process
from configs import SMALL, learner_of
from numpy.testing import assert_allclose, assert_equal
from trials import train, trial

from robust_rllib.errors import InputError
from robust_rllib.runner.preflight import preflight
from robust_rllib.runner.trial.resolving import resolve
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.runner.trial.starting import networks_of
from robust_rllib.spec import recommended
from robust_rllib.spec.choice import Needs, Spaces, stretched
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.outdated import Origin
from robust_rllib.store.plan import Plan, why_outdated_alone
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.sources import source_of
from robust_rllib.store.store import Store
from robust_rllib.tracking.run_data import parameters, tags

KEYS = {"env": "Pendulum-v1", "env_steps": 1200, "evaluation": {"episodes": 2}}
CHECKED = {"perturbation": {"type": "gaussian", "sigma": 1}, "trusted": {"rate": 0.1}}
PPO = {"type": "ppo"} | SMALL["ppo"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, ray_session):
    folder = tmp_path_factory.mktemp("source")
    return folder, train(trial(**KEYS | CHECKED, normalize=True), Store(str(folder)))


@pytest.fixture
def source(finished):
    return finished[1]


@pytest.fixture
def store(finished, tmp_path):
    return Store(str(shutil.copytree(finished[0], tmp_path / "store")))


def begun(started, store):
    run = TrialRun(started, store, 1000)
    run.close()
    return run


def edit(store, record, **fields):
    store.finish(record.model_copy(update=fields))


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ("ppo", "ppo", {"normalize": True}),
        ("ppo", "ppo", {"env": "CartPole-v1"}),
        ("dqn", "dqn", {"env": "CartPole-v1", "normalize": True}),
        ("td3", "ader", {"normalize": True}),
        ("sac", "sac", {}),
    ],
)
def test_it_begins_with_every_network_and_acts_as_its_source_did(tmp_path, ray_session, first, second, keys):
    store, keys = Store(str(tmp_path)), KEYS | keys
    record = train(trial(first, **keys), store)
    started = trial(second, **keys | {"normalize": "auto"}, start_from=record.id[:8])
    run = TrialRun(Trial(started.setting, 1, {}), store, 1000)
    try:
        assert_equal(networks_of(run.algorithm), store.arrays("networks", record.id))
        assert_equal(run.algorithm.policy().to_arrays(), store.arrays("policies", record.id))
        learner = learner_of(run.algorithm)
        state = learner.nets.state_dict()
        assert all(state[name].equal(state[name.removeprefix("target_")]) for name in state)
        assert not run.env_steps and not any(optimizer.state for optimizer, _ in learner.optimised)
        if second in ("dqn", "ader"):  # the warm-up's actions are the policy's, with its usual noise
            steps, _ = run.algorithm.env_runner.collect(300, 0)
            assert np.abs(steps["actions"] - run.algorithm.policy().choose(steps["obs"])).mean() < 0.12
    finally:
        run.close()


def test_it_begins_with_the_averaged_policy_that_its_source_was_scored_on(tmp_path, ray_session):
    store, averaged = Store(str(tmp_path)), {"policy_tau": 0.2}
    record = train(trial("ppo", averaged, **KEYS), store)
    for training in averaged, None:
        run = begun(trial("ppo", training, **KEYS, start_from=record.id), store)
        assert_equal(run.algorithm.policy().to_arrays(), store.arrays("policies", record.id))


@pytest.mark.parametrize(("before", "now"), [(500_000, 5000), (5000, 500_000)])
def test_a_recommended_source_gives_the_same_algorithm_with_the_keys_of_the_new_budget(before, now):
    spaces = Spaces(inputs=3, has_images=False, actions="bounded")
    first = Needs(env_steps=before, spaces=spaces).choose().algorithm
    second = Needs(env_steps=now, spaces=spaces, inherited=stretched(first, now / before)).choose().section
    assert second.type == first["type"] and getattr(second, "policy_tau", 1) == 1
    assert second.model_dump(mode="json")["lr"] == first["lr"]


def test_the_statistics_go_on_and_the_size_of_rewards_is_measured_anew(store, source):
    before, runs = store.arrays("policies", source.id), []
    for factor in (1, 1000):
        wrappers = [{"type": "plants:Times", "factor": factor}]
        runs.append(
            run := TrialRun(trial(**KEYS, wrappers=wrappers, normalize=True, start_from=source.id), store, 1000)
        )
        run.iterate()
        run.close()
    plain, scaled = (learner_of(run.algorithm).normaliser for run in runs)
    assert scaled.reward_size == pytest.approx(1000 * plain.reward_size)
    assert runs[1].curve[0]["value_loss"] == pytest.approx(1e6 * runs[0].curve[0]["value_loss"], rel=1e-3)
    assert (plain.standard.centre != before["observation_centre"]).any()
    assert_allclose(plain.standard.scale, before["observation_scale"], rtol=0.2)


def test_it_resumes_exactly_unless_its_source_was_replaced(tmp_path, ray_session):
    store = Store(str(tmp_path / "store"))
    record = train(trial("td3", **KEYS), store)
    started = trial("td3", {"warmup_steps": 1500}, **KEYS | {"env_steps": 2000}, start_from=record.id)
    other = Store(str(shutil.copytree(tmp_path / "store", tmp_path / "other")))
    train(started, store, stop_at=1000)
    replaced = Store(str(shutil.copytree(tmp_path / "store", tmp_path / "replaced")))
    assert train(started, store).evaluation_returns == train(started, other).evaluation_returns
    edit(replaced, record, finished_at=record.finished_at + 1)
    run = begun(started, replaced)
    assert run.env_steps == 0 and "which it started from, has been trained again" in run.warnings[0]


def test_it_declares_what_its_sources_used_and_is_outdated_with_them(store, source):
    second = train(trial(**KEYS, start_from=source.id), store)
    third = train(trial(**KEYS, start_from=second.id), store)
    assert (third.origin.start.env_steps, third.origin.start.trusted) == (2400, source.trusted.count)

    def reasons(record):
        return why_outdated_alone(store.record(record.id), store, [])

    assert reasons(second) == reasons(third) == []
    waits = "trial {:.8}, which it started from, is outdated, and has to be trained again first"
    edit(store, source, origin=Origin(code={"gone": "mixed"}))
    assert (reasons(second), reasons(third)) == ([waits.format(source.id)], [waits.format(second.id)])
    edit(store, source)
    store.files.write_json("redo/requests/00.json", {"scope": "all", "replaces": {source.id: source.finished_at}})
    assert reasons(second) == [waits.format(source.id)]
    train(trial(**KEYS | CHECKED, normalize=True), store, redo=Redo(store, Scope.ALL, {source.id: source.finished_at}))
    assert reasons(second) == [f"trial {source.id[:8]}, which it started from, has been trained again"]
    assert reasons(third) == [waits.format(second.id)]
    store.files.delete(f"records/{source.id}.json")
    assert reasons(third) == []


def test_a_change_to_the_sources_code_outdates_it(store, source, write, tmp_path, caplog):
    path = write(json.dumps({"base": KEYS | {"algorithm": PPO, "start_from": source.id}}))
    (tmp_path / "its_reward.py").write_text("PAY = 1")
    plan = Plan(load_experiment(path), store)
    code = plan._at_hand.fingerprints(["its_reward"])
    edit(store, source, origin=source.origin.model_copy(update={"code": code}))
    record = train(plan.trials[0], store)
    assert not Plan(load_experiment(path), store).outdated
    (tmp_path / "its_reward.py").write_text("PAY = 20")
    assert Plan(load_experiment(path), store).outdated.keys() == {record.id}
    preflight(load_experiment(path), store)
    assert "which start_from names, is outdated, since the code of its_reward has changed" in caplog.text


def test_every_result_says_where_it_started(store, source, write, capsys):
    axes = {"method": {"Afresh": {}, "Started": {"start_from": source.id[:6]}}}
    path = write(json.dumps({"seeds": 2, "base": KEYS | {"algorithm": PPO}, "axes": axes}))
    plan, storage, count = Plan(load_experiment(path), store), store.files.path(), source.trusted.count
    member = store.enrol("study", plan.trials)[-1]
    record = [train(each, store) for each in plan.trials][-1]
    note = f"began with the networks of trial {source.id[:8]}, and so with 1,200 earlier steps and {count} trusted"
    assert note in tags(member, record, None)["notes"] and parameters(member)["start_from"] == source.id[:6]
    output = in_this_process(capsys, "report", path, "--storage", storage)[1]
    assert f"2 of 4 finished trials {note}" in output and "every seed started from the same trial" in output
    assert "Methods that are compared differ in the trial that they start from" in output
    table = Path(storage, "reports/study/tables/returns.md").read_text()
    assert "2 started from another trial" in table and f"1,200 steps and {count} trusted rewards for Started" in table
    rows = list(csv.DictReader(Path(storage, "reports/study/trials.csv").read_text().splitlines()))
    assert [row["start.trusted"] for row in rows] == ["", "", str(count), str(count)]
    assert note in in_this_process(capsys, "evaluate", record.id, "--storage", storage)[1]
    store.files.delete(f"records/{source.id}.json")
    assert "4 finished, 0 remaining" in in_this_process(capsys, "plan", path, "--storage", storage)[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env": "MountainCarContinuous-v0"}, "start_from: .* observed 3 values, and this environment gives 2"),
        ({"wrappers": [{"type": "RescaleAction", "min_action": 0, "max_action": 1}]}, r"acted in Box\(-2.0, 2.0"),
        ({"algorithm": {"type": "sac", "hidden": [16]}}, "algorithm.type: .* has the networks of ppo"),
        ({"algorithm": {"type": "ppo"}}, r"algorithm.hidden: .* has `hidden: \[16\]`"),
        ({"normalize": False}, "normalize.observations: .* normalised its observations"),
        ({"start_from": "0000"}, "no trial in .* has an id that begins '0000'"),
        ({"start_from": "abcd"}, "'abcd' begins the ids of 2 trials: abcd1, abcd2"),
        ({"start_from": "abcd1"}, "records/abcd1.json is damaged"),
        ({"start_from": "beef"}, "trial 'beef' has not finished"),
        ({"start_from": "quickstart"}, "is not a trial's id"),
    ],
)
def test_what_does_not_fit_is_refused_before_training(store, source, write, keys, message):
    for name in ("records/abcd1.json", "records/abcd2.json", "failures/beef1.json"):
        store.files.write(name, b"{}")
    with pytest.raises(InputError, match=f"line 1: base.*{message}"):
        preflight(load_experiment(write(json.dumps({"base": KEYS | {"start_from": source.id} | keys}))), store)


def test_a_cycle_in_a_store_is_refused_and_its_records_still_open(store, source):
    start = source_of(setting := Setting(**KEYS, start_from=source.id), store).start
    edit(store, source, origin=source.origin.model_copy(update={"start": start}))
    assert len(store.record(source.id).line) == 1
    with pytest.raises(InputError, match="in a cycle"):
        source_of(setting, store)


@pytest.mark.parametrize("typed", ["1234567890123456", "00123456", "12e34567", "1234e000", "0000", "AB12"])
def test_an_id_stays_as_it_was_typed(write, typed):
    base = "base:\n  env: A-v0\n  env_steps: 9\n  env_kwargs: {start_from: 12}\n"
    texts = [f"  start_from: {typed}", f"axes: {{a/b: {{c: {{start_from: {{grid: [{typed}]}}}}}}}}"]
    cells = [load_experiment(write(base + text)).cells[0] for text in texts]
    cells += load_experiment(write(base), sets=[f"start_from={typed}"]).cells
    assert {(cell.setting.start_from, cell.setting.env_kwargs["start_from"]) for cell in cells} == {(typed.lower(), 12)}


def test_without_an_algorithm_it_gets_networks_that_fit(store, source, monkeypatch):
    setting = Setting(**KEYS, start_from=source.id)

    def chosen(**keys):
        answer = {"algorithm": PPO | keys, "normalize": {"observations": False, "rewards": True}}
        monkeypatch.setattr(recommended, "recommend", lambda *_, **__: answer)
        return resolve(setting, source_of(setting, store)).choice.keys

    assert chosen(lr=0.5) == {"algorithm": PPO | {"lr": 0.5}, "normalize": {"rewards": True}}
    assert chosen(lr=0.5, hidden=[8]) == {"algorithm": PPO}
    record = train(Trial(setting, 0, {}), store)
    assert "observations" in record.normalized and not why_outdated_alone(record, store, [])
    edit(store, source, setting=source.setting | {"algorithm": {"type": "sent:Code"}})
    with pytest.raises(InputError, match="Give this trial the same `algorithm`"):
        chosen()


def test_an_inherited_schedule_is_spread_over_the_new_budget():
    keys = {"hidden": [4, 4], "lr": [[0, 1e-3], [1000, 0]]}
    assert stretched(keys, 2.5) == {"hidden": [4, 4], "lr": [[0, 1e-3], [2500, 0]]}


@pytest.mark.parametrize("release", ["format-1", "format-1-sac", "format-5"])
def test_a_released_trial_gives_its_policy_and_says_so(tmp_path, ray_session, release):
    store = Store(str(shutil.copytree(Path(__file__).parents[1] / "store" / release, tmp_path / "store")))
    for trial_id in sorted(store.finished_ids()):
        run = TrialRun(Trial(Setting(**KEYS, start_from=trial_id), 0, {}), store, 1000)
        try:
            started, stored = run.algorithm.policy().to_arrays(), store.arrays("policies", trial_id)
            for name in stored:
                (assert_allclose if name == "noise" else assert_equal)(started[name], stored[name])
            run.iterate()
            assert any("began with only the policy of" in note for note in run.summary().notes)
        finally:
            run.close()


@pytest.mark.slow
def test_run_trains_a_source_again_before_the_trial_that_starts_from_it(store, source, write):
    options = {"Started": {"start_from": source.id}, "Source": CHECKED | {"algorithm": PPO, "normalize": True}}
    path = write(json.dumps({"base": KEYS, "axes": {"method": options}}))
    result = cli("run", path, "--storage", store.files.path(), "--redo", "all")
    assert result.returncode == 0 and "1 started from another trial" in result.stdout, result.stdout + result.stderr
    plan = Plan(load_experiment(path), store)
    started = plan.records[plan.trials[0].id]
    assert not plan.outdated and started.origin.start.finished_at > source.finished_at and started.origin.choice
