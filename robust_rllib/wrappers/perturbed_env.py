"""The perturbations as a Gymnasium wrapper, for other libraries."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from robust_rllib.environments.checked_env import refused_compute_reward
from robust_rllib.environments.observations import flattener
from robust_rllib.rewards.base import Context, Seed, apply, reads_context, validated
from robust_rllib.rewards.building import build_perturbation
from robust_rllib.spec.seeding import draw_seed
from robust_rllib.spec.settings import CountOrZero, Settings, parse
from robust_rllib.spec.trial import RewardSettings


class _Streams(Settings):
    seed: Seed
    index: CountOrZero


class PerturbedEnv(gym.RewardWrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that perturbs every reward.

    `reset(seed=...)` starts the perturbation anew, with noise that follows from that seed, this one and `index`.
    Without any seed, each copy has noise of its own.

    Args:
        env: A Gymnasium environment.
        perturbation: That section of an experiment file, such as `{"type": "gaussian", "sigma": 1}`.
        reward_range: The lowest and the highest reward, for the perturbations that need them.
        seed: Copies with the same one, or with none, share a confusion matrix.
        index: Gives copies that have the same seeds different noise.

    Example:
        >>> import gymnasium as gym
        >>> from robust_rllib import PerturbedEnv
        >>> env = PerturbedEnv(gym.make("CartPole-v1"), {"type": "sign_flip", "rate": 1})
        >>> observation, info = env.reset(seed=0)
        >>> env.step(0)[1]
        -1.0
    """

    keeps_true_reward = True

    def __init__(
        self,
        env: gym.Env,
        perturbation: Mapping[str, Any],
        *,
        reward_range: Sequence[float] | None = None,
        seed: int | None = None,
        index: int = 0,
    ) -> None:
        sections = {"perturbation": perturbation, "reward_range": reward_range}
        gym.utils.RecordConstructorArgs.__init__(self, **sections, seed=seed, index=index)  # type: ignore[arg-type]
        gym.RewardWrapper.__init__(self, env)
        self._settings = parse(RewardSettings, sections)
        seed, self._index = validated("PerturbedEnv", _Streams, seed=seed, index=index).values()
        self._seed, self._is_seeded = seed or 0, seed is not None
        self._perturbation = build_perturbation(self._settings, self._seed, self._index)
        self._flatten = flattener(env.observation_space) if reads_context(self._perturbation) else None
        self._last, self._steps, self._starts = np.zeros(0), 0, True
        self._context: Context | None = None

    @property
    def compute_reward(self) -> Callable[..., Any]:
        return refused_compute_reward(self, "unperturbed", "add the noise in the environment's own compute_reward")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is None and not self._is_seeded:
            seed = draw_seed(np.random.default_rng())
        self._is_seeded = True
        if seed is not None:
            self._perturbation = build_perturbation(self._settings, self._seed, self._index, reset_seed=seed)
        if self._flatten:
            self._last, self._starts = self._flatten(observation), True
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._flatten:
            before, self._last = self._last, self._flatten(observation)
            self._context = Context.of_step(
                before, action, self._last, terminated, truncated, self._steps, self._starts
            )
            self._steps, self._starts = self._steps + 1, False
        return observation, self.reward(reward), terminated, truncated, info

    def reward(self, reward: SupportsFloat) -> float:
        return float(apply(self._perturbation, np.array([float(reward)]), self._context)[0])
