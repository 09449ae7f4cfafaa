"""What the detectors look at: the readings, and what a fit to their mode makes of them.

A reading that is near its transition's mode is an inlier, and any other is an outlier.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_rllib.rewards.rowwise import for_each
from robust_rllib.rewards.transitions import Rows

_RELIABLE = 0.4  # the least chance of an inlier


class Opinion(NamedTuple):
    """What MRC makes of some readings. It has one entry per row, in the reward's units."""

    corrected: np.ndarray
    modes: np.ndarray
    #: Whether the reading is off its mode, and was kept as a true reward.
    is_signal: np.ndarray
    missing: np.ndarray
    #: Whether the reading is within `radius` of its mode.
    inlier: np.ndarray
    #: Whether it is off its mode in a way that is usual for just such transitions, as at a goal.
    foreseen: np.ndarray
    #: The offset of the wrong peak that it lies on, or 0.
    tooth: np.ndarray
    radius: np.ndarray
    #: Whether an inlier's distance from its mode is the fit's own error, and not noise.
    sharp: np.ndarray
    #: The chance that such a transition's reading is an inlier.
    reliability: np.ndarray

    def take(self, rows: np.ndarray) -> "Opinion":
        return Opinion(*(column[rows] for column in self))

    @classmethod
    def none(cls, rewards: np.ndarray, missing: np.ndarray) -> "Opinion":
        """Of a critic that has learnt nothing, and so takes each of these rewards for its own mode."""
        no, zeros = for_each(rewards, False), for_each(rewards, 0.0)
        return cls(rewards, rewards, no, missing, ~missing, no, zeros, zeros, ~no, zeros + 1)


@dataclass(frozen=True)
class Readings:
    """Observed rewards beside what MRC expects of them. Every array has an entry for each row, in time order.

    Those that are repaired may also be a lone row, as `rowwise` describes.
    """

    #: The transitions, of shape (rows, features).
    features: np.ndarray
    #: NaN where a reading is missing.
    values: np.ndarray
    #: The reading of the step before, or NaN.
    previous: np.ndarray
    #: Marks each episode's last step.
    ends: np.ndarray
    opinion: Opinion

    @classmethod
    def of(cls, rows: Rows, opinion: Opinion) -> "Readings":
        return cls(rows.features, rows.rewards, rows.previous, rows.ends, opinion)

    def __len__(self) -> int:
        return self.values.size

    def take(self, rows: np.ndarray) -> "Readings":
        if rows.dtype == bool and rows.all():  # wide features are slow to copy
            return self
        opinion = self.opinion.take(rows)
        return Readings(self.features[rows], self.values[rows], self.previous[rows], self.ends[rows], opinion)

    def without_outliers(self, rows: np.ndarray) -> "Readings":
        """The marked rows then count as neither inliers nor outliers, but only as transitions that a fault spared."""
        opinion = self.opinion._replace(inlier=self.opinion.inlier & ~rows, foreseen=self.opinion.foreseen | rows)
        return dataclasses.replace(self, values=np.where(rows, self.modes, self.values), opinion=opinion)

    @property
    def modes(self) -> np.ndarray:
        """The most likely reading of each transition."""
        return self.opinion.modes

    @property
    def deviations(self) -> np.ndarray:
        return self.values - self.modes

    @property
    def unreliable(self) -> np.ndarray:
        """The transitions whose mode is no sure guide."""
        return self.opinion.reliability < _RELIABLE

    @property
    def outliers(self) -> np.ndarray:
        """The readings that are off their mode, in a way that is not usual for just such transitions, as a goal is."""
        return ~(self.opinion.inlier | self.opinion.foreseen)
