"""Keeps a true reward in `info` the counterpart of the step's reward, through wrappers that know nothing of it.

A wrapper may be anyone's, so each is judged by what it does: its `step` is watched, and compared with the steps that
it took of the environment inside it.
"""

import inspect
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorRewardWrapper, VectorWrapper

from robust_rllib.errors import ContractError

#: A wrapper sets this attribute to say that the true reward is to stay as it gives it, as one that adds noise does.
KEEPS_ATTRIBUTE = "keeps_true_reward"
_ROUNDING = 1e-5  # relative, since a wrapper may work in float32
_STEPS_THAT_IGNORE_INFO = (gym.RewardWrapper.step, VectorRewardWrapper.step)


def follow_true_reward(env: Any, key: str) -> None:
    """From now on `info[key]` is summed where rewards are, and a wrapper that changes only the reward is refused."""
    _watched(env, key)


def _watched(env: Any, key: str) -> "_WatchedStep":
    if not isinstance(step := env.step, _WatchedStep):
        step = env.step = (_WatchedVectorStep if isinstance(env, VectorEnv) else _WatchedStep)(env)
    step.keys.add(key)
    if isinstance(env, gym.Wrapper | VectorWrapper):
        step.inner = _watched(env.env, key)
    elif isinstance(env, VectorEnv):
        env._add_info = _WholeInfos(env._add_info, key)  # type: ignore[assignment]
        if isinstance(env, AsyncVectorEnv):
            env.set_attr("_follow_in_worker", [_follow_in_worker] * env.num_envs)
            env.call("_follow_in_worker", key)
        for copy in env.envs if isinstance(env, SyncVectorEnv) else ():
            _watched(copy, key)
    elif isinstance(vector := getattr(env, "vector", None), VectorEnv):  # as `VectorAsSingleEnv` has
        _watched(vector, key)
    return step


def _follow_in_worker(key: str) -> None:
    """A worker of an `AsyncVectorEnv` calls this. It passes no environment, so that is taken from its variables."""
    _watched(inspect.stack(0)[1].frame.f_locals["env"], key)


class _WholeInfos:
    """Gymnasium casts every copy's value to the type of the first one's, so that 0.7 after 0 would arrive as 0."""

    def __init__(self, add_info: Any, key: str) -> None:
        self._add_info, self._key = add_info, key

    def __call__(self, infos: dict[str, Any], info: dict[str, Any], index: int) -> dict[str, Any]:
        held = infos.get(self._key) if self._key in info else None
        if isinstance(held, np.ndarray) and held.dtype != (dtype := np.asarray(info[self._key]).dtype):
            infos[self._key] = held.astype(float if {held.dtype.kind, dtype.kind} <= set("fiu") else object)
        return self._add_info(infos, info, index)


class _Given(NamedTuple):
    """What a step gave under one key."""

    reward: Any
    #: The very object, by which a wrapper that passes it on is told from one that writes its own.
    true: Any
    #: Its value then, since an array may be changed in place.
    value: Any


def _number(value: Any) -> float:
    """NaN for anything else, which is refused where it is read."""
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        return math.nan


class _WatchedStep:
    """Stands in for one layer's `step`."""

    def __init__(self, env: Any) -> None:
        self._env, self._step = env, env.step
        self.keys: set[str] = set()
        self.inner: _WatchedStep | None = None
        #: While the wrapper around this layer takes a step: what this layer has given it.
        self.given: list[dict[str, _Given]] | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        taken: list[dict[str, _Given]] = []
        if self.inner:
            self.inner.given = taken
        try:
            result = self._step(*arguments, **keywords)
        finally:
            if self.inner:
                self.inner.given = None
        if not (isinstance(result, tuple | list) and len(result) == 5):  # the caller knows what to say of that
            return result
        observation, reward, terminated, truncated, info = result
        given = {}
        for key in self.keys:
            if taken and isinstance(info, Mapping) and not getattr(self._env, KEEPS_ATTRIBUTE, False):
                info = self._in_step(key, reward, info, [each[key] for each in taken if key in each])
            if self.given is not None:
                info, given[key] = self._marked(key, reward, info)
        if self.given is not None:
            self.given.append(given)
        return observation, reward, terminated, truncated, info

    def _marked(self, key: str, reward: Any, info: Any) -> tuple[Any, _Given]:
        """A number is replaced by an equal one that is no other object, as a 0 that a wrapper computes might be."""
        true = info.get(key) if isinstance(info, Mapping) else None
        if isinstance(true, numbers.Real) and not isinstance(true, bool):
            info = {**info, key: (true := float(true) + 0.0)}
        return info, _Given(reward, true, _number(true))

    def _in_step(self, key: str, reward: Any, info: Mapping[str, Any], taken: list[_Given]) -> Mapping[str, Any]:
        """`info`, with the true reward of all the steps that were `taken`."""
        true = info.get(key)
        if not any(true is each.true and _number(true) == each.value for each in taken):
            return info  # there is none, or the wrapper wrote it
        if len(taken) == 1 and np.size(taken[0].reward) > 1:
            return info  # the wrapper combines a reward of several parts into the number that the true one stands for
        paid, rewards = _number(reward), [_number(each.reward) for each in taken]
        total, tolerance = sum(rewards), _ROUNDING * sum(map(abs, rewards))
        is_sum = paid == total or abs(paid - total) <= tolerance or (math.isnan(paid) and math.isnan(total))
        if self._only_changes_rewards or not is_sum:
            raise self._refusal(key)
        if len(taken) == 1:
            return info
        if math.isnan(summed := sum(each.value for each in taken)):
            raise ContractError(
                f"the wrapper {type(self._env).__name__} sums the rewards of {len(taken)} steps, and only some of "
                f"them give info['{key}'], so the true sum is unknown. Give it on all the steps that are summed or on "
                "none, or set it in a wrapper outside this one"
            )
        if isinstance(true, bool | np.bool_):  # a sum would pass for a trusted reward, which a flag is not
            raise self._refusal(key)
        return {**info, key: summed}

    @property
    def _only_changes_rewards(self) -> bool:
        """Then it is refused at once, and not when it first clips a reward, late in training."""
        return type(self._env).step in _STEPS_THAT_IGNORE_INFO

    def _refusal(self, key: str) -> ContractError:
        return ContractError(
            f"the wrapper {type(self._env).__name__} changes the reward but passes info['{key}'] on as it was, so "
            "that is no longer the step's true reward. Use a wrapper that changes both alike. If the true reward is "
            f"meant to stay, as under added noise, give the wrapper's class `{KEEPS_ATTRIBUTE} = True`"
        )


class _WatchedVectorStep(_WatchedStep):
    """Nothing is summed here: copies end their episodes at different steps, and only the wrapper knows which count."""

    def _marked(self, key: str, reward: Any, info: Any) -> tuple[Any, _Given]:
        arrays = list(_arrays_in(info, key))
        return info, _Given(np.array(reward), arrays, [np.array(each) for each in arrays])

    def _in_step(self, key: str, reward: Any, info: Mapping[str, Any], taken: list[_Given]) -> Mapping[str, Any]:
        passed_on = [
            array
            for array in _arrays_in(info, key)
            for each in taken
            for true, value in zip(each.true, each.value, strict=True)
            if array is true and _alike(array, value)
        ]
        if passed_on and self._only_changes_rewards:
            raise self._refusal(key)
        # Zeros show nothing, since scaling them in place leaves them as they were.
        telling = any(np.nan_to_num(np.asarray(array, float)).any() for array in passed_on)
        if telling and (len(taken) > 1 or not _alike(reward, taken[0].reward)):
            raise self._refusal(key)
        return info


def _arrays_in(info: Any, key: str) -> Iterator[Any]:
    """A copy that was reset within the step has its values in `final_info`."""
    if isinstance(info, Mapping):
        if key in info:
            yield info[key]
        yield from _arrays_in(info.get("final_info"), key)


def _alike(one: Any, other: Any) -> bool:
    return np.allclose(np.ravel(one).astype(float), np.ravel(other).astype(float), _ROUNDING, 0, equal_nan=True)
