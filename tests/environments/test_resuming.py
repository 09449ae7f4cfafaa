"""A saved episode is played again only in an environment that has been seen to repeat itself."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from plants import Cart
from trials import environment

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.episodes import RunningEpisode

MARK = np.float32([0.125])  # the policy's action, which no random one equals


class Machine(Cart):
    """Its reset homes it, and from step `noisy_from` of an episode on, its `noisy` reading has noise of its own."""

    def __init__(self, noisy=None, noisy_from=1, length=500):
        super().__init__(length)
        self.noisy, self.noisy_from, self.actions = noisy, noisy_from, []

    def step(self, action):
        self.actions.append(action.item())
        observation, reward, *rest = super().step(action)
        noise = np.random.default_rng().random() * (self.t >= self.noisy_from)
        return observation + noise * (self.noisy == "sensor"), reward + noise * (self.noisy == "meter"), *rest

    @property
    def replayed(self):
        return self.actions.count(MARK.item())


def running(env, steps, action=lambda: MARK):
    episode = RunningEpisode(np.random.default_rng(0))
    episode.enter(env)
    for _ in range(steps):
        episode.step(action())
    return episode


def resumed(state, env):
    episode = RunningEpisode(np.random.default_rng(1))
    episode.set_state(pickle.loads(pickle.dumps(state)))
    return episode, episode.enter(env)


def as_released(state):
    return {
        key: as_released(value) if isinstance(value, dict) else value
        for key, value in state.items()
        if key not in ("digests", "differs")
    }


@pytest.mark.parametrize("form", [dict, as_released])
@pytest.mark.parametrize("steps", [100, 500])  # within an episode, and between two
@pytest.mark.parametrize(("noisy", "noisy_from"), [("sensor", 1), ("meter", 1), ("sensor", 25)])
def test_a_machine_is_never_given_the_policys_actions_again(form, steps, noisy, noisy_from):
    state = running(CheckedEnv(Machine(noisy, noisy_from)), steps).get_state()
    episode, cause = resumed(form(state), CheckedEnv(machine := Machine(noisy, noisy_from)))
    assert machine.replayed == 0
    assert len(machine.actions) <= (2 if noisy_from == 1 else 66)
    assert episode.t == 0 and "does not repeat" in cause and "A new episode began" in cause


def test_a_replay_stops_at_the_first_step_that_differs_and_is_not_tried_again():
    state = running(CheckedEnv(Machine("sensor", 60)), 100).get_state()
    episode, cause = resumed(state, CheckedEnv(machine := Machine("sensor", 60)))
    assert (machine.replayed, episode.t) == (60, 0) and "does not repeat" in cause
    episode.step(MARK)
    assert "does not repeat" in resumed(episode.get_state(), CheckedEnv(machine := Machine("sensor", 60)))[1]
    assert machine.actions == []


def test_an_environment_that_now_starts_elsewhere_gets_no_action():
    state = running(CheckedEnv(Machine()), 100).get_state()
    moved = gym.wrappers.TransformObservation(machine := Machine(), lambda position: position + 1, None)
    assert resumed(state, CheckedEnv(moved))[1] and machine.replayed == 0


@pytest.mark.parametrize("form", [dict, as_released])
def test_a_simulator_resumes_exactly_time_after_time(form):
    original = running(CheckedEnv(Machine()), 100)
    state = form(original.get_state())
    for _ in range(2):
        episode, cause = resumed(state, CheckedEnv(Machine()))
        state = episode.get_state()
        assert (cause, episode.t) == (None, 100)
        assert_array_equal(episode.observation, original.observation)


def test_gymnasiums_own_simulators_are_not_disturbed_by_a_test():
    """Box2D's world remembers earlier episodes, so this one repeats only in an instance that has played none."""
    pytest.importorskip("Box2D")
    state = running(environment("BipedalWalker-v3"), 40, lambda: MARK.repeat(4)).get_state()
    assert resumed(state, environment("BipedalWalker-v3"))[1] is None


@pytest.mark.parametrize("task", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Hopper-v5", "Humanoid-v5"])
def test_gymnasiums_tasks_resume_exactly(task):
    rng, actions = np.random.default_rng(0), ActionMap.of(environment(task).action_space, scales=True)
    original = running(environment(task), 150, lambda: actions(actions.choose_randomly(1, rng))[0])
    episode, cause = resumed(original.get_state(), environment(task))
    assert cause is None
    for action in actions(actions.choose_randomly(50, rng)):
        np.testing.assert_equal(episode.step(action), original.step(action))
