"""A hot-water tank in kelvin and watts, with a noisy meter. water_tank.yaml trains on it."""

import gymnasium as gym
import numpy as np

MAINS, WANTED = 285, 330  # kelvin
JOULES_PER_KELVIN, STEP_SECONDS = 150 * 4186, 600


class WaterTank(gym.Env):
    observation_space = gym.spaces.Dict(kelvin=gym.spaces.Box(273, 373), litres_drawn=gym.spaces.Box(0, 10))
    action_space = gym.spaces.Box(0, 6000)  # watts

    def __init__(self, most_drawn=5.0, glitches=0.0):
        self.most_drawn, self.glitches = most_drawn, glitches

    def observe(self):
        self.drawn = self.np_random.uniform(0, self.most_drawn)
        return {"kelvin": np.float32([self.kelvin]), "litres_drawn": np.float32([self.drawn])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kelvin = self.np_random.uniform(320, 340)
        return self.observe(), {}

    def step(self, action):
        watts = float(action[0])
        self.kelvin += watts * STEP_SECONDS / JOULES_PER_KELVIN - self.drawn / 150 * (self.kelvin - MAINS)
        self.kelvin = min(self.kelvin, 373)
        cost = watts / 100 + 10 * abs(self.kelvin - WANTED)
        metered = cost + self.np_random.normal(0, 20)
        if self.np_random.random() < self.glitches:
            metered = self.np_random.uniform(-20_000, 20_000)
        return self.observe(), -metered, False, False, {"true_reward": -cost}


gym.register("WaterTank-v0", WaterTank, max_episode_steps=48)
