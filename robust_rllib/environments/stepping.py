"""The running episodes of a runner's environments, stepped together."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from robust_rllib.environments.adapter import Environment
from robust_rllib.environments.episode import RunningEpisode
from robust_rllib.environments.vector import VectorEnvironment
from robust_rllib.spec.seeding import draw_seed

#: A value for each environment: its step's number in the episode, the observation reached, the reward,
#: the clean reward, the trusted one, terminated and truncated.
Steps = tuple[Any, ...]


class Episodes(Protocol):
    @property
    def observations(self) -> np.ndarray: ...

    @property
    def resetting(self) -> np.ndarray | None:
        """Marks the environments whose next step is only a reset, and no transition."""

    def enter(self, environments: Sequence[Any]) -> set[str]:
        """Goes on in these. Returns why, for any episode that is not as it was left."""

    def step(self, actions: np.ndarray) -> Steps: ...

    def get_state(self) -> list[dict[str, Any]]: ...

    def set_state(self, state: list[dict[str, Any]]) -> None: ...


class SeparateEpisodes:
    resetting = None

    def __init__(self, streams: Sequence[np.random.Generator]) -> None:
        self._episodes = [RunningEpisode(rng) for rng in streams]

    @property
    def observations(self) -> np.ndarray:
        return np.array([episode.observation for episode in self._episodes])

    def enter(self, environments: Sequence[Environment]) -> set[str]:
        causes = [episode.enter(env) for episode, env in zip(self._episodes, environments, strict=True)]
        return {cause for cause in causes if cause}

    def step(self, actions: np.ndarray) -> Steps:
        rows = [(episode.t, *episode.step(action)) for episode, action in zip(self._episodes, actions, strict=True)]
        return tuple(zip(*rows, strict=True))

    def get_state(self) -> list[dict[str, Any]]:
        return [episode.get_state() for episode in self._episodes]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        for episode, saved in zip(self._episodes, state, strict=True):
            episode.set_state(saved)


class VectorEpisodes:
    """They share one random stream inside the environment, so none can be replayed on its own."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._begun = rng, False

    @property
    def observations(self) -> np.ndarray:
        return self._env.observations

    @property
    def resetting(self) -> np.ndarray:
        return self._env.resetting

    def enter(self, environments: Sequence[VectorEnvironment]) -> set[str]:
        (self._env,), resumes, self._begun = environments, self._begun, True
        self._env.reset(seed=draw_seed(self._rng))
        self._t = np.zeros(self._env.num_envs, int)
        return {"a vector environment's episodes cannot be replayed. New ones began"} if resumes else set()

    def step(self, actions: np.ndarray) -> Steps:
        t, resetting = self._t, self.resetting
        reached, rewards, terminated, truncated, _ = self._env.step(actions)
        self._t = np.where(resetting | terminated | truncated, 0, t + 1)
        return t, reached, rewards, self._env.clean_rewards, self._env.trusted_rewards, terminated, truncated

    def get_state(self) -> list[dict[str, Any]]:
        return [{"rng": self._rng.bit_generator.state, "begun": self._begun}]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        self._rng.bit_generator.state, self._begun = state[0]["rng"], state[0]["begun"]
