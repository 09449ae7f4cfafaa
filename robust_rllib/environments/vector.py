"""An environment with a native vector entry point, stepped as one, or seen as a single environment."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers.vector import DictInfoToList

from robust_rllib.environments.checked_env import COEXISTS_KEY, close_on_error, true_reward_in, trusted_reward_in
from robust_rllib.environments.observations import Flatten, RowSpace, flattener
from robust_rllib.environments.true_rewards import follow_true_reward
from robust_rllib.environments.watchdog import note_progress
from robust_rllib.errors import ContractError


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """A wrong guess would join episodes, or train on their resets."""
    if "autoreset_mode" not in env.metadata:
        raise ContractError(
            "the vector environment does not say when it resets. Set its metadata['autoreset_mode'] to one of "
            "gymnasium.vector.AutoresetMode"
        )
    declared, base = env.metadata["autoreset_mode"], env.unwrapped
    # These two write their mode into the metadata of their copies' class, where the next one to be made overwrites it.
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv) and declared == base.metadata.get("autoreset_mode"):
        return base.autoreset_mode
    return AutoresetMode(declared)


def _has_one_each(value: Any, count: int) -> bool:
    return (isinstance(value, list | tuple) and len(value) == count) or getattr(value, "shape", ())[:1] == (count,)


def _spread(info: Mapping[Any, Any] | None, count: int) -> dict[str, Any]:
    """An array under each key. A value for all instances is given to each."""
    arrays: dict[str, Any] = {}
    for key, value in (info or {}).items():
        each = value if _has_one_each(value, count) else [value] * count
        arrays[str(key)] = _spread(value, count) if isinstance(value, Mapping) else np.fromiter(each, object, count)
    return arrays


class SpreadInfo(VectorWrapper):
    """Goes inside `DictInfoToList`, which splits nothing but arrays with an entry for each instance."""

    keeps_true_reward = True

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, _spread(info, self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards, terminated, truncated, _spread(info, self.num_envs)


class VectorAsSingleEnv(gym.Env):
    """A vector environment of one, for checks and evaluation. It need have no other entry point."""

    def __init__(self, env: VectorEnv) -> None:
        self.vector: Any = DictInfoToList(SpreadInfo(env))
        self._ends_hidden = autoreset_mode(env) is AutoresetMode.SAME_STEP
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.spec, self.metadata = env.unwrapped.spec, env.metadata

    def _first(self, observations: Any) -> Any:
        return next(iterate(self.vector.observation_space, observations))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.vector.reset(seed=seed, options=options)
        return self._first(observations), infos[0]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, (info,) = self.vector.step(np.array(action)[None])
        observation = self._first(observations)
        if self._ends_hidden and (terminated[0] or truncated[0]):
            observation, info = _final(info, "final_obs"), info.get("final_info", {})
        return observation, rewards[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        return (self.vector.render() or [None])[0]

    def close(self) -> None:
        _close_for_good(self.vector)


def _close_for_good(env: VectorEnv, **keywords: Any) -> None:
    """One that overrides `close`, as Gymnasium's CartPole does, would be closed again when it is collected."""
    env.close(**keywords)
    env.unwrapped.closed = True


def _final(info: dict[str, Any], key: str) -> Any:
    if key not in info:
        raise ContractError(f"it resets in the step that ends an episode, so that step's info must give '{key}'")
    return info[key]


def _own_entry(key: str, value: Any, index: int | np.integer, count: int) -> Any:
    """One instance's part of what `info` holds under a key that training reads."""
    if _has_one_each(value, count):
        return value[index]
    if count == 1 or value is None or (np.ndim(value) == 0 and value != value):  # None and NaN say nothing of any
        return value
    raise ContractError(
        f"info['{key}'] is {value!r:.60} for {count} instances, so it is unclear which of them it belongs to. Give an "
        f"array with an entry for each, and, if only some have one, mark those in the boolean array info['_{key}']"
    )


def with_final_observations(rows: np.ndarray, info: dict[str, Any], hidden: np.ndarray, flatten: Flatten) -> np.ndarray:
    """A copy in which each `hidden` episode's last observation replaces the next one's first."""
    rows = rows.copy()
    for index in np.flatnonzero(hidden):
        rows[index] = flatten(_own_entry("final_obs", _final(info, "final_obs"), index, len(rows)))
    return rows


def in_infos(
    read: Callable[..., float], key: str, info: dict[str, Any], stepped: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    """What `read` finds under that key in the own info of each environment that `stepped`.

    `hidden` marks those that were reset within the step.
    """
    rewards = np.zeros(count := len(stepped))
    for index in np.flatnonzero(stepped):
        source = (_final(info, "final_info") if hidden[index] else info) or {}
        marks = source.get(f"_{key}", True)
        if key in source and (marks[index] if _has_one_each(marks, count) else np.all(marks)):
            rewards[index] = read({key: _own_entry(key, source[key], index, count)}, key)
        else:
            rewards[index] = read({name: None for name in source if str(name).lstrip("_") != key}, key)
    return rewards


class CheckedVectorEnv(VectorWrapper):
    """What `CheckedEnv` is to a single one. `step` gives the observation that each step reached.

    After it, `observations` are those to act on, and `resetting` marks the environments whose next step only resets.
    """

    def __init__(self, env: VectorEnv, true_reward: str | None, *, scoring: bool) -> None:
        super().__init__(env)
        self._true_reward, self._scoring, self._closed = true_reward, scoring, False
        close_on_error(self)
        self._trusted_key: str | None = None
        self.trusted_rewards = np.full(env.num_envs, np.nan)
        self.mode, self._flatten = autoreset_mode(env), flattener(env.single_observation_space)
        self.single_observation_space = RowSpace(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.coexists = bool(env.metadata.get(COEXISTS_KEY, type(env.unwrapped).__module__.startswith("gymnasium.")))
        if true_reward is not None:
            follow_true_reward(env, true_reward)

    def trust(self, key: str) -> None:
        """Has `trusted_rewards` read from that key of `info`."""
        self._trusted_key = key
        follow_true_reward(self.env, key)

    def _rows(self, observations: Any) -> np.ndarray:
        if isinstance(self.env.single_observation_space, gym.spaces.Box):
            return self._shaped(observations, np.float32, "observations", self.observation_space.shape)
        return np.array([self._flatten(each) for each in iterate(self.env.observation_space, observations)])

    def _shaped(self, values: Any, dtype: type, name: str, shape: Any) -> np.ndarray:
        try:
            return np.array(values, dtype).reshape(shape)
        except (TypeError, ValueError):
            raise ContractError(
                f"its {name} are {values!r:.60}, which is not {np.prod(shape):,} numbers for {self.num_envs} "
                "environments. Give a row for each, in the declared space"
            ) from None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        note_progress()
        self.observations, self.resetting = self._rows(observations), np.zeros(self.num_envs, bool)
        return self.observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(np.array(actions))
        note_progress()
        rewards = self._shaped(rewards, np.float64, "rewards", self.num_envs)
        terminated, truncated = (self._shaped(flags, bool, "ends", self.num_envs) for flags in (terminated, truncated))
        reached, ended = self._rows(observations), terminated | truncated
        hidden = ended & (self.mode is AutoresetMode.SAME_STEP)
        self.clean_rewards = rewards
        if self._true_reward is not None:
            self.clean_rewards = in_infos(true_reward_in, self._true_reward, info, ~self.resetting, hidden)
        if self._trusted_key is not None:
            self.trusted_rewards = in_infos(trusted_reward_in, self._trusted_key, info, ~self.resetting, hidden)
        following = reached
        if self.mode is AutoresetMode.NEXT_STEP:
            # Their next actions are ignored, and a last observation's mask need allow none.
            self.resetting, following = ended, np.where(ended[:, None], self.observations, reached)
        elif hidden.any():
            reached = with_final_observations(reached, info, hidden, self._flatten)
        elif ended.any():
            following = np.where(ended[:, None], self._rows(self.env.reset(options={"reset_mask": ended})[0]), reached)
        self.observations = following
        return reached, self.clean_rewards if self._scoring else rewards, terminated, truncated, info

    def close(self, **keywords: Any) -> None:
        if not self._closed:
            self._closed = True
            _close_for_good(self.env, **keywords)
            note_progress()
