"""Tasks whose reward has no fault, but has luck in it. In each, erasing the luck changes the best action.

An episode has up to 20 steps. The state is three numbers from -1 to 1, and the action is one number from 0 to 1.
Every third task was set aside before any rule of `auto` was tuned.
"""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

STEPS = 20


@dataclass(frozen=True)
class Step:
    """One step of many episodes at once."""

    state: np.ndarray
    action: np.ndarray
    #: A number from 0 to 1 that is drawn for each episode, and never observed.
    hidden: np.ndarray
    #: The sum of the episode's actions so far.
    effort: np.ndarray
    is_last: np.ndarray
    rng: np.random.Generator

    def chance(self, probability):
        return self.rng.random(len(self.action)) < probability


def breakdown(s):
    return s.action * (1 + 0.3 * s.state[0]) - 30 * s.action**2 * s.chance(0.05)


def lone_machine(s):
    """The reward depends on the action alone, so the luck follows the usual reward exactly."""
    return s.action - 30 * s.action**2 * s.chance(0.05)


def outage(s):
    strain = 1 / (1 + np.exp(-6 * (s.action - 0.8) - 2 * s.state[2]))
    return s.action + 0.5 * s.state[1] - 10 * s.chance(0.3 * strain)


def accident(s):
    return s.action + 0.3 * s.state[0] - 20 * s.chance(0.04 + 0.08 * s.action**2)


def bidding(s):
    return -s.action * (1 + 0.3 * s.state[0]) + 10 * np.sqrt(s.action) * s.chance(0.15)


def claims(s):
    return 2 * s.action + 0.2 * s.state[0] - s.chance(0.1) * s.rng.exponential(15 * (s.action + 0.2) ** 2)


def sale(s):
    return (1 + 4 * s.action + s.state[0]) * s.chance(0.95 - 0.65 * s.action)


def jackpot(s):
    return 0.3 * s.state[0] - s.action + 300 * s.chance(0.01 * s.action)


def venture(s):
    """It usually loses, and gains on average."""
    return 0.3 * s.state[1] + s.action * (s.rng.lognormal(0, 1, len(s.action)) - 1)


def bad_days(s):
    return 0.3 * s.state[0] + s.action * (1 - 9 * (s.hidden < 0.2))


def payout(s):
    return 0.3 * s.state[0] - 0.5 * s.action + s.is_last * s.effort * s.chance(0.8)


def auction(s):
    return (1.5 + 0.3 * s.state[0] - s.action) * s.chance(0.3 + 0.7 * s.action)


def bands(s):
    """A higher band for more speed, unless the car skids."""
    band = np.digitize(s.action + 0.1 * s.state[0], [0.3, 0.6])
    return np.where(s.chance(0.45 * s.action**2), -2, np.array([0.1, 0.5, 1])[band])


def survival(s):
    """Each step costs a little, and has the same chance of a prize. Only staying in the game earns more."""
    return 0.1 * s.state[0] - 0.2 + 8 * s.chance(0.08)


def deadline(s):
    return 0.1 * s.state[1] - 0.3 * s.action + 12 * s.is_last * s.chance(s.action)


def demand(s):
    return 0.2 * s.state[0] - 1.5 * s.action + s.rng.poisson(0.1 + 2 * s.action)


def stakes(s):
    return (1 + s.action + 0.3 * s.state[0]) * np.where(s.chance(0.05 + 0.4 * s.action), -1, 1)


def market(s):
    """The state moves the reward far more than the action does."""
    return 10 * s.state[0] + s.action - 25 * s.action**2 * s.chance(0.06)


@dataclass(frozen=True)
class Task:
    pay: Callable[[Step], np.ndarray]
    set_aside: bool
    #: The chance that an action ends the episode.
    hazard: Callable[[np.ndarray], np.ndarray | float]


_PAYS = [
    *(breakdown, lone_machine, outage, accident, bidding, claims, sale, jackpot, venture),
    *(bad_days, payout, auction, bands, survival, deadline, demand, stakes, market),
]
_HAZARDS = {survival: lambda action: 0.02 + 0.2 * action, deadline: lambda action: 0.05}
TASKS = {
    pay.__name__: Task(pay, place % 3 == 2, _HAZARDS.get(pay, lambda action: 0)) for place, pay in enumerate(_PAYS)
}


class Episodes:
    """Many episodes of one task, stepped side by side."""

    def __init__(self, task, count, rng):
        self._task, self._rng, self._steps = task, rng, 0
        self.state, self._hidden, self._effort = rng.uniform(-1, 1, (3, count)), rng.random(count), np.zeros(count)

    def step(self, action):
        """The rewards, and whether each episode is terminated and truncated."""
        self._steps, self._effort = self._steps + 1, self._effort + action
        terminated = self._rng.random(len(action)) < self._task.hazard(action)
        truncated = ~terminated & (self._steps == STEPS)
        rewards = self._task.pay(
            Step(self.state, action, self._hidden, self._effort, terminated | truncated, self._rng)
        )
        self.state = np.clip(0.7 * self.state + self._rng.uniform(-0.7, 0.7, self.state.shape), -1, 1)
        return rewards, terminated, truncated


class Luck(gym.Env):
    """Its action runs from -1 to 1, so that a new policy starts in the middle."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (3,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, task):
        self._task = TASKS[task]

    def _observe(self):
        return self._episode.state[:, 0].astype("float32")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._episode = Episodes(self._task, 1, self.np_random)
        return self._observe(), {}

    def step(self, action):
        rewards, terminated, truncated = self._episode.step((np.clip(action, -1, 1) + 1) / 2)
        return self._observe(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}


gym.register("Luck-v0", Luck, max_episode_steps=STEPS)
