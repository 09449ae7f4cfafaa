"""What Stable-Baselines3 does to an environment besides stepping it."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecNormalize
from toys import Count, Spy

from robust_rllib import CorrectedEnv, PerturbedEnv
from robust_rllib.errors import InputError

WRAPPERS = {
    "uncorrected": lambda env: CorrectedEnv(env, Spy()),
    "unperturbed": lambda env: PerturbedEnv(env, {"type": "gaussian", "sigma": 1}),
}
SWITCHES = [
    lambda envs, learn: envs.env_method("set_learning", learn),
    lambda envs, learn: envs.set_attr("learn", learn),
    lambda envs, learn: envs.env_method("set_wrapper_attr", "learn", learn),
]


@pytest.mark.parametrize("outcome", WRAPPERS)
def test_hindsight_replay_is_refused_and_plain_replay_is_not(outcome):
    env, keys = WRAPPERS[outcome](BitFlippingEnv(3, max_steps=3)), {"buffer_size": 100, "learning_starts": 10}
    assert DQN("MultiInputPolicy", env, **keys).learn(20).replay_buffer.size() == 20
    with pytest.raises(InputError, match=f"would reach the learner {outcome}. Use a replay buffer without hindsight"):
        DQN("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **keys).learn(20)
    assert not WRAPPERS[outcome](Count()).has_wrapper_attr("compute_reward")


class Mine(gym.Wrapper):
    pass


def updates_in(envs, spy, steps=10):
    before = len(spy.shown)
    for _ in range(steps):
        envs.step(np.zeros((2, 1)))
    return len(spy.shown) - before


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("outermost", [None, Mine])
def test_learning_stops_and_resumes_through_a_vec_env(switch, outermost):
    spy = Spy()
    envs = VecNormalize(make_vec_env(lambda: CorrectedEnv(Count(), spy, update_every=4), 2, wrapper_class=outermost))
    envs.reset()
    for learn in (False, True, False):
        switch(envs, learn)
        envs.reset()
        assert (updates_in(envs, spy), envs.get_attr("learn")) == (5 * learn, [learn] * 2)


@pytest.mark.parametrize("switch", SWITCHES)
def test_it_can_be_stopped_before_the_first_reset(switch):
    spy = Spy()
    envs = make_vec_env(lambda: CorrectedEnv(Count(), spy, update_every=4), 2)
    switch(envs, False)
    envs.reset()
    assert updates_in(envs, spy) == 0


def test_the_later_of_two_ways_holds_and_a_copy_has_its_own_switch():
    spy = Spy()
    envs = make_vec_env(lambda: CorrectedEnv(Count(), spy, update_every=4), 2)
    envs.reset()
    envs.set_attr("learn", False)
    envs.env_method("set_learning", True)
    assert updates_in(envs, spy) == 5
    duplicate = copy.deepcopy(envs.envs[0].env)
    envs.set_attr("learn", False)
    assert duplicate.learn and not envs.envs[0].env.learn


def test_a_wrappers_own_attribute_is_left_to_it_with_a_warning():
    env = Mine(CorrectedEnv(Count(), Spy()))
    env.learn = False
    with pytest.warns(UserWarning, match="call env_method..set_learning., False"):
        env.reset()
    assert (env.env.learn, env.learn) == (True, False)
