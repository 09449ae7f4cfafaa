"""Small environments and parts with known behaviour, written as a user would write them."""

import os
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib import Corrector, Perturbation


class Aim(gym.Env):
    """Shows a target in [-1, 1]. The best action is 4 + 2 x target, in bounds that are not symmetric."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, fault=None, bounds=(2, 6)):
        self.action_space = spaces.Box(*map(float, bounds), (1,))
        self.fault = fault

    def _show(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.fault == "exit":
            os._exit(1)
        reward = np.nan if self.fault == "nan" else -abs(float((action[0] - 4) / 2 - self.target[0]))
        return self._show(), reward, False, False, {}


class Count(gym.Env):
    """Pays 1, 2, 3, ... and ends after `length` steps, by termination or by a time limit."""

    observation_space = spaces.Box(0, 1000, (1,))

    def __init__(self, length=7, terminates=True, discrete=False):
        self.length, self.terminates = length, terminates
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        over = self.t == self.length
        shown = np.float32([self.t if self.length > 1 else 0])
        return shown, float(self.t), over and self.terminates, over and not self.terminates, {}


class Match(gym.Env):
    """Nested observations. Pays 1 for naming the shown symbol, with actions that start at 5."""

    observation_space = spaces.Dict(
        symbol=spaces.Discrete(3), rest=spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.Discrete(2)])
    )
    action_space = spaces.Discrete(3, start=5)

    def _show(self):
        self.symbol = int(self.np_random.integers(3))
        return {"symbol": self.symbol, "rest": (np.zeros((2, 2), np.float32), 0)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action - 5 == self.symbol)
        return self._show(), reward, False, False, {}


class Wait(Aim):
    """Slow until a folder has so many files."""

    def __init__(self, folder, files):
        super().__init__()
        self.folder, self.files = Path(folder), files

    def step(self, action):
        time.sleep(0.25 * (len(list(self.folder.glob("*.json"))) < self.files))
        return super().step(action)


class Slow(Aim):
    """From its `quick`-th step on, it touches a file and pauses at each."""

    def __init__(self, sign, quick, pause):
        super().__init__()
        self.sign, self.quick, self.pause = Path(sign), quick, pause

    def step(self, action):
        self.quick -= 1
        if self.quick < 0:
            self.sign.touch()
            time.sleep(self.pause)
        return super().step(action)


gym.register("Slow-v0", Slow, max_episode_steps=10)
gym.register("Wait-v0", Wait, max_episode_steps=2)
gym.register("Aim-v0", Aim, max_episode_steps=10)
gym.register("Count-v0", Count)
gym.register("Match-v0", Match, max_episode_steps=10)


class AddHundred(Perturbation):
    def perturb(self, rewards):
        return rewards + 100


class Zeros(Corrector):
    def update(self, fresh):
        return {}

    def correct(self, batch):
        return np.zeros(len(batch))


class Spy(Corrector):
    """Keeps what it is shown, and takes `offset` off."""

    def __init__(self, offset=100):
        self.shown, self.offset = [], offset

    def update(self, fresh):
        self.shown.append(fresh)
        return {"odd name (50%)": 1.0}

    def correct(self, batch):
        return batch.rewards - self.offset


class Watcher(Spy):
    """Also keeps what it is asked to correct."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def correct(self, batch):
        self.asked.append(batch)
        return super().correct(batch)


class Rehearser(Watcher):
    rehearses = True


class Turncoat(Perturbation):
    """Flips the sign of the rewards after so many."""

    def __init__(self, after):
        self.after = after

    def perturb(self, rewards):
        self.after -= len(rewards)
        return rewards if self.after >= 0 else -rewards


class Holds(Zeros, AddHundred):
    """Has something that cannot be pickled: from the start, or from its first update."""

    def __init__(self, what):
        self.held = {"lambda": lambda: 0, "lock": threading.Lock()}.get(what)

    def update(self, fresh):
        self.held = lambda: 0
        return {}
