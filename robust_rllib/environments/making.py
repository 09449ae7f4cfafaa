"""Making the environment that a trial's keys name."""

import contextlib
import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from robust_rllib.environments.adapter import Environment, closed_on_error, layers
from robust_rllib.errors import ContractError, suggest
from robust_rllib.spec.environment import EnvironmentSettings

_LOGGER = logging.getLogger("robust_rllib.mujoco")
_EXTRAS = {"box2d": "box2d", "pybullet": "bullet"}


class WrapperError(ContractError):
    """An entry of `wrappers` cannot be applied."""


def wrapper_class(name: str) -> Callable[..., gym.Env]:
    if ":" in name:
        return pkgutil.resolve_name(name)
    known = [each for each in gym.wrappers.__all__ if each[0].isupper()]
    if name not in known:
        raise WrapperError(f"Gymnasium has no wrapper '{name}'. {suggest(name, known)} Name others as module:Class")
    return getattr(gym.wrappers, name)


def running_statistics_problem(env: gym.Env) -> str | None:
    for layer in layers(env):
        if isinstance(layer, NormalizeObservation | NormalizeReward) and layer.update_running_mean:
            return (
                f"{type(layer).__name__} keeps its statistics in the environment, where evaluation, checkpoints and "
                "an exported policy lack them. Remove it: `normalize` does its job, and keeps them with the policy"
            )
    return None


def make_wrapped(settings: EnvironmentSettings) -> gym.Env:
    """The user's environment inside their wrappers."""
    import mujoco  # not earlier: it chooses its OpenGL now, and a video sets that first

    mujoco.set_mju_user_warning(_LOGGER.info)  # else it prints, and writes a log into the working folder
    keys = settings.model_dump(mode="json")  # a copy, which the environment may edit
    env = gym.make(keys["env"], **keys["env_kwargs"])
    with contextlib.ExitStack() as on_error:
        on_error.callback(lambda: env.close())
        for keywords in keys["wrappers"]:
            env = _wrap(env, keywords.pop("type"), keywords)
        if problem := running_statistics_problem(env):
            raise ContractError(problem)
        on_error.pop_all()
    return env


def _wrap(env: gym.Env, name: str, keywords: dict[str, Any]) -> gym.Env:
    try:
        wrapped = wrapper_class(name)(env, **keywords)
    except WrapperError:
        raise
    except Exception as error:  # a wrapper is the user's code
        raise WrapperError(
            f"the wrapper {name} cannot be applied ({type(error).__name__}: {error}). Check its name and its keys"
        ) from error
    if not isinstance(wrapped, gym.Env):
        raise WrapperError(f"the wrapper {name} gives no environment. Derive it from gymnasium.Wrapper")
    return wrapped


def make_env(settings: EnvironmentSettings) -> Environment:
    with closed_on_error():
        return Environment(make_wrapped(settings), settings.true_reward)


@dataclass(frozen=True)
class Outline:
    """What an environment shows of itself without being reset."""

    features: int
    action_space: gym.Space
    constructor: Callable[..., Any]


def constructor_of(env: gym.Env) -> Callable[..., Any]:
    """What was called with its `env_kwargs`."""
    entry = (env.unwrapped.spec and env.unwrapped.spec.entry_point) or type(env.unwrapped)
    return load_env_creator(entry) if isinstance(entry, str) else entry


def outline(settings: EnvironmentSettings) -> Outline:
    with make_env(settings) as env:
        return Outline(gym.spaces.flatdim(env.observation_space), env.action_space, constructor_of(env))


def why_not_made(env_id: str, error: Exception) -> str:
    """The cause and the remedy, for an error from `make_env`."""
    if isinstance(error, ContractError):
        return str(error)
    for word, extra in _EXTRAS.items():
        if word in str(error).lower() and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
            return f"needs the '{extra}' extra. In the checkout, run: pip install '.[{extra}]'"
    if isinstance(error, gym.error.UnregisteredEnv):
        name = env_id.rpartition(":")[2]
        near = suggest(name, gym.registry)
        return (
            f"unknown environment. {near + ' ' if near.startswith('Did') else ''}If a package or a file of yours "
            "registers it, name that module first, as in module:Env-v0."
        )
    return f"cannot be made ({type(error).__name__}: {error}). Check the id, env_kwargs and what it imports."
