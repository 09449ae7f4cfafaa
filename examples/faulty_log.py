"""Writes pendulum.csv: 6,000 steps of Gymnasium's Pendulum, through a faulty reward sensor."""

import gymnasium as gym
import pandas as pd

from robust_rllib import PerturbedEnv

faults = [
    {"type": "sign_flip", "rate": 0.01},
    {"type": "stuck", "rate": 0.03},
    {"type": "dropout", "rate": 0.02},
    {"type": "range_uniform", "rate": 0.02},
    {"type": "missing", "rate": 0.01},
]
pendulum = gym.make("Pendulum-v1")
env = PerturbedEnv(pendulum, {"type": "chain", "steps": faults}, reward_range=(-30, 10))
env.action_space.seed(0)
rows = []
for episode in range(30):
    observation, _ = pendulum.reset(seed=episode)  # not `env`, whose faults a seed would start anew
    for _ in range(200):
        torque = env.action_space.sample()
        following, reward, *_ = env.step(torque)
        rows.append([episode, *observation, *torque, reward])
        observation = following
log = pd.DataFrame(rows, columns=["episode", "obs_x", "obs_y", "obs_speed", "torque", "reward"])
log.to_csv("pendulum.csv", index=False, na_rep="-9999")
