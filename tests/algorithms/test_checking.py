"""A budget of checks inside the algorithms."""

import numpy as np
import pytest
from configs import learner_of, small
from lure import DECOY, GOAL, RLlibLure
from ray.rllib.core.columns import Columns

from robust_rllib import with_rewards
from robust_rllib.errors import InputError

pytestmark = pytest.mark.usefixtures("ray_session")
CHECKED = {"corrector": {"type": "checks"}, "trusted": {"budget": 100, "per": "episode"}}


def checked(name):
    return with_rewards(small(name, RLlibLure).environment(true_reward="success"), **CHECKED)


def test_answers_correct_the_steps_that_are_already_in_the_replay_buffer(build):
    algorithm = build(checked("dqn"))
    algorithm.train()
    learner = learner_of(algorithm)
    stored = learner.replay.get(learner.replay.since(0))
    places = stored[Columns.NEXT_OBS][:, 0]
    assert learner.correction.correct(stored)[Columns.REWARDS][places < DECOY].min() == 1
    algorithm.take_answers()
    rewards = learner.correction.correct(stored)[Columns.REWARDS]
    assert np.mean(rewards[places < DECOY]) < 0.1 and np.mean(rewards[places > GOAL]) > 0.8


@pytest.mark.slow
def test_answers_reach_a_remote_learner_from_remote_runners(build):
    algorithm = build(checked("ppo").env_runners(num_env_runners=2, num_envs_per_env_runner=2).learners(num_learners=1))
    metrics = [algorithm.train()["metrics"] for _ in range(3)][-1]
    assert metrics["trusted_rewards"] > 0 and metrics["reward_error"] < metrics["observed_error"] / 5


def test_a_budget_that_nobody_can_answer_is_refused(build):
    with pytest.raises(InputError, match="nobody can answer"):
        build(with_rewards(small("ppo", RLlibLure), **CHECKED)).train()
