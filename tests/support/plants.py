"""Environments as people really write them: in raw units, connected to something, or off the contract."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Dial(gym.Env):
    """Shows a target in [-1, 1] and charges the distance from it, each in any unit. Chance scores about -6 x `pay`."""

    def __init__(self, shown=(0, 1), bounds=(-1, 1), dtype="float32", pay=1, discrete=False, wild_at=None, bias=0):
        self.shown, self.bounds, self.pay, self.wild_at, self.bias = shown, bounds, pay, wild_at, bias
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Discrete(5) if discrete else spaces.Box(*bounds, (1,), np.dtype(dtype))
        if discrete:
            self.bounds = (0, 4)
        self.steps = 0

    def show(self):
        self.target = self.np_random.uniform(-1, 1)
        return np.float32([1e20 if self.steps == self.wild_at else self.shown[0] + self.shown[1] * self.target])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        low, high = self.bounds
        true = -self.pay * abs(2 * (action.item() - low) / (high - low) - 1 - self.target)
        self.steps += 1
        return self.show(), true + self.bias, False, False, {"true": true}


class Site(Dial):
    """Its first episode's seed settles for good how large its readings and its costs are.

    With `quiet`, it pays nothing for that many steps.
    """

    def __init__(self, quiet=0):
        super().__init__()
        self.quiet, self.level = quiet, None

    def reset(self, *, seed=None, options=None):
        self.level = self.level or (1 if seed % 3 else 1000)
        self.shown, self.pay = (0, self.level), self.level
        return super().reset(seed=seed)

    def step(self, action):
        shown, reward, *rest = super().step(action)
        return shown, reward * (self.steps > self.quiet), *rest


class Client(Dial):
    """Connects as it is made, and logs that. With `most`, the simulator takes only so many clients."""

    def __init__(self, log, most=100, fails=None, metadata=None):
        super().__init__()
        self.log, self.fails, self.metadata = Path(log), fails, metadata or {}
        if self.connected() >= most:
            raise ConnectionRefusedError("the simulator is busy")
        self.link = self.log.open("a", buffering=1)
        self.link.write("open\n")

    def connected(self):
        events = self.log.read_text().split() if self.log.exists() else []
        return events.count("open") - events.count("close")

    def step(self, action):
        self.link.write("step\n")
        if self.fails and Path(self.fails).exists():
            raise OSError("the rig is off")
        return super().step(action)

    def close(self):
        self.link.write("close\n")  # a second time, this raises
        self.link.close()


class Cart(gym.Env):
    """Its actions add up. `quirk` edits them in place, or gives it a memory that outlives an episode."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=33, quirk=None, metadata=None):
        self.length, self.quirk, self.metadata, self.age = length, quirk, metadata or {}, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.t = self.np_random.uniform(-1, 1, 1).astype(np.float32), 0
        return self.position, {}

    def step(self, action):
        action = action if self.quirk == "edits" else action.copy()
        action *= 0.05 / (1 + self.age / 100) if self.quirk == "wears" else 0.05
        self.position, self.t, self.age = np.clip(self.position + action, -1, 1), self.t + 1, self.age + 1
        reward = -abs(float(self.position[0])) + (self.age if self.quirk == "tariff" else 0) / 1000
        return self.position, reward, False, self.t == self.length, {}


class Odd(gym.Env):
    """Departs from the contract in the way that `quirk` names."""

    def __init__(self, quirk: str, after=0, mode="on", flag=True, limit=0, once=None):
        self.quirk, self.after, self.once, self.given = quirk, after, once, (mode, flag, limit)
        self.observation_space = {
            "text": spaces.Dict(level=spaces.Box(0, 1, (1,)), order=spaces.Text(9)),
            "sequence": spaces.Sequence(spaces.Discrete(2)),
            "category": spaces.Discrete(3),
        }.get(quirk, spaces.Box(0, 1, (1,)))
        largest = np.finfo(np.float32).max
        self.action_space = spaces.Box(-largest, largest, (1,)) if quirk == "huge" else spaces.Box(-1, 1, (1,))

    def show(self):
        forms = {"scalar": 0.5, "list": [0.5], "wide": np.zeros(2), "category": -1, "unseeded": np.random.random(1)}
        return forms.get(self.quirk, np.float32([0.5]))

    def reset(self, *, seed=None, options=None):
        return self.show() if self.quirk == "old reset" else (self.show(), {})

    def step(self, action):
        self.after -= 1
        if self.after < 0 and not (self.once and Path(self.once).exists()):
            if self.once:
                Path(self.once).touch()
            self.misbehave()
        rewards = {"array": np.float32([2]), "vector": np.ones(2), "none": None, "nan": np.nan}
        if self.quirk == "old step":
            return self.show(), 2.0, False, {}
        return self.show(), rewards.get(self.quirk, 2), np.array([False]), False, {}

    def misbehave(self):
        while self.quirk == "hangs":
            try:  # noqa: SIM105
                time.sleep(1000)
            except Exception:
                pass
        if self.quirk == "raises":
            raise RuntimeError("the valve is stuck")
        if self.quirk == "exits":
            os._exit(1)


class Seedless(Odd):
    def reset(self):
        return self.show()


class Fleet(gym.vector.VectorEnv):
    """A native vector environment whose `info` has values for all its instances at once, beside each one's `own`."""

    single_observation_space = single_action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, num_envs, mode="NextStep"):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": gym.vector.AutoresetMode(mode)}
        self.observation_space = self.action_space = spaces.Box(-1, 1, (num_envs, 1))

    def shared(self):
        numbers = {"number": 0.5, "array": np.array(0.5), "row": np.array([0.5]), "unchecked": np.nan, "nothing": None}
        return numbers | {"site": "north", "wind": np.zeros(7), 3: [], "clock": {"hour": 9}, "_clock": True}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros((self.num_envs, 1), np.float32), self.shared()

    def step(self, actions):
        self.t = (self.t + 1) % (3 if self.metadata["autoreset_mode"].value == "SameStep" else 4)
        shown, own = np.zeros((self.num_envs, 1), np.float32), [2.0 + index for index in range(self.num_envs)]
        info, ended = self.shared() | {"own": own, "_own": True}, np.full(self.num_envs, self.t == 3)
        if self.metadata["autoreset_mode"].value == "SameStep" and not self.t:
            info, ended = self.shared() | {"final_obs": shown, "final_info": info}, ~ended
        return shown, np.ones(self.num_envs), ended, np.zeros(self.num_envs, bool), info


class Times(gym.RewardWrapper):
    def __init__(self, env, factor, strict=False):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


for name in ("Dial", "Site", "Client", "Odd", "Seedless"):
    gym.register(f"{name}-v0", globals()[name], max_episode_steps=10)
gym.register("Cart-v0", Cart)
gym.register("Fleet-v0", vector_entry_point=Fleet)
gym.register("SelfNormalising-v0", lambda: gym.wrappers.NormalizeReward(Dial()))
