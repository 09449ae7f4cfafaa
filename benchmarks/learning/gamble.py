"""A task with a gamble worth taking."""

import gymnasium as gym
from gymnasium.spaces import Box, Discrete

IDLE, SAFE, GAMBLE = range(3)


class Gamble(gym.Env):
    """Idling pays nothing, the safe action 1, and the gamble 10 one time in five. The observation is a distraction."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(3)

    def _observe(self):
        return self.np_random.uniform(-1, 1, 2).astype("float32")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        rewards = {IDLE: 0, SAFE: 1, GAMBLE: 10 * (self.np_random.random() < 0.2)}
        return self._observe(), float(rewards[action]), False, False, {}


gym.register("Gamble-v0", Gamble, max_episode_steps=20)
