"""Stable-Baselines3's PPO on corrected rewards: python stable_baselines.py water_tank:WaterTank-v0 100000"""

import sys

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from robust_rllib import AutoCorrector, CorrectedEnv

name, steps, corrector = sys.argv[1], int(sys.argv[2]), AutoCorrector()  # the four copies share the corrector
envs = make_vec_env(lambda: CorrectedEnv(gym.wrappers.RescaleAction(gym.make(name), -1, 1), corrector), 4)
envs.reset()
for _ in range(500):  # it learns first, so that no spike reaches VecNormalize's statistics
    envs.step([envs.action_space.sample() for _ in range(4)])
policy = "MultiInputPolicy" if isinstance(envs.observation_space, gym.spaces.Dict) else "MlpPolicy"
model = PPO(policy, VecNormalize(envs), n_steps=512).learn(steps)
print(corrector.diagnosis())
