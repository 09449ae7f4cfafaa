"""Environments whose sensor is faulty and sometimes checked, and parts that record what they are shown."""

import gymnasium as gym
import numpy as np
from toys import Count

from robust_rllib import Corrector, Perturbation


class Checked(Count):
    """Reads 100 too high, and gives the true reward on each episode's third step. With `gaps`, its second is NaN."""

    def __init__(self, gaps=False, **count):
        super().__init__(**count)
        self.gaps = gaps

    def step(self, action):
        shown, true, terminated, truncated, _ = super().step(action)
        info = {"true": true, "flag": self.t == 3} | ({"checked": true} if self.t == 3 else {})
        return shown, np.nan if self.gaps and self.t == 2 else true + 100, terminated, truncated, info


gym.register("Checked-v0", Checked, vector_entry_point=lambda num_envs, **keys: _vector(num_envs, keys))


def _vector(count, keys):
    return gym.vector.SyncVectorEnv([lambda: Checked(**keys)] * count)


class Witness(Perturbation):
    def __init__(self):
        self.contexts = []

    def perturb(self, rewards, context):
        self.contexts.append(context)
        return rewards


class Parrot(Corrector):
    def __init__(self):
        self.learnt = {}

    def update(self, fresh):
        self.learnt |= {time: true for time, true in zip(fresh.times, fresh.trusted, strict=True) if not np.isnan(true)}
        return {}

    def correct(self, batch):
        return np.array([self.learnt.get(*each) for each in zip(batch.times, batch.rewards, strict=True)])
