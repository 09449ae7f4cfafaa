"""Trains Stable-Baselines3's PPO on clean, noisy and corrected rewards, and prints its true returns.

    python -m benchmarks.correctors.corrected_env MODULE:ENV_ID [--seeds 5] [--steps 100000]

The environment must have Box spaces, and give its true reward when made with `noisy=False`. The training is that of
examples/stable_baselines.py, and each policy is scored on 50 such episodes.
"""

import argparse

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from robust_rllib import AutoCorrector, CorrectedEnv
from robust_rllib.networks.devices import limit_threads

REWARDS = ("clean", "noisy", "corrected")


def true_return(name, rewards, steps, warm_up, seed):
    corrector = AutoCorrector(seed=seed)

    def make(noisy=rewards != "clean", corrected=rewards == "corrected"):
        env = gym.wrappers.RescaleAction(gym.make(name, noisy=noisy), np.float32(-1), np.float32(1))
        return CorrectedEnv(env, corrector) if corrected else env

    envs = make_vec_env(make, 4, seed)
    envs.reset()
    envs.action_space.seed(seed)
    for _ in range(warm_up // 4):
        envs.step([envs.action_space.sample() for _ in range(4)])
    env = VecNormalize(envs)
    model = PPO("MlpPolicy", env, n_steps=512, seed=seed).learn(steps)
    scored = VecNormalize(make_vec_env(lambda: make(False, False), 1, 1000), training=False, norm_reward=False)
    scored.obs_rms = env.obs_rms
    return evaluate_policy(model, scored, 50)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--warm-up", type=int, default=2000, help="random steps before training")
    parser.add_argument("--rewards", nargs="+", choices=REWARDS, default=REWARDS)
    options = parser.parse_args()
    limit_threads(1)
    print("| Rewards | Mean return | Each seed |\n|---|---|---|")
    for rewards in options.rewards:
        returns = [
            true_return(options.env, rewards, options.steps, options.warm_up, seed) for seed in range(options.seeds)
        ]
        each = ", ".join(f"{value:,.0f}" for value in returns)
        print(f"| {rewards} | {np.mean(returns):,.0f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
