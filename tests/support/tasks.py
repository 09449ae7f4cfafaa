"""Small tasks with images, masks and actions of several entries, and networks for them."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Count


class Task(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = self.pay(action)
        return self.show(), reward, False, False, {}


class Spot(Task):
    """Pays 1 for naming the quarter of an image in which a spot lies; or, as ±0.5, its side."""

    def __init__(self, side=8, continuous=False, gauge=False, scaled=False):
        self.side, self.gauge, self.scaled = side, gauge, scaled
        image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = spaces.Dict(camera=image, kelvin=spaces.Box(280, 320)) if gauge else image
        self.action_space = spaces.Box(-1, 1) if continuous else spaces.Discrete(4)

    def show(self):
        image = self.np_random.integers(40, size=(self.side, self.side, 3), dtype=np.uint8)
        self.spot = self.np_random.integers(self.side, size=2)
        image[(*self.spot, 0)] = 255
        image = image / 255 if self.scaled else image
        return {"camera": image, "kelvin": np.float32([self.np_random.uniform(290, 310)])} if self.gauge else image

    def pay(self, action):
        lower, right = (self.spot >= self.side / 2).tolist()
        return (
            float(action == 2 * lower + right) if np.ndim(action) == 0 else 1 - 2 * abs(float(action[0]) + 0.5 - right)
        )


class Dials(Task):
    """Pays the share of the shown action's entries that are repeated."""

    def __init__(self, binary=False):
        space = spaces.MultiBinary(3) if binary else spaces.MultiDiscrete([2, 4, 3], np.int8, start=[0, -1, 5])
        self.observation_space = self.action_space = space

    def show(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown

    def pay(self, action):
        return float(np.mean(action == self.shown))


class Shelf(Task):
    """A higher action pays more, and the best allowed one pays 1. Each of `entries` has its own mask."""

    def __init__(self, entries=1, flags=None, empty=False):
        self.entries, self.empty = entries, empty
        self.observation_space = spaces.Dict(
            a_clock=spaces.Box(0, 1), action_mask=spaces.MultiBinary(flags or 4 * entries)
        )
        self.action_space = spaces.Discrete(4) if entries == 1 else spaces.MultiDiscrete([4] * entries)

    def show(self):
        self.mask = np.int8([self.np_random.permutation([1, 1, 0, 0]) for _ in range(self.entries)]) * (not self.empty)
        return {"a_clock": np.float32([0]), "action_mask": self.mask.ravel()}

    def pay(self, action):
        pairs = list(zip(self.mask, np.ravel(action), strict=True))
        assert all(mask[entry] for mask, entry in pairs), "a masked action was played"
        return float(np.mean([entry == np.flatnonzero(mask)[-1] for mask, entry in pairs]))


class Valve(Task):
    observation_space, action_space = spaces.Box(0, 1), spaces.Box(0, 5, dtype=np.int8)

    def show(self):
        return np.float32([0])

    def pay(self, action):
        return float(action[0])


class Metered(Count):
    """Its episodes are of several lengths, and its true reward is 100 less than it pays."""

    closes = 0

    def close(self):
        self.closes += 1

    def reset(self, *, seed=None, options=None):
        assert not self.closes
        shown = super().reset(seed=seed)
        self.length = int(self.np_random.integers(2, 6))
        return shown

    def step(self, action):
        shown, reward, terminated, truncated, _ = super().step(action)
        return shown, reward + 100, terminated, truncated, {"truth": reward}


def metered_vector(num_envs, mode="NextStep"):
    vector = SyncVectorEnv([Metered] * num_envs, autoreset_mode=AutoresetMode(mode or "NextStep"))
    vector.metadata = {"autoreset_mode": AutoresetMode(mode)} if mode else {}
    return vector


for task in (Spot, Dials, Shelf, Valve):
    gym.register(f"{task.__name__}-v0", task, max_episode_steps=10)
gym.register("Metered-v0", vector_entry_point=metered_vector)


class Regularised(torch.nn.Sequential):
    """It has running statistics, draws random numbers, and behaves otherwise in training."""

    def __init__(self, observation_space, width=16):
        inputs = spaces.flatdim(observation_space)
        super().__init__(torch.nn.Linear(inputs, width), torch.nn.BatchNorm1d(width), torch.nn.Dropout(0.05))


class Branching(torch.nn.Module):
    def forward(self, observations):
        return observations if observations.sum() > 0 else -observations


class AlwaysNoisy(torch.nn.Module):
    def forward(self, observations):
        return observations + torch.rand_like(observations)


class Pooled(torch.nn.Module):
    def forward(self, observations):
        return observations.mean()


class Centred(torch.nn.Module):
    def forward(self, observations):
        return observations - observations.mean(0)
