"""A person's checks in Stable-Baselines3. The detector is wrong at one end, and the person here is simulated."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from robust_rllib import AutoCorrector, CorrectedEnv


class Corridor(gym.Env):
    """The goal is at the right end. The detector that pays and ends the episode also fires at the nearer left end."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.4, -0.2)
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 0.2 if action else -0.2
        fired = abs(self.place) > 0.8
        return np.float32([self.place]), float(fired), fired, False, {}


def make():
    return gym.wrappers.TimeLimit(Corridor(), 30)


def judge(question):
    """A person would look at the episode, and say 1 for a success and 0 for a failure."""
    if question.pay:  # a follow-up: can that pay be earned without a success, as for a subgoal?
        return 0
    return float(question.episode.observations[-1][0] > 0.8)


def review(count, final=False):
    [questions] = envs.env_method("questions", count, final=final, indices=0)  # any copy speaks for all
    while questions:  # answering returns the follow-ups
        [questions] = envs.env_method("answer", {each.id: judge(each) for each in questions}, indices=0)


corrector, trusted = AutoCorrector(), {"budget": 60, "per": "episode"}
envs = make_vec_env(lambda: CorrectedEnv(make(), corrector, trusted=trusted, gamma=0.95), 4, seed=0)
model = PPO("MlpPolicy", envs, n_steps=128, gamma=0.95, seed=0)

for _ in range(4):
    model.learn(1500, reset_num_timesteps=False)
    review(10)

envs.env_method("set_learning", False)
evaluate_policy(model, envs, n_eval_episodes=100)
review(20, final=True)
print(*envs.env_method("estimate", indices=0), *envs.env_method("alarm", indices=0), sep="\n")
