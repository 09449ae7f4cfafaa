"""One environment's running episode, in a form that outlives the environment."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_rllib.environments.adapter import REPLAYS_KEY, Environment
from robust_rllib.seeding import draw_seed

MAX_REPLAYED_STEPS = 200_000

_DIFFERS = "the same seed and actions gave other {}: the environment has hidden state, or unseeded randomness"
_BEGAN_ANEW = ". A new episode began"


@dataclass
class _Trace:
    """An episode's seed and actions, and what they led to."""

    seed: int
    observation: np.ndarray
    actions: list[Any] = field(default_factory=list)
    steps: int = 0
    reward_sum: float | None = 0  # format 1 did not keep it

    def get_state(self) -> dict[str, Any]:
        return vars(self) | {"actions": np.array(self.actions)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "_Trace":
        actions = list(state["actions"])
        steps = state.get("steps", len(actions))
        return cls(state["seed"], state["observation"], actions, steps, state.get("reward_sum"))


class RunningEpisode:
    """A simulator's state cannot be saved in general, but an episode's seed and actions rebuild it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._trace: _Trace
        self._previous: _Trace | None = None
        self._begun = False

    @property
    def t(self) -> int:
        return self._trace.steps

    @property
    def observation(self) -> np.ndarray:
        return self._trace.observation

    def enter(self, env: Environment) -> str | None:
        """Goes on in `env`. Returns why, if that is seen not to be exactly where it left off."""
        self._env = env
        if not self._begun:
            self._begun = True
            self._begin(draw_seed(self._rng))
            return None
        saved = self._trace
        if not env.replays or saved.steps > len(saved.actions):
            self._begin(draw_seed(self._rng) if saved.steps else saved.seed)
            too_long = f"the episode was past the {MAX_REPLAYED_STEPS:,} steps that are replayed"
            return (too_long if env.replays else f"the environment sets {REPLAYS_KEY} to false") + _BEGAN_ANEW
        # An episode with no step yet would show next to nothing, so the one before it is the witness.
        previous = self._previous
        differing = self._replay(previous) if previous and previous.steps == len(previous.actions) else None
        differing_now = self._replay(saved)
        if differing_now == "observations":
            self._begin(draw_seed(self._rng))
            return _DIFFERS.format(differing_now) + _BEGAN_ANEW
        return _DIFFERS.format(differing or differing_now) if differing or differing_now else None

    def _replay(self, saved: _Trace) -> str | None:
        """Returns what came out differently."""
        self._begin(saved.seed)
        for taken, action in enumerate(saved.actions, 1):
            if any(self._advance(action)[1:]) and (taken < saved.steps or saved is not self._previous):
                return "observations"
        if not np.array_equal(self.observation, saved.observation):
            return "observations"
        return None if saved.reward_sum in (None, self._trace.reward_sum) else "rewards"

    def _begin(self, seed: int) -> None:
        self._trace = _Trace(seed, self._env.reset(seed=seed)[0])

    def _advance(self, action: Any) -> tuple[float, bool, bool]:
        trace = self._trace
        trace.observation, reward, terminated, truncated, _ = self._env.step(action)
        trace.steps += 1
        trace.reward_sum += 0 if math.isnan(reward) else reward  # type: ignore[operator]
        if trace.steps <= MAX_REPLAYED_STEPS:
            trace.actions.append(action)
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
        state = {"rng": self._rng.bit_generator.state, "previous": self._previous and self._previous.get_state()}
        return state | (self._trace.get_state() if self._begun else {})

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes effect at the next `enter`."""
        self._rng.bit_generator.state = state["rng"]
        self._previous = _Trace.from_state(state["previous"]) if state.get("previous") else None
        self._begun = "seed" in state
        if self._begun:
            self._trace = _Trace.from_state(state)
