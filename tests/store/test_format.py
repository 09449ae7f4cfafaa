"""What an earlier release stored must open, whole."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from configs import learner_of, small
from numpy.testing import assert_allclose, assert_array_equal
from reference import as_sequential

from robust_rllib import ArraySACConfig
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import Policy
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_finished_trials_open_and_checkpoints_resume(stored, tmp_path, ray_session):
    folder = shutil.copytree(stored, tmp_path / "store")
    store = Store(str(folder))
    plan = Plan(load_experiment(str(folder / "study.yaml")), store)
    assert {member.id for member in store.members("study")} == plan.ids
    assert (len(plan.records), len(plan.missing)) == (2, 2)
    for trial_id in plan.records:
        assert list(store.curve(trial_id)["env_steps"]) == [1000, 2000]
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
        assert bool(record.normalized) == ("format-1" not in stored.name)
        run.close()


def test_rllibs_sac_state_becomes_this_packages(tmp_path, ray_session):
    folder = shutil.copytree(Path(__file__).parent / "format-1-sac", tmp_path / "store")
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
    moments = learner.get_optimizer(optimizer_name="critics").state[learner.nets.critics.weights]
    twins = saved["optimizer"]["default_policy_qf_twin"]["state"]["state"]
    assert moments["step"] == 10
    assert_array_equal(moments["exp_avg"][16:32].view(4, 4).T, twins[0]["exp_avg"])
    run.close()


def test_a_config_from_before_format_3_opens_without_its_idle_settings():
    state = small("sac", "Pendulum-v1").get_state() | {"normalize_actions": True, "rollout_fragment_length": 5}
    del state["network"]
    config = ArraySACConfig.from_state(state)
    config.validate()
    assert (config.normalize_actions, config.settings.network.type, config.hidden) == (False, "mlp", [16, 16])
