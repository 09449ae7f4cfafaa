"""Faults that real reward sensors have."""

import math
from collections import deque
from typing import Any

import numpy as np

from robust_rllib.rewards.base import Context, Perturbation
from robust_rllib.rewards.perturbations.noise import RandomPerturbation


class HeavyTail(RandomPerturbation):
    """Adds Student's t noise times `scale`. Its variance is infinite at 2 degrees of freedom or fewer."""

    def __init__(self, scale: float, degrees: float = 2, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.scale, self.degrees = scale, degrees

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        return rewards + self.scale * self.rng.standard_t(self.degrees, len(rewards))


class _Intermittent(RandomPerturbation):
    """Strikes each step with probability `rate`."""

    def __init__(self, rate: float, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.rate = rate

    def _replace(self, rewards: np.ndarray, faulty: np.ndarray | float) -> np.ndarray:
        return np.where(self.rng.random(len(rewards)) < self.rate, faulty, rewards)


class Dropout(_Intermittent):
    """Reads zero."""

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        return self._replace(rewards, 0.0)


class Missing(_Intermittent):
    """Gives no reading: NaN."""

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        return self._replace(rewards, np.nan)


class SignFlip(_Intermittent):
    """Reads the reward's negative."""

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        return self._replace(rewards, -rewards)


class Stuck(RandomPerturbation):
    """Repeats its last reading on a share `rate` of the steps, in bursts that average `length` steps."""

    def __init__(self, rate: float, length: float = 20, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        if rate > length / (length + 1):
            raise ValueError(f"bursts of {length:g} steps cannot cover a share of {rate:g}; raise the length")
        self._stays = 1 - 1 / length
        self._starts = rate / (length * (1 - rate))  # makes `rate` the two-state chain's stationary share
        self._stuck = False
        self._reading: float | None = None

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        readings = np.empty(len(rewards))
        for step, draw in enumerate(self.rng.random(len(rewards)).tolist()):
            self._stuck = draw < (self._stays if self._stuck else self._starts)
            if self._reading is None or not self._stuck:
                self._reading = float(rewards[step])
            readings[step] = self._reading
        return readings

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"stuck": self._stuck, "reading": self._reading}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._stuck, self._reading = state["stuck"], state["reading"]


class Drift(RandomPerturbation):
    """Adds an offset that wanders from zero: an Ornstein-Uhlenbeck process.

    Its long-run standard deviation is `sigma`, and it forgets by a factor e every `timescale` steps.
    """

    def __init__(self, sigma: float, timescale: float = 10_000, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self._kept = math.exp(-1 / timescale)
        self._step_sigma = sigma * math.sqrt(1 - self._kept**2)
        self._offset = 0.0

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        offsets = self.rng.normal(0, self._step_sigma, len(rewards))
        for step, shock in enumerate(offsets.tolist()):
            offsets[step] = self._offset = self._kept * self._offset + shock
        return rewards + offsets

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"offset": self._offset}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._offset = state["offset"]


class Detector(RandomPerturbation):
    """Pays `bonus` for a success, and errs both ways. The rest of the reward is left as it is.

    A step is a success if its reward reaches `threshold`, which is half the bonus by default.
    """

    def __init__(
        self,
        false_positives: float = 0,
        false_negatives: float = 0,
        bonus: float = 1,
        threshold: float | None = None,
        *,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(rng)
        self.false_positives, self.false_negatives, self.bonus = false_positives, false_negatives, bonus
        self.threshold = bonus / 2 if threshold is None else threshold

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        success = rewards >= self.threshold
        errs = self.rng.random(len(rewards)) < np.where(success, self.false_negatives, self.false_positives)
        return rewards + errs * np.where(success, -self.bonus, self.bonus)


class Delay(Perturbation):
    """Pays each reward `lag` steps late. An episode's last step pays all that is owed, so its return is kept."""

    def __init__(self, lag: int) -> None:
        self.lag = lag
        self._owed: deque[float] = deque()

    def perturb(self, rewards: np.ndarray, context: Context) -> np.ndarray:
        paid, owed = np.zeros(len(rewards)), self._owed
        for step, ends in enumerate(context.terminated | context.truncated):
            if context.starts[step]:
                owed.clear()
            owed.append(float(rewards[step]))
            if ends:
                paid[step] = sum(owed)
                owed.clear()
            elif len(owed) > self.lag:
                paid[step] = owed.popleft()
        return paid


class Trace(Perturbation):
    """Adds recorded errors in their order, from the row `start`, and begins again after the last."""

    def __init__(self, errors: np.ndarray, scale: float = 1, start: int = 0) -> None:
        self._errors, self._position = scale * errors, start

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        rows = (self._position + np.arange(len(rewards))) % len(self._errors)
        self._position += len(rewards)
        return rewards + self._errors[rows]

    def get_state(self) -> dict[str, Any]:
        return {"position": self._position}

    def set_state(self, state: dict[str, Any]) -> None:
        self._position = state["position"]
