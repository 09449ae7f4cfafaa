"""A user's environment as the rest of the package sees it, held to Gymnasium's contract at every step."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from robust_rllib.environments.observations import RowSpace, flattener
from robust_rllib.environments.true_rewards import follow_true_reward
from robust_rllib.environments.watchdog import note_progress
from robust_rllib.errors import ContractError, InputError, suggest

#: Keys of an environment's `metadata`.
REPLAYS_KEY, COEXISTS_KEY = "replay_episodes", "instances_coexist"
# The bundled experiments' simulators connect to nothing, and not all of them replay exactly.
_SELF_CONTAINED = ("gymnasium.", "pybullet_envs_gymnasium.")
_NEW_API = (
    "Write `reset(self, *, seed=None, options=None)` to return (observation, info), and `step` to return "
    "(observation, reward, terminated, truncated, info)"
)
_SIGNS_OF_THE_OLD_API = re.compile(
    r"reset\(\) got an unexpected keyword argument '(seed|options)'|values to unpack \(expected 5, got 4\)"
)
_opened: list[list[Any]] = []  # by each `closed_on_error` block that is running


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the environment itself."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)


@contextlib.contextmanager
def closed_on_error() -> Iterator[None]:
    """Closes the environments made inside the block if it fails. RLlib would drop them, still connected."""
    _opened.append([])
    try:
        yield
    except BaseException:
        for env in _opened[-1]:
            with contextlib.suppress(Exception):  # the first error says more
                env.close()
        raise
    finally:
        _opened.pop()


def close_on_error(env: Any) -> None:
    for made in _opened:
        made.append(env)


def one_number(value: Any, what: str) -> float:
    if isinstance(value, (float, int, np.floating)):  # a union would be built anew at every step
        return float(value)
    with contextlib.suppress(TypeError, ValueError):
        return float(value.item() if hasattr(value, "item") else np.asarray(value).item())
    if isinstance(value, np.ndarray | list | tuple):
        raise ContractError(
            f"{what} is a vector, {value!r:.60}, and training needs one number. Combine its parts in a "
            "gymnasium.RewardWrapper, and name that under `wrappers`"
        )
    raise ContractError(f"{what} is {value!r:.60}, and training needs one number. Return a float")


def true_reward_in(info: Mapping[str, Any], key: str) -> float:
    if key not in info:
        raise ContractError(
            f"true_reward names '{key}', which is missing from a step's info, and every step must give it. "
            f"{suggest(key, info)}"
        )
    return one_number(info[key], f"info['{key}']")


def trusted_reward_in(info: Mapping[str, Any], key: str) -> float:
    """NaN on a step that gives none."""
    if isinstance(info.get(key), bool | np.bool_):
        raise ContractError(
            f"trusted names '{key}', which is True or False. Give the true reward there as a float, and leave the "
            "key out on the steps that were not checked"
        )
    return math.nan if info.get(key) is None else one_number(info[key], f"info['{key}']")


class CheckedEnv(gym.Wrapper):
    """Gives flat float32 observations and float rewards, and closes `env` once.

    After a step, `clean_reward` is `info[true_reward]`, or else the reward. A `scoring` one returns that instead.
    """

    def __init__(self, env: gym.Env, true_reward: str | None = None, *, scoring: bool = False) -> None:
        super().__init__(env)
        self._true_reward, self._scoring, self._closed = true_reward, scoring, False
        close_on_error(self)
        self._flatten = flattener(env.observation_space)
        self._discrete = isinstance(env.action_space, Discrete)
        self.observation_space = RowSpace(env.observation_space)
        self.clean_reward, self.trusted_reward = 0.0, math.nan
        self._trusted_key: str | None = None
        if true_reward is not None:
            follow_true_reward(env, true_reward)
        note_progress()

    def trust(self, key: str) -> None:
        """Has `trusted_reward` read from that key of `info`."""
        self._trusted_key = key
        follow_true_reward(self.env, key)

    @property
    def time_limit(self) -> int | None:
        return self.env.spec.max_episode_steps if self.env.spec else None

    @property
    def replays(self) -> bool:
        """Whether an episode's actions may be played again, to rebuild it."""
        return bool(self.metadata.get(REPLAYS_KEY, True))

    @property
    def self_contained(self) -> bool:
        """Whether it is known to be a simulator that connects to nothing."""
        return all(type(layer).__module__.startswith(_SELF_CONTAINED) for layer in layers(self.env))

    @property
    def coexists(self) -> bool:
        """Whether a second instance is known to do no harm."""
        return bool(self.metadata.get(COEXISTS_KEY, self.self_contained))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, Any]:
        try:
            result: Any = self.env.reset(seed=seed, options=options)
        except TypeError as error:
            _blame_old_api(error)
            raise
        note_progress()
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            raise ContractError(f"reset returns no (observation, info), as in the old Gym API. {_NEW_API}")
        return self._flatten(result[0]), result[1]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        try:
            # A copy, since the action is also kept for replaying the episode, and some environments edit theirs.
            result: Any = self.env.step(action if self._discrete else np.array(action))
        except ValueError as error:
            _blame_old_api(error)
            raise
        note_progress()
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise ContractError(f"step does not return five values, as in the old Gym API. {_NEW_API}") from None
        self.clean_reward = reward = one_number(reward, "the reward")
        if self._true_reward is not None:
            self.clean_reward = true_reward_in(info or {}, self._true_reward)
        if self._trusted_key is not None:
            self.trusted_reward = trusted_reward_in(info or {}, self._trusted_key)
        reward = self.clean_reward if self._scoring else reward
        return self._flatten(observation), reward, bool(terminated), bool(truncated), info

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.env.close()
            note_progress()


def _blame_old_api(error: Exception) -> None:
    """Gymnasium's wrappers meet the old API first, and their errors do not name it."""
    if _SIGNS_OF_THE_OLD_API.search(str(error)):
        raise ContractError(f"it has the old Gym API ({error}). {_NEW_API}") from error


def as_checked_env(env: gym.Env, true_reward: str | None, *, scoring: bool) -> CheckedEnv:
    """The CheckedEnv that `env` already has, or else a new one."""
    found = next((layer for layer in layers(env) if isinstance(layer, CheckedEnv)), None)
    return found or CheckedEnv(env, true_reward, scoring=scoring)


def refused_compute_reward(wrapper: gym.Wrapper, outcome: str, remedy: str) -> Callable[..., NoReturn]:
    """A wrapper's `compute_reward`, which it has only around an environment that has one.

    Hindsight replay calls that directly, past the `step` of every wrapper.
    """
    if not wrapper.env.has_wrapper_attr("compute_reward"):
        raise AttributeError(f"the environment in this {type(wrapper).__name__} has no compute_reward")

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"compute_reward was called through a {type(wrapper).__name__}, as hindsight replay does. It is given "
            f"goals and not whole steps, so its rewards would reach the learner {outcome}. Use a replay buffer without "
            f"hindsight, or {remedy}."
        )

    return refuse
