"""The wrapper of a single environment."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from robust_rllib.environments.checked_env import layers, one_number, refused_compute_reward, trusted_reward_in
from robust_rllib.errors import InputError
from robust_rllib.rewards.interfaces import Corrector
from robust_rllib.wrappers.base import OBSERVED_KEY, UPDATE_EVERY, Correcting
from robust_rllib.wrappers.corrected_vector_env import CorrectedVectorEnv


class CorrectedEnv(gym.Wrapper, gym.utils.RecordConstructorArgs, Correcting):
    """Returns corrected rewards, and keeps the observed one in `info["observed_reward"]`.

    `env` may be a Gymnasium vector environment. Wrappers in one process that are given the same `corrector` share it.
    It learns every `update_every` steps while `learn` is true. `trusted` is the key of `info` for a checked reward.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return CorrectedVectorEnv(env, *arguments, **keywords)
        return super().__new__(cls)

    def __init__(
        self,
        env: gym.Env,
        corrector: Corrector,
        *,
        trusted: str | None = None,
        update_every: int = UPDATE_EVERY,
        learn: bool = True,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(
                f"a {type(env).__name__} is not a Gymnasium environment. With Stable-Baselines3, wrap each copy: "
                "make_vec_env(..., wrapper_class=CorrectedEnv, wrapper_kwargs={'corrector': corrector})."
            )
        recorded: Any = {"corrector": corrector, "trusted": trusted, "update_every": update_every, "learn": learn}
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **recorded)
        gym.Wrapper.__init__(self, env)
        self._attach((env.observation_space, env.action_space), 1, corrector, trusted, update_every, learn)
        self._autoresets = any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env))
        self._last: np.ndarray | None = None
        self._resetting = False

    @property
    def compute_reward(self) -> Callable[..., Any]:
        remedy = "remove the CorrectedEnv if compute_reward is exact, and does not read the faulty sensor"
        return refused_compute_reward(self, "uncorrected", remedy)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._outside.find(self)
        observation, info = self.env.reset(seed=seed, options=options)
        self._last, self._resetting = self._flatten(observation), False
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._last is None:
            raise gym.error.ResetNeeded("call reset() on the CorrectedEnv before its first step.")
        chosen = self._flatten_action(action)  # first, as some environments edit it
        observation, reward, terminated, truncated, info = self.env.step(action)
        corrected = observed = one_number(reward, "the reward")
        before, self._last = self._last, self._flatten(observation)
        was_reset, self._resetting = self._resetting, self._autoresets and bool(terminated or truncated)
        if not was_reset:
            trusted = math.nan if self._trusted_key is None else trusted_reward_in(info, self._trusted_key)
            row = (before, chosen, self._last, observed, trusted, bool(terminated), bool(truncated))
            corrected = float(self._correct([np.array([value]) for value in row], np.arange(1))[0])
        return observation, corrected, terminated, truncated, {**info, OBSERVED_KEY: observed}
