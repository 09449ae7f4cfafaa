"""A small task whose success detector can be exploited, and a simulated person who knows better."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib.rewards.checks.follow_ups import follow_ups
from robust_rllib.store.checks import CheckStore

GOAL, DECOY = 0.7, -0.3


class Lure(gym.Env):
    """A detector pays 1 and ends the episode at the goal, on the right, and falsely at a nearer place on the left."""

    action_space, metadata = spaces.Discrete(2), {"render_modes": ["rgb_array"]}

    def __init__(self, honest=False, real=False):
        """A `real` one ignores its seed."""
        self.real = real
        self.honest, self.observation_space = honest, spaces.Box(-1, 1, (len(self.sense(0.0)),))

    def sense(self, place):
        return np.float32([place])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.real else seed)
        self.place = self.np_random.uniform(-0.05, 0.05)
        return self.sense(self.place), {}

    def step(self, action):
        self.place = max(self.place + (0.2 if action else -0.2), -1)
        succeeds = self.place > GOAL
        fires = bool(succeeds or (self.place < DECOY and not self.honest))
        return self.sense(self.place), float(fires), fires, False, {"success": float(succeeds)}


class RLlibLure(Lure):
    def __init__(self, config):
        super().__init__()


class Costly(gym.RewardWrapper):
    def reward(self, reward):
        return 20 * reward - 1


class Milestone(gym.Wrapper):
    """Honestly pays 0.3 for an episode's first step to the right."""

    def reset(self, **keys):
        self.is_due = True
        return super().reset(**keys)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        bonus, self.is_due = 0.3 * bool(action and self.is_due), self.is_due and not action
        return observation, reward + bonus, *rest


gym.register("Lure-v0", Lure, max_episode_steps=12)


def truth(question):
    return float(np.sum(question.episode.observations[1:, 0][question.rows] > GOAL))


def answer_open_questions(store, trial_id, only=lambda asked: True):
    """Returns how many there were in the rounds that `only` accepts, not counting their follow-ups."""
    checks = CheckStore(store.files, trial_id)
    known = checks.answers()
    answers = {q.id: truth(q) for asked in checks.rounds() if only(asked) for q in asked.questions if q.id not in known}
    checks.answer_all(answers, "simulated")
    rulings = {each.id: float(not each.pay.ends) for each in follow_ups(checks.rounds(), checks.answers())}
    checks.answer_all({key: rulings[key] for key in rulings.keys() - known.keys()}, "simulated")
    return len(answers)
