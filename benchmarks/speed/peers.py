"""Stable-Baselines3's agents with this project's network sizes and update counts. SBX's take the same arguments."""

import importlib

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise


def sb3_ppo(env_id, seed=0, library=sb3):
    tanh = {"activation_fn": torch.nn.Tanh} if library is sb3 else {}  # SBX's default
    return library.PPO(
        "MlpPolicy",
        make_vec_env(env_id, n_envs=16, seed=seed),
        n_steps=250,
        batch_size=4000,
        n_epochs=80,
        gae_lambda=0.97,
        policy_kwargs={"net_arch": [64, 32], "log_std_init": -0.5} | tanh,
        seed=seed,
        device="cpu",
    )


def _actor_critic(agent, env, seed, warmup_steps, every, **others):
    return agent(
        "MlpPolicy",
        env,
        learning_rate=3e-4,
        learning_starts=warmup_steps,
        batch_size=256,
        train_freq=every,
        gradient_steps=every,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
        device="cpu",
        **others,
    )


def sb3_td3(env_id, seed=0, warmup_steps=10_000, every=1, library=sb3):
    env = make_vec_env(env_id, seed=seed)
    zeros = np.zeros(env.action_space.shape)
    noise = NormalActionNoise(zeros, zeros + 0.1)
    return _actor_critic(library.TD3, env, seed, warmup_steps, every, action_noise=noise)


def sb3_sac(env_id, seed=0, warmup_steps=10_000, library=sb3):
    return _actor_critic(library.SAC, make_vec_env(env_id, seed=seed), seed, warmup_steps, 1)


def sb3_dqn(env_id, seed=0, library=sb3):
    return library.DQN(
        "MlpPolicy",
        make_vec_env(env_id, seed=seed),
        learning_rate=2.3e-3,
        batch_size=64,
        learning_starts=1000,
        train_freq=256,
        gradient_steps=128,
        target_update_interval=10,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
        device="cpu",
    )


def _stock_rllib_ppo(env):
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment(env).env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    config.training(train_batch_size_per_learner=4000, minibatch_size=4000, num_epochs=80, use_kl_loss=False)
    config.training(shuffle_batch_per_epoch=False, lambda_=0.97)
    config.rl_module(model_config={"fcnet_hiddens": [64, 32], "vf_share_layers": False, "free_log_std": True})
    algorithm = config.build_algo()
    return lambda: algorithm.train()["env_runners"]["num_env_steps_sampled"]


def counterpart(peer, env, algorithm, **_):
    """Of one of our rows, without its noise and corrector: a call that trains a little, and returns how many steps."""
    if peer == "RLlib":
        return _stock_rllib_ppo(env)
    library, warmup_steps = (
        importlib.import_module("sbx") if peer == "SBX" else sb3,
        algorithm.get("warmup_steps", 1000),
    )
    match algorithm["type"]:
        case "ppo":
            agent, steps = sb3_ppo(env, library=library), 4000
        case "dqn":
            agent, steps = sb3_dqn(env, library=library), 1024
        case "sac":
            agent, steps = sb3_sac(env, 0, warmup_steps, library), 200
        case _:
            agent, steps = sb3_td3(env, 0, warmup_steps, algorithm.get("train_every", 1), library), 200
    agent.set_logger(Logger(None, []))  # or each stretch would make a folder
    agent.learn(warmup_steps)

    def stretch():
        before = agent.num_timesteps
        agent.learn(steps, reset_num_timesteps=False)
        return agent.num_timesteps - before

    return stretch
