"""Correctors are shown where episodes end, and the reading before each step."""

import pickle

import numpy as np
import pytest
from configs import learner_of, small
from numpy.testing import assert_array_equal

PARTS = {"perturbation": {"type": "toys:AddHundred"}, "corrector": {"type": "toys:Rehearser"}}


def counting(name, terminates=True):
    keys = {"bootstrap_time_limits": False} if name == "ppo" else {}
    env_config = {"terminates": terminates, "discrete": name == "dqn"}
    return small(name, "toys:Count-v0", env_config=env_config, rewards=PARTS, **keys)


@pytest.mark.parametrize("terminates", [True, False])
@pytest.mark.parametrize("name", ["ppo", "dqn", "td3", "sac"])
def test_fresh_rehearsed_and_sampled_rows_have_their_ends_and_the_observed_reward_before(build, name, terminates):
    algorithm = build(counting(name, terminates))
    for _ in range(2):
        algorithm.train()
    corrector = learner_of(algorithm).corrector
    for batch in corrector.shown + corrector.asked:
        step, known = batch.next_observations[:, 0], ~np.isnan(batch.previous_rewards)
        assert_array_equal(batch.terminated, (step == 7) & terminates)
        assert_array_equal(batch.truncated, (step == 7) & (not terminates))
        assert_array_equal(batch.previous_rewards[known], np.where(step == 1, 107, step + 99)[known])
    fresh = [batch if name == "ppo" else batch.take(~batch.rehearsed) for batch in corrector.shown]
    assert sum(np.isnan(batch.previous_rewards).sum() for batch in fresh) == algorithm.env_runner.num_envs


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_each_copy_of_a_vector_environment_has_its_own_reading_before(build, mode):
    rewards = PARTS | {"perturbation": {"type": "gaussian", "sigma": 1}}
    config = small("ppo", "tasks:Metered-v0", env_config={"mode": mode}, rewards=rewards, train_batch_size=8)
    algorithm, steps = build(config.env_runners(gym_env_vectorize_mode="vector_entry_point")), []
    for _ in range(10):
        algorithm.train()
        shown = learner_of(algorithm).corrector.shown[-1]
        steps.append([algorithm.latest.batch["environment"], shown.rewards, shown.previous_rewards])
    owners, rewards, previous = np.hstack(steps)
    for copy in range(4):
        assert_array_equal(previous[owners == copy], [np.nan, *rewards[owners == copy][:-1]])


def test_the_reading_before_survives_a_checkpoint(build):
    original, restored = build(counting("ppo")), build(counting("ppo"))
    original.train()
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    restored.train()
    assert learner_of(restored).corrector.shown[-1].previous_rewards[::100].tolist() == [102] * 4
