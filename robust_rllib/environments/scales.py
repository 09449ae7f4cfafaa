"""Running estimates of how large observations and rewards are, which wild readings do not move.

Each is on, off, or `auto`: switched on only if its first values are out of the range in which the networks learn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_rllib.spec.seeding import stream
from robust_rllib.spec.trial import Switch

#: What `auto` decides on: the networks' observations, a reward critic's inputs, and the rewards for both.
OBSERVATIONS, INPUTS, REWARDS = "observations", "inputs", "rewards"
#: Whether each of those is normalised.
Decisions = dict[str, bool]

MIN_ROWS = 100  # before observations are judged
MIN_REWARDS = 3  # that are not zero: the fewest that outvote a wild one
STANDARD_LIMIT = 10  # standard deviations

# The bundled tasks stay clear of these. Humanoid's masses, at 8.9 from zero, and Pendulum's rewards come nearest.
LARGE_OBSERVATION, LARGE_OFFSET, TINY_FEATURE, TINY_SPREAD = 40, 15, 1e-3, 0.02
# MuJoCo's speeds and forces pass this one, so it counts only where a space's bounds say that such sizes are meant.
LARGE_FEATURE = 10
LARGE_REWARD, TINY_REWARD = 30, 0.005

_ROUNDING_NOISE = 1e-12  # what a simulator gives for zero
_WILD_DISTANCE = 10  # times the width of the middle 90%
_MAX_MAGNIFIED_REWARD = 10
_KEPT_ROWS, _FEWEST_KEPT_ROWS, _KEPT_VALUES = 4096, 256, 2**20


class Reservoir:
    """A uniform sample of all the rows so far (Vitter's algorithm R)."""

    def __init__(self, rows: np.ndarray | None = None, seen: int = 0) -> None:
        self.rows, self.seen = np.zeros(0) if rows is None else rows, seen

    def add(self, fresh: np.ndarray) -> None:
        capacity = int(np.clip(_KEPT_VALUES // np.prod(fresh.shape[1:]), _FEWEST_KEPT_ROWS, _KEPT_ROWS))
        fitting, rest = np.split(fresh, [capacity - len(self.rows)])
        self.rows = np.concatenate([self.rows, fitting]) if self.seen else fitting.copy()
        self.seen += len(fresh)
        slots = stream(0, "reservoir", self.seen).integers(np.arange(self.seen - len(rest), self.seen) + 1)
        self.rows[slots[slots < capacity]] = rest[slots < capacity]


def tamed(rows: np.ndarray) -> np.ndarray:
    """Each column sorted, with its wild values at the median and its outer hundredths clipped."""
    ordered = np.sort(np.asarray(rows, np.float64), 0)
    last = len(ordered) - 1
    low, middle, high = ordered[[round(0.05 * last), last // 2, round(0.95 * last)]]
    reach = _WILD_DISTANCE * (high - low)
    wild = (reach > 0) & ((ordered < low - reach) | (ordered > high + reach))
    outer = min(max(1, len(ordered) // 100), last // 2)
    return np.where(wild, middle, ordered.clip(ordered[outer], ordered[last - outer]))


def moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, without its wild values. Rounding noise counts as no deviation."""
    values = tamed(rows)
    mean, deviation = values.mean(0), values.std(0)
    return mean, np.where(deviation > np.maximum(1e-7 * np.abs(mean), _ROUNDING_NOISE), deviation, 0)


def why_raw(rows: np.ndarray, wide_bounds: bool = False) -> str | None:
    """What would keep a network from learning on these features as they are, if anything."""
    values = tamed(rows)
    sizes, largest = np.median(np.abs(values), 0), np.abs(values).max(0)
    low, high = np.percentile(values, [10, 90], 0)
    offsets = np.maximum(low, -high)
    if np.sqrt(np.mean(sizes**2)) > LARGE_OBSERVATION or (wide_bounds and sizes.max() > LARGE_FEATURE):
        return f"feature {sizes.argmax()} is typically {sizes.max():.3g} in size"
    if offsets.max() > LARGE_OFFSET:
        return f"feature {offsets.argmax()} stays {offsets.max():.3g} or more from zero"
    deviations = moments(rows)[1]
    for feature in np.flatnonzero((deviations > 0) & (largest < TINY_FEATURE)):
        return f"feature {feature} stays below {largest[feature]:.3g} in size"
    if 0 < deviations.max() < TINY_SPREAD and np.ptp(rows, axis=0).max() != 1:  # else it is a flag, seldom raised
        return f"no feature varies by more than {deviations.max():.3g}"
    return None


def reward_size(magnitudes: np.ndarray) -> float:
    """The geometric mean of the middle half of rewards' sizes.

    Small rewards often come with a rare large one, such as a goal's, so the size is never far below that one's.
    """
    ordered = np.sort(magnitudes)
    quarter = (len(ordered) + 1) // 4
    size = np.exp(np.log(ordered[quarter : len(ordered) - quarter]).mean())
    return float(max(size, min(1, ordered[-2] / _MAX_MAGNIFIED_REWARD)))


@dataclass(frozen=True)
class Standard:
    """Takes features to deviations from their centre."""

    centre: np.ndarray
    scale: np.ndarray
    limit: np.ndarray | float = STANDARD_LIMIT

    @classmethod
    def of(cls, rows: np.ndarray) -> "Standard":
        mean, deviation = moments(rows)
        return cls(mean.astype(np.float32), np.where(deviation > 0, deviation, 1).astype(np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        deviations = (np.asarray(rows, np.float32) - self.centre) / self.scale
        return np.minimum(np.maximum(deviations, -self.limit), self.limit)

    def among(self, columns: np.ndarray) -> "Standard":
        """For wider rows, in which its features are the marked columns. The others are left as they are."""
        centre, scale, limit = (np.full(len(columns), value, np.float32) for value in (0, 1, np.inf))
        centre[columns], scale[columns], limit[columns] = self.centre, self.scale, self.limit
        return Standard(centre, scale, limit)


class _Estimate:
    def __init__(self, switch: Switch) -> None:
        self._decide: Callable[[bool], bool] = switch if callable(switch) else bool
        self.switch, self._sample = "auto" if callable(switch) else switch, Reservoir()
        self._refresh()

    def _refresh(self) -> None:
        raise NotImplementedError

    def get_state(self) -> dict[str, Any]:
        return {"switch": self.switch, "rows": self._sample.rows.copy(), "seen": self._sample.seen}

    def set_state(self, state: dict[str, Any] | None) -> None:
        """A state of format 1 has none. Its networks learnt on raw values, so they go on with those."""
        self.switch = state["switch"] if state else False
        self._sample = Reservoir(state["rows"].copy(), state["seen"]) if state else Reservoir()
        self._refresh()


class FeatureScale(_Estimate):
    """`standard` is None while features are left as they are."""

    standard: Standard | None

    def __init__(self, switch: Switch, wide_bounds: bool = False) -> None:
        super().__init__(switch)
        self._wide_bounds = wide_bounds

    def update(self, rows: np.ndarray) -> None:
        if self.switch is False:
            return
        self._sample.add(rows)
        if self.switch == "auto" and self._sample.seen >= MIN_ROWS:
            self.switch = self._decide(why_raw(self._sample.rows, self._wide_bounds) is not None)
            if not self.switch:
                self._sample = Reservoir()
        self._refresh()

    def _refresh(self) -> None:
        ready = self.switch is True and self._sample.seen >= MIN_ROWS
        self.standard = Standard.of(self._sample.rows) if ready else None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.standard is None else self.standard(rows)


class RewardScale(_Estimate):
    """`size` is what rewards are divided by, and None while they are left as they are. Zeros say nothing of it."""

    size: float | None

    def judge(self, rewards: np.ndarray) -> None:
        """Settles `auto`, once it has seen enough."""
        if self.switch != "auto":
            return
        self._add(rewards)
        if self._sample.seen >= MIN_REWARDS:
            self.switch = self._decide(not TINY_REWARD <= reward_size(self._sample.rows) <= LARGE_REWARD)
            self._sample = Reservoir()

    def update(self, rewards: np.ndarray) -> None:
        if self.switch is True:
            self._add(rewards)
            self._refresh()

    def _add(self, rewards: np.ndarray) -> None:
        magnitudes = np.abs(np.asarray(rewards, np.float64))
        self._sample.add(magnitudes[magnitudes > _ROUNDING_NOISE])

    def _refresh(self) -> None:
        ready = self.switch is True and self._sample.seen >= MIN_REWARDS
        self.size = reward_size(self._sample.rows) if ready else None
