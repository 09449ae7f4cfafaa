"""The tasks and their returns, which were fixed before the recommended learner was tuned."""

from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np


class ColdStore(gym.Env):
    """A day of a cold store, in steps of ten minutes and in raw units: kelvins, watts, seconds and millicents.

    The action is the cooling power. The reward is minus the cost of the electricity and of goods off 277 K.
    """

    # The air, the goods and the yard; the price of a kilowatt-hour; and the second of the day.
    observation_space = gym.spaces.Box(np.float32([230, 230, 260, 0, 0]), np.float32([330, 330, 330, 50_000, 86_400]))
    action_space = gym.spaces.Box(0, 12_000, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.air = self.goods = self.np_random.uniform(275, 281)
        self.weather, self.second = self.np_random.uniform(285, 300), 0
        return self._observe(), {}

    def _observe(self):
        self.yard = self.weather - 5 * np.cos(2 * np.pi * self.second / 86_400)
        self.price = 30_000 if 16 <= self.second / 3600 < 20 else 12_000
        return np.float32([self.air, self.goods, self.yard, self.price, self.second])

    def step(self, action):
        watts, from_goods = float(np.clip(action[0], 0, 12_000)), 1500 * (self.goods - self.air)
        self.air += 600 * (250 * (self.yard - self.air) + from_goods - watts) / 2e6
        self.goods -= 600 * from_goods / 6e6
        electricity = self.price * watts / 3 / 6000  # a watt of it removes three of heat
        self.second += 600
        return self._observe(), -electricity - 2000 * (self.goods - 277) ** 2, False, False, {}


gym.register("ColdStore-v0", ColdStore, max_episode_steps=144)


@dataclass(frozen=True)
class Task:
    env: str
    kind: str
    #: Roughly the return of random actions, from which a gain is counted.
    floor: float
    target: float
    set_aside: bool = False
    wrappers: list[dict] = field(default_factory=list)

    @property
    def keys(self):
        return {"env": self.env, "wrappers": self.wrappers}

    def gain(self, score):
        """0 at the floor and 1 at the target."""
        return (score - self.floor) / (self.target - self.floor)


_AS_IMAGE = [{"type": "minigrid.wrappers:ImgObsWrapper"}]
TASKS = {
    "CartPole": Task("CartPole-v1", "classic", 22, 475),
    "Acrobot": Task("Acrobot-v1", "classic", -500, -100),
    "Pendulum": Task("Pendulum-v1", "classic", -1250, -200),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", "MuJoCo", 48, 8000),
    "Hopper": Task("Hopper-v5", "MuJoCo", 17, 1000),
    "Reacher": Task("Reacher-v5", "MuJoCo", -43, -6),
    "DoorKey": Task("minigrid:MiniGrid-DoorKey-5x5-v0", "sparse", 0.05, 0.9, wrappers=_AS_IMAGE),
    # The target is what a thermostat earns.
    "ColdStore": Task(f"{__name__}:ColdStore-v0", "raw units", -10_400_000, -750_000),
    "LunarLander": Task("LunarLander-v3", "classic", -180, 200, set_aside=True),
    "HalfCheetah": Task("HalfCheetah-v5", "MuJoCo", -290, 1000, set_aside=True),
    "Pusher": Task("Pusher-v5", "MuJoCo", -150, -45, set_aside=True),
    "PointMaze": Task("gymnasium_robotics:PointMaze_UMaze-v3", "goal-conditioned", 10, 120, set_aside=True),
}
