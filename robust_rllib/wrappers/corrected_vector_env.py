"""The wrapper of a vector environment, in each of Gymnasium's three autoreset modes."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from robust_rllib.environments.checked_env import trusted_reward_in
from robust_rllib.environments.vector import autoreset_mode, in_infos, with_final_observations
from robust_rllib.rewards.interfaces import Corrector
from robust_rllib.wrappers.base import OBSERVED_KEY, UPDATE_EVERY, Correcting


class CorrectedVectorEnv(VectorWrapper, Correcting):
    def __init__(
        self,
        env: VectorEnv,
        corrector: Corrector,
        *,
        trusted: str | None = None,
        update_every: int = UPDATE_EVERY,
        learn: bool = True,
    ) -> None:
        super().__init__(env)
        self._mode = autoreset_mode(env)
        spaces = env.single_observation_space, env.single_action_space
        self._attach(spaces, env.num_envs, corrector, trusted, update_every, learn)
        self._last: np.ndarray | None = None
        self._resetting = np.zeros(env.num_envs, bool)

    def _rows(self, observations: Any) -> np.ndarray:
        return np.array([self._flatten(each) for each in iterate(self.env.observation_space, observations)])

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))  # the environment pops it
        observations, info = self.env.reset(seed=seed, options=options)
        self._last, self._resetting = self._rows(observations), self._resetting & ~chosen
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._last is None:
            raise gym.error.ResetNeeded("call reset() on the CorrectedEnv before its first step.")
        stepped = ~self._resetting
        each_action = zip(iterate(self.env.action_space, actions), stepped, strict=True)
        chosen = np.array([self._flatten_action(action) for action, counts in each_action if counts])
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        observed, ended = np.array(rewards, float).reshape(self.num_envs), np.logical_or(terminated, truncated)
        hidden = ended & (self._mode is AutoresetMode.SAME_STEP)
        before, self._last = self._last, self._rows(observations)
        self._resetting = ended & (self._mode is AutoresetMode.NEXT_STEP)
        corrected, trusted = observed.copy(), np.full(self.num_envs, np.nan)
        if self._trusted_key is not None:
            trusted = in_infos(trusted_reward_in, self._trusted_key, info, stepped, hidden)
        if stepped.any():
            reached = with_final_observations(self._last, info, hidden, self._flatten)
            ends = (np.array(flags, bool).reshape(self.num_envs) for flags in (terminated, truncated))
            columns = [before[stepped], chosen, *(each[stepped] for each in (reached, observed, trusted, *ends))]
            corrected[stepped] = self._correct(columns, np.flatnonzero(stepped))
        info = {**info, OBSERVED_KEY: observed, f"_{OBSERVED_KEY}": np.ones(self.num_envs, bool)}
        return observations, corrected, terminated, truncated, info
