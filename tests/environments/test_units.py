import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from configs import SMALL, assert_restored_copies_continue_exactly, learner_of, small
from numpy.testing import assert_array_equal
from trials import environment, train, trial

from robust_rllib.environments.observations import has_wide_bounds
from robust_rllib.environments.probe import ProbeRequest, probe
from robust_rllib.environments.scales import LARGE_REWARD, TINY_REWARD, reward_size, why_raw
from robust_rllib.policy.evaluation import evaluate
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import Policy
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")

RAW = {"shown": [3e5, 2000], "bounds": [1000, 5000], "pay": 1000, "wild_at": 50}
QUICK = {"gamma": 0, "lr": 1e-2, "gradient_steps": 15}
LEARNS = {"ppo": {"gamma": 0, "lr": 1e-2, "max_kl": 0.1}, "sac": QUICK | {"initial_alpha": 0.02}}


@pytest.mark.parametrize("name", SMALL)
def test_raw_units_learn_and_the_stored_and_exported_policies_take_them(name, tmp_path):
    keys, store = RAW | {"discrete": name == "dqn"}, Store(str(tmp_path))
    common = {"env": "plants:Dial-v0", "env_kwargs": keys, "env_steps": 6000 if name == "ppo" else 2000}
    common["evaluation"] = {"episodes": 10, "deterministic": True, "env_kwargs": {"wild_at": None}}
    record = train(trial(name, LEARNS.get(name, QUICK), **common), store)
    assert record.normalized == ["observations", *["actions"] * (name == "ppo"), "rewards"]
    assert record.score > -2000  # chance is below -5000

    policy = Policy.from_arrays(store.arrays("policies", record.id))
    assert [*policy.standard.centre, *policy.standard.scale] == pytest.approx([3e5, 2000 / 3**0.5], abs=100)
    env = environment("plants:Dial-v0", env_kwargs=keys | {"wild_at": None})
    assert evaluate(policy, env, episodes=10, deterministic=True, seed=0).returns == record.evaluation_returns
    observations = np.float32([[299_000], [301_000]])
    session = onnxruntime.InferenceSession(to_onnx(policy, {}).SerializeToString())
    best = [1, 3] if name == "dqn" else [2000, 4000]
    assert session.run(None, {"observations": observations})[0].ravel() == pytest.approx(best, abs=0.2 * best[0])

    if name in ("ppo", "td3"):
        left_raw = train(trial(name, LEARNS.get(name, QUICK), **common, normalize=False), store)
        assert left_raw.normalized == [] and left_raw.score < -4000


def test_td3_learns_integer_actions(tmp_path):
    keys = {"env": "plants:Dial-v0", "env_kwargs": {"bounds": [0, 1], "dtype": "int8"}, "evaluation": {"episodes": 20}}
    assert train(trial("td3", QUICK, **keys), Store(str(tmp_path))).score > -6  # the best is -5, and one action -10


@pytest.mark.parametrize("name", ["ppo", "td3", "dqn", "sac"])
def test_metrics_and_correctors_stay_in_the_users_units(build, name):
    """A power of two changes no rounding, so the networks of both learn the same."""
    results, spy = [], {"perturbation": {"type": "clean"}, "corrector": {"type": "toys:Spy", "offset": 0}}
    for pay in (1, 1024):
        config = small(name, "plants:Dial-v0", env_config=RAW | {"pay": pay, "discrete": name == "dqn"}, rewards=spy)
        torch.manual_seed(0)
        algorithm = build(config.environment(normalize=True))
        results.append([algorithm.train()["metrics"] for _ in range(2)][-1])
    powers = {"value_loss": 2, "q_loss": 2, "policy_loss": name != "ppo", "temperature": 1}
    for metric, value in results[0].items():
        power = powers.get(metric, metric.startswith("q_") or metric.endswith("_return"))
        assert results[1][metric] == pytest.approx(value * 1024**power, rel=1e-2), metric
    shown = learner_of(algorithm).corrector.shown[-1]
    assert shown.observations.min() >= 298_000 and shown.rewards.min() < -1000
    assert name == "dqn" or shown.actions.min() >= 1000


@pytest.mark.parametrize("name", ["ppo", "td3", "sac"])
def test_the_statistics_are_in_checkpoints_and_reach_rllibs_evaluation(build, name, tmp_path):
    config = small(name, "plants:Dial-v0", env_config=RAW | {"wild_at": None}, rewards={"corrector": {"type": "re"}})
    original = build(config.evaluation(evaluation_duration=1, evaluation_interval=1))
    original.train()
    observations = np.float32([[299_000], [301_000]])
    acted = original.eval_env_runner.module.forward_inference({"obs": torch.tensor(observations)})
    assert_array_equal(acted["actions"], original.policy().act(observations))
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_a_checkpoint_of_format_1_goes_on_in_raw_units(build, name):
    config = small(name, "plants:Dial-v0", env_config=RAW | {"wild_at": None}, rewards={"corrector": {"type": "re"}})
    original, restored = build(config.copy().environment(normalize=False)), build(config)
    original.train()
    state = pickle.loads(pickle.dumps(original.get_state()))
    learner = state["learner_group"]["learner"]
    del learner["normaliser"], learner["rl_module"]["default_policy"]["units"], learner["corrector"]["critic"]["scale"]
    learner["corrector"] = {key: learner["corrector"][key] for key in ("critic", "epochs")}
    restored.set_state(state)
    assert restored.train()["metrics"] == original.train()["metrics"]
    assert restored.normalized() == []


@pytest.mark.slow
def test_remote_runners_get_the_statistics(build):
    algorithm = build(small("ppo", "plants:Dial-v0", env_config=RAW).env_runners(num_env_runners=1))
    algorithm.train()
    [remote] = algorithm.env_runner_group.foreach_env_runner(lambda each: each.module.policy(), local_env_runner=False)
    observations = np.float32([[299_000], [301_000]])
    assert_array_equal(remote.act(observations), algorithm.policy().act(observations))


@pytest.mark.parametrize("task", ["Pendulum-v1", "Reacher-v5", "Hopper-v5", "Humanoid-v5"])
@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_auto_changes_nothing_on_a_well_scaled_task(build, name, task):
    rewards = {"perturbation": {"type": "gaussian", "sigma": 2}, "corrector": {"type": "re", "steps": 2}}
    auto, off = (build(small(name, task, rewards=rewards).environment(normalize=word)) for word in ("auto", False))
    assert auto.train()["metrics"] == off.train()["metrics"]
    assert auto.normalized() == []


@pytest.mark.parametrize("task", ["CartPole-v1", "HalfCheetah-v5", "Walker2d-v5", "Swimmer-v5", "Humanoid-v5"])
def test_bundled_tasks_are_well_clear_of_autos_limits(task):
    found = probe(ProbeRequest(EnvironmentSettings(env=task), several=False), 1000)
    for factor in (1.5, 1 / 1.5):
        assert why_raw(np.array(found.observations) * factor, has_wide_bounds(found.observation_space)) is None
        assert TINY_REWARD < reward_size(np.abs(found.rewards) * factor) < LARGE_REWARD


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_the_true_reward_scores_and_reaches_neither_policy_nor_corrector(name, tmp_path):
    store, keys = Store(str(tmp_path)), {"env": "plants:Dial-v0", "env_kwargs": {"bias": 3}}
    keys["corrector"] = {"type": "re", "steps": 5}
    plain, declared = train(trial(name, **keys), store), train(trial(name, **keys, true_reward="true"), store)
    for key, weights in store.arrays("policies", plain.id).items():
        assert_array_equal(store.arrays("policies", declared.id)[key], weights)
    assert_array_equal(store.curve(plain.id)["critic_loss"], store.curve(declared.id)["critic_loss"])
    assert declared.score == pytest.approx(plain.score - 30)
    assert (plain.observed_error, declared.observed_error) == (None, pytest.approx(3))
    curve = store.curve(declared.id)
    assert curve["observed_return"] - curve["clean_return"] == pytest.approx(30)

    noisier = train(trial(name, **keys, true_reward="true", perturbation={"type": "toys:AddHundred"}), store)
    assert noisier.observed_error == pytest.approx(103)
