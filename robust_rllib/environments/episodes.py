"""The running episodes of a runner's environments: stepping them together, saving them, and replaying them.

A simulator's state cannot be saved in general, so an episode is saved as its seed and its actions. Playing those again
could take a real machine anywhere. So they are replayed only once the environment has been seen to repeat itself, and
the replay stops at the first difference. Otherwise a new episode begins, and the record says so.
"""

import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from robust_rllib.environments.checked_env import REPLAYS_KEY, CheckedEnv
from robust_rllib.environments.observations import random_policy
from robust_rllib.environments.vector import CheckedVectorEnv
from robust_rllib.spec.seeding import draw_seed, stream

MAX_REPLAYED_STEPS = 200_000
#: The lengths of the tests of whether an environment repeats itself. A real machine fails one of the short ones.
TEST_STEPS = (0, 1, 32)

#: A value for each environment: its step's number in the episode, that episode's seed, the observation reached,
#: the reward, the clean reward, the trusted one, terminated and truncated.
Steps = tuple[Any, ...]
NO_SEED = -1  # of an episode that has none of its own

_DIFFERS = "the environment does not repeat itself: the same seed and actions gave other observations or rewards"


def _digest(observation: np.ndarray, reward: float = 0, terminated: bool = False, truncated: bool = False) -> int:
    return zlib.crc32(observation.tobytes() + struct.pack("d??", reward, terminated, truncated))


def _random_play(env: CheckedEnv, steps: int) -> Iterator[int]:
    """A digest of each reset and step, under seeds and random actions that are the same at every call."""
    rng = stream(0, "repeating")
    act = random_policy(env.observation_space, env.action_space, rng)
    observation, _ = env.reset(seed=draw_seed(rng))
    yield _digest(observation)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(act(observation[None])[0])
        yield _digest(observation, reward, terminated, truncated)
        if terminated or truncated:
            observation, _ = env.reset(seed=draw_seed(rng))
            yield _digest(observation)


def repeats_itself(env: CheckedEnv) -> bool:
    """Takes the same random steps twice, and stops at the first difference."""
    plays = (zip(list(_random_play(env, steps)), _random_play(env, steps), strict=True) for steps in TEST_STEPS)
    return all(first == second for play in plays for first, second in play)


def can_be_filmed(env: CheckedEnv) -> bool:
    """Whether another process may replay its episodes for a video. A real machine must not be reset from there."""
    renders = "rgb_array" in env.metadata.get("render_modes", ())
    return renders and env.replays and (env.self_contained or repeats_itself(env))


@dataclass
class _Trace:
    """An episode's seed and actions, and what they led to."""

    seed: int
    observation: np.ndarray
    digests: list[int]  # of the reset and of each step; formats 1 and 5 have none
    actions: list[Any] = field(default_factory=list)
    steps: int = 0
    reward_sum: float | None = 0  # format 1 did not keep it

    def get_state(self) -> dict[str, Any]:
        return vars(self) | {"actions": np.array(self.actions), "digests": np.array(self.digests, np.uint32)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "_Trace":
        actions, digests = list(state["actions"]), list(state.get("digests", ()))
        steps = state.get("steps", len(actions))
        return cls(state["seed"], state["observation"], digests, actions, steps, state.get("reward_sum"))


class RunningEpisode:
    """A simulator's state cannot be saved in general, but an episode's seed and actions rebuild it.

    A real machine would go wherever those actions now took it, so an environment must first repeat itself.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._trace: _Trace
        self._previous: _Trace | None = None
        self._begun = False
        self._repeats: bool | None = None  # until it is tested

    @property
    def t(self) -> int:
        return self._trace.steps

    @property
    def seed(self) -> int:
        return self._trace.seed

    @property
    def observation(self) -> np.ndarray:
        return self._trace.observation

    def enter(self, env: CheckedEnv) -> str | None:
        """Goes on in `env`. Returns why, if that is seen not to be exactly where it left off."""
        self._env = env
        if not self._begun:
            self._begun = True
            self._begin(draw_seed(self._rng))
            return None
        saved = self._trace
        if not (cause := self._rebuild(saved)):
            return None
        self._begin(draw_seed(self._rng) if saved.steps else saved.seed)
        return f"{cause}. A new episode began"

    def _rebuild(self, saved: _Trace) -> str | None:
        """Returns why it cannot be done."""
        if not self._env.replays:
            return f"the environment sets {REPLAYS_KEY} to false"
        if saved.steps > len(saved.actions):
            return f"the episode was past the {MAX_REPLAYED_STEPS:,} steps that are replayed"
        if self._env.self_contained:  # so a replay harms nothing, and is its own test
            self._repeats = True
        elif self._repeats is None:
            self._repeats = repeats_itself(self._env)
        # An episode with no step yet would show next to nothing, so the one before it is the witness.
        traces = [each for each in (self._previous, saved) if each and each.steps == len(each.actions)]
        self._repeats = self._repeats and all(map(self._replay, traces))
        return None if self._repeats else _DIFFERS

    def _replay(self, saved: _Trace) -> bool:
        """Returns whether it came out the same. It takes no step after one that differs."""
        self._begin(saved.seed)
        trace, ended = self._trace, False
        for taken, action in enumerate(saved.actions):
            if ended or (saved.digests and saved.digests[taken] != trace.digests[taken]):
                return False
            ended = any(self._advance(action)[1:])
        if ended and saved is not self._previous:
            return False
        return np.array_equal(trace.observation, saved.observation) and saved.reward_sum in (None, trace.reward_sum)

    def _begin(self, seed: int) -> None:
        observation, _ = self._env.reset(seed=seed)
        self._trace = _Trace(seed, observation, [_digest(observation)])

    def _advance(self, action: Any) -> tuple[float, bool, bool]:
        trace = self._trace
        trace.observation, reward, terminated, truncated, _ = self._env.step(action)
        trace.steps += 1
        trace.reward_sum += 0 if math.isnan(reward) else reward  # type: ignore[operator]
        if trace.steps <= MAX_REPLAYED_STEPS:
            trace.actions.append(action)
            trace.digests.append(_digest(trace.observation, reward, terminated, truncated))
        return reward, terminated, truncated

    def step(self, action: Any) -> tuple[np.ndarray, float, float, float, bool, bool]:
        """The next observation; the reward, the clean one and the trusted one; and the ends. Then begins anew."""
        reward, terminated, truncated = self._advance(action)
        reached, clean, self._previous = self._trace.observation, self._env.clean_reward, None
        trusted = self._env.trusted_reward
        if terminated or truncated:
            self._previous = self._trace
            self._begin(draw_seed(self._rng))
        return reached, reward, clean, trusted, terminated, truncated

    def get_state(self) -> dict[str, Any]:
        previous = self._previous and self._previous.get_state()
        state: dict[str, Any] = {"rng": self._rng.bit_generator.state, "previous": previous}
        state["differs"] = self._repeats is False  # a pass is not saved, since the next environment may be another
        return state | (self._trace.get_state() if self._begun else {})

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes effect at the next `enter`."""
        self._rng.bit_generator.state = state["rng"]
        self._previous = _Trace.from_state(state["previous"]) if state.get("previous") else None
        self._begun, self._repeats = "seed" in state, False if state.get("differs") else None
        if self._begun:
            self._trace = _Trace.from_state(state)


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

    def enter(self, environments: Sequence[CheckedEnv]) -> set[str]:
        causes = [episode.enter(env) for episode, env in zip(self._episodes, environments, strict=True)]
        return {cause for cause in causes if cause}

    def step(self, actions: np.ndarray) -> Steps:
        rows = [(each.t, each.seed, *each.step(action)) for each, action in zip(self._episodes, actions, strict=True)]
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

    def enter(self, environments: Sequence[CheckedVectorEnv]) -> set[str]:
        (self._env,), resumes, self._begun = environments, self._begun, True
        self._env.reset(seed=draw_seed(self._rng))
        self._t = np.zeros(self._env.num_envs, int)
        return {"a vector environment's episodes cannot be replayed. New ones began"} if resumes else set()

    def step(self, actions: np.ndarray) -> Steps:
        t, resetting = self._t, self.resetting
        reached, rewards, terminated, truncated, _ = self._env.step(actions)
        self._t = np.where(resetting | terminated | truncated, 0, t + 1)
        clean, trusted = self._env.clean_rewards, self._env.trusted_rewards
        return t, np.full(len(t), NO_SEED), reached, rewards, clean, trusted, terminated, truncated

    def get_state(self) -> list[dict[str, Any]]:
        return [{"rng": self._rng.bit_generator.state, "begun": self._begun}]

    def set_state(self, state: list[dict[str, Any]]) -> None:
        self._rng.bit_generator.state, self._begun = state[0]["rng"], state[0]["begun"]
