"""Trains Stable-Baselines3's or SBX's TD3 with this project's settings, and prints each evaluation as a row of CSV.

The defaults are those of learning/halfcheetah-td3.yaml.
"""

import argparse
import importlib

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger

from benchmarks.speed.peers import sb3_td3

# As in the bundled laptop-ader.
STEPS_BETWEEN_SCORES = 10_000
EPISODES = 10


def train(library, env, steps, seed):
    agent = sb3_td3(env, seed, library=library)
    agent.set_logger(Logger(None, []))  # or each stretch would make a folder
    while agent.num_timesteps < steps:
        agent.learn(min(STEPS_BETWEEN_SCORES, steps - agent.num_timesteps), reset_num_timesteps=False)
        score, _ = evaluate_policy(agent, make_vec_env(env, seed=10_000 + seed), EPISODES)
        print(f"{seed},{agent.num_timesteps},{score}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--library", choices=["stable_baselines3", "sbx"], default="stable_baselines3")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("seed,env_steps,return")
    for each in arguments.seeds:
        train(importlib.import_module(arguments.library), arguments.env, arguments.steps, each)
