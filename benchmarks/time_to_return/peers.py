"""Stable-Baselines3 and SBX, with the settings that RL Zoo has tuned for each task."""

import importlib
import importlib.metadata
import re

import gymnasium as gym
import numpy as np
import torch
import yaml
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from robust_rllib.environments.factory import make_wrapped
from robust_rllib.spec.trial import EnvironmentSettings

LIBRARIES = {"SBX": "sbx", "SB3": "stable_baselines3"}
#: Where RL Zoo has nothing, PPO's default batch comes from 8 environments, normalised. That is quicker than from one.
UNTUNED = {"ppo": {"n_envs": 8, "n_steps": 256, "normalize": True}, "sac": {}, "dqn": {}}


def peers_of(task):
    with _make(task) as env:
        with_replay = "DQN" if isinstance(env.action_space, gym.spaces.Discrete) else "SAC"
    return [f"{library} {algorithm}" for algorithm in ("PPO", with_replay) for library in LIBRARIES]


def zoo_settings(algorithm, task):
    """For any version of the task's environment. None if there are none."""
    path = importlib.metadata.distribution("rl_zoo3").locate_file(f"rl_zoo3/hyperparams/{algorithm}.yml")
    name = re.sub(r".*:|-v\d+$", "", task.env)
    return next((keys for env, keys in yaml.safe_load(path.read_text()).items() if env.startswith(f"{name}-v")), None)


def _make(task):
    """The same rows as ours gets. Raw actions are rescaled, as the libraries' manuals advise."""
    env = make_wrapped(EnvironmentSettings(**task.keys))
    if len(env.observation_space.shape or ()) != 1:
        env = gym.wrappers.FlattenObservation(env)
    if env.observation_space.dtype.kind != "f":  # their buffers would cast the normalised values back
        env = gym.wrappers.DtypeObservation(env, np.float32)
    return gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1)) if task.kind == "raw units" else env


def _arguments(keys, library):
    """From RL Zoo's notation."""
    arguments = {
        key: LinearSchedule(float(value[4:]), 0, 1) if str(value).startswith("lin_") else value
        for key, value in keys.items()
        if key not in ("n_envs", "n_timesteps", "normalize", "policy", "env_wrapper")
    }
    if library == "SBX":
        import flax.linen

        arguments.pop("use_sde", None)  # which it lacks
    if "policy_kwargs" in keys:
        layers = torch.nn if library == "SB3" else type("Layers", (), {"ReLU": flax.linen.relu})
        arguments["policy_kwargs"] = eval(keys["policy_kwargs"], {"nn": layers})
    return arguments


class _Looks(BaseCallback):
    def __init__(self, stopwatch, act):
        super().__init__()
        self._stopwatch, self._act = stopwatch, act

    def _on_rollout_start(self):
        self._stopwatch.look(self.model.num_timesteps, self._act)

    def _on_step(self):
        return not self._stopwatch.is_over


def train(peer, task, seed, start):
    """`start` makes the stopwatch, which is returned."""
    library, algorithm = peer.split()
    agent_class = getattr(importlib.import_module(LIBRARIES[library]), algorithm)
    keys = zoo_settings(algorithm.lower(), task) or UNTUNED[algorithm.lower()]
    arguments, space = _arguments(keys, library), make_wrapped(EnvironmentSettings(**task.keys)).action_space
    stopwatch = start()
    envs = DummyVecEnv([lambda: _make(task)] * keys.get("n_envs", 1))
    if normalizes := keys.get("normalize") or task.kind == "raw units":
        envs = VecNormalize(envs, gamma=keys.get("gamma", 0.99))
    agent = agent_class("MlpPolicy", envs, seed=seed, device="cpu", **arguments)
    agent.set_logger(Logger(None, []))

    def act(rows):
        actions = agent.predict(envs.normalize_obs(rows) if normalizes else rows, deterministic=True)[0]
        return space.low + (actions + 1) / 2 * (space.high - space.low) if task.kind == "raw units" else actions

    agent.learn(int(keys.get("n_timesteps", 1_000_000)), _Looks(stopwatch, act))
    return stopwatch
