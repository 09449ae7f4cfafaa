"""A robot is to drive to its dock. A proximity sensor ends the episode and pays 1, but a pillar sets it off too."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

START, DOCK, PILLAR, NEAR = np.array([-0.3, 0]), np.array([0.5, 0]), np.array([-0.3, 0.48]), 0.3


class Docking(gym.Env):
    """It does not know which of the two it has reached. A person who watches does."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space, action_space = Box(-1, 1, (2,)), Box(-1, 1, (2,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = START + self.np_random.uniform(-0.15, 0.15, 2)
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.place = np.clip(self.place + 0.25 * action, -1, 1)
        fires = any(np.linalg.norm(self.place - each) < NEAR for each in (DOCK, PILLAR))
        return self.place.astype(np.float32), float(fires), fires, False, {}

    def render(self):
        """The dock is green, the pillar grey and the robot blue."""
        pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 240)] * 2), -1)
        frame = np.full((240, 240, 3), 245, np.uint8)
        discs = (DOCK, NEAR, (0, 158, 115)), (PILLAR, NEAR, (150, 150, 150)), (self.place, 0.06, (0, 60, 178))
        for centre, radius, colour in discs:
            frame[np.linalg.norm(pixels - centre, axis=-1) < radius] = colour
        return frame


gym.register("Docking-v0", Docking, max_episode_steps=40)
