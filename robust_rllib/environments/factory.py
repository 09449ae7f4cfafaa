"""Making the environment that a trial's keys name."""

import contextlib
import importlib
import inspect
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from robust_rllib.environments.checked_env import COEXISTS_KEY, CheckedEnv, closed_on_error, layers
from robust_rllib.environments.observations import mask_columns, source_of
from robust_rllib.environments.vector import VectorAsSingleEnv, autoreset_mode
from robust_rllib.errors import ContractError, InputError, suggest
from robust_rllib.spec.live_code.names import ENVIRONMENT, MAIN, find, full_id, live_names, why_not_found
from robust_rllib.spec.part import resolve_name
from robust_rllib.spec.secrets import revealed
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.spec.trials_view import as_trials_see

_LOGGER = logging.getLogger("robust_rllib.mujoco")
_RUNNING_STATISTICS = (
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
    wrappers.vector.NormalizeObservation,
    wrappers.vector.NormalizeReward,
)
_EXTRAS = {"box2d": "box2d", "pybullet": "bullet", "minigrid": "unseen", "mo_gymnasium": "unseen"}


class WrapperError(ContractError):
    """An entry of `wrappers` cannot be applied."""


def wrapper_class(name: str, vectorized: bool = False) -> Callable[..., Any]:
    if ":" in name:
        return resolve_name(name)
    module, kind = (wrappers.vector, "vector wrapper") if vectorized else (wrappers, "wrapper")
    known = [each for each in module.__all__ if each[0].isupper()]
    if name not in known:
        raise WrapperError(f"Gymnasium has no {kind} '{name}'. {suggest(name, known)} Name others as module:Class")
    return getattr(module, name)


def running_statistics_problem(env: gym.Env | VectorEnv) -> str | None:
    for layer in layers(env):
        if isinstance(layer, _RUNNING_STATISTICS) and layer.update_running_mean:
            return (
                f"{type(layer).__name__} keeps its statistics in the environment, where evaluation, checkpoints and "
                "an exported policy lack them. Remove it: `normalize` does its job, and keeps them with the policy"
            )
    return None


def _id_or_class(env: str) -> str | EnvSpec:
    """`module:Name` may name a class. In a module, an id comes first, even one that is given without its version."""
    module, _, name = env.rpartition(":")
    if module == MAIN:
        if not (found := find(ENVIRONMENT + env)):
            raise InputError(why_not_found(env))
    else:
        found = getattr(importlib.import_module(module), name, None) if module and name.isidentifier() else None
        if not inspect.isclass(found) or not issubclass(found, gym.Env | VectorEnv) or full_id(name) in gym.registry:
            return env
    if isinstance(found, EnvSpec):
        return found
    is_vector = inspect.isclass(found) and issubclass(found, VectorEnv)
    return EnvSpec(name, vector_entry_point=found) if is_vector else EnvSpec(name, found)


def make_wrapped(settings: EnvironmentSettings, count: int = 1) -> Any:
    """The user's environment inside their wrappers; if it is `vectorized`, a vector of `count`."""
    import mujoco  # not earlier: it chooses its OpenGL now, and a video sets that first

    mujoco.set_mju_user_warning(_LOGGER.info)  # else it prints, and writes a log into the working folder
    keys = revealed(settings.model_dump(mode="json"))  # a copy, which the environment may edit
    env: Any
    named = _id_or_class(keys["env"])
    if settings.vectorized:
        env = gym.make_vec(named, count, gym.VectorizeMode.VECTOR_ENTRY_POINT, **keys["env_kwargs"])
    else:
        env = gym.make(named, **keys["env_kwargs"])
    with contextlib.ExitStack() as on_error:
        on_error.callback(lambda: env.close())
        for keywords in keys["wrappers"]:
            env = _wrap(env, keywords.pop("type"), keywords)
        if problem := running_statistics_problem(env):
            raise ContractError(problem)
        if settings.vectorized:
            autoreset_mode(env)
        on_error.pop_all()
    return env


def _wrap(env: Any, name: str, keywords: dict[str, Any]) -> Any:
    vectorized = isinstance(env, VectorEnv)
    try:
        wrapped = wrapper_class(name, vectorized)(env, **keywords)
    except WrapperError:
        raise
    except Exception as error:  # a wrapper is the user's code
        raise WrapperError(
            f"the wrapper {name} cannot be applied ({type(error).__name__}: {error}). Check its name and its keys"
        ) from error
    if not isinstance(wrapped, VectorEnv if vectorized else gym.Env):
        base = "vector.VectorWrapper" if vectorized else "Wrapper"
        raise WrapperError(f"the wrapper {name} gives no environment. Derive it from gymnasium.{base}")
    return wrapped


def make_env(settings: EnvironmentSettings) -> CheckedEnv:
    with closed_on_error():
        env = make_wrapped(settings)
        return CheckedEnv(VectorAsSingleEnv(env) if settings.vectorized else env, settings.true_reward)


def make_env_as_trials_do(settings: EnvironmentSettings, folders: list[str]) -> CheckedEnv:
    """In the user's own process, which may hold an earlier file's module. Modules are also looked for in `folders`."""
    types = [each.type for each in settings.wrappers]
    modules = [name.partition(":")[0] for name in (settings.env, *types) if ":" in name]
    with as_trials_see(modules, live_names(settings.env, types), folders):
        return make_env(settings)


@dataclass(frozen=True)
class Outline:
    """What an environment shows of itself without being reset."""

    observation_space: gym.Space
    action_space: gym.Space
    constructor: Callable[..., Any]
    alone: bool  # whether it declares that a second instance would do harm


def constructor_of(env: gym.Env) -> Callable[..., Any]:
    """What was called with its `env_kwargs`."""
    inner, spec = env.unwrapped, env.unwrapped.spec
    entry = (spec and (spec.vector_entry_point if isinstance(inner, VectorAsSingleEnv) else spec.entry_point)) or type(
        inner
    )
    return load_env_creator(entry) if isinstance(entry, str) else entry


def outline(settings: EnvironmentSettings) -> Outline:
    with make_env(settings) as env:
        observations = source_of(env.observation_space)
        mask_columns(observations, env.action_space)  # refuses one that does not fit
        return Outline(observations, env.action_space, constructor_of(env), not env.metadata.get(COEXISTS_KEY, True))


def why_not_made(env_id: str, error: Exception) -> str:
    """The cause and the remedy, for an error from `make_env`."""
    if isinstance(error, InputError):
        return str(error)
    for word, extra in _EXTRAS.items():
        if word in str(error).lower() and isinstance(error, ImportError | gym.error.DependencyNotInstalled):
            return f"needs the '{extra}' extra. In the checkout, run: pip install '.[{extra}]'"
    if isinstance(error, gym.error.UnregisteredEnv):
        name = env_id.rpartition(":")[2]
        near = suggest(name, gym.registry)
        return (
            f"unknown environment. {near + ' ' if near.startswith('Did') else ''}If a package or a file of yours "
            "registers it, name that module first, as in module:Env-v0. If a notebook or script does, call "
            "robust_rllib.run there, after gym.register."
        )
    if isinstance(error, gym.error.Error) and re.search(r"entry.point", str(error)):
        return f"cannot be made ({error}). Set `vectorized` to true for a vector entry point, and to false otherwise."
    return f"cannot be made ({type(error).__name__}: {error}). Check the id, env_kwargs and what it imports."
