"""Equal-width intervals of reward."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import validated
from robust_rllib.spec.perturbations import BinCount
from robust_rllib.spec.settings import Number, Settings

# A reward on an edge must keep its label after a shift by whole bins, despite rounding.
_EDGE_TOLERANCE = 1e-6


class _Arguments(Settings):
    low: Number
    high: Number
    count: BinCount


@dataclass(frozen=True)
class Bins:
    """Intervals of reward that have equal width, labelled from 0. `DRC`, `SR` and `SRW` take them.

    Args:
        low: The lower end of the first.
        high: The upper end of the last, which is not part of it.
        count: How many there are.

    Example:
        >>> from robust_rllib import Bins
        >>> Bins(-2, 2, 4).label([-1.5, 0.0, 9.0]).tolist()
        [0, 2, 3]
    """

    low: float
    high: float
    count: int

    def __post_init__(self) -> None:
        vars(self).update(validated("Bins", _Arguments, **vars(self)))
        if not (self.low < self.high and math.isfinite(self.high - self.low)):
            raise InputError(f"bins need a finite range with low < high, not [{self.low}, {self.high}].")

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.count

    def points(self, offset: float) -> np.ndarray:
        """One point per bin, `offset` of the way through it: 0.5 gives the centres."""
        return self.low + (np.arange(self.count) + offset) * self.width

    def label(self, rewards: ArrayLike) -> np.ndarray:
        """Finds each reward's bin. One outside the range takes the nearest, and a missing one the first.

        Args:
            rewards: Of any shape.

        Returns:
            Whole numbers from 0 to `count - 1`, of the same shape.
        """
        position = (np.asarray(rewards, np.float64) - self.low) / self.width + _EDGE_TOLERANCE
        return np.fmin(np.fmax(position, 0.0), self.count - 1.0).astype(np.int64)

    def move(self, rewards: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The rewards shifted by whole bins into `labels`, each keeping its offset."""
        return rewards + (labels - self.label(rewards)) * self.width


def require_bins(bins: object) -> None:
    """An experiment file's `bins` is a count, so a caller may well give one."""
    if not hasattr(bins, "label"):
        raise InputError(
            f"bins must hold the rewards' range too, and {bins!r:.60} does not. Give Bins(low, high, count)."
        )
