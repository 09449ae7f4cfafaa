"""What the detectors look at."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.correctors.mrc.model import Opinion

_SELDOM = 0.4


@dataclass(frozen=True)
class Readings:
    """Observed rewards beside what MRC expects of them. Every array has an entry for each row, in time order."""

    #: The transitions, of shape (rows, features).
    features: np.ndarray
    #: NaN where a reading is missing.
    values: np.ndarray
    #: The reading of the step before, or NaN.
    previous: np.ndarray
    #: Marks each episode's last step.
    ends: np.ndarray
    opinion: Opinion

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Readings":
        opinion = self.opinion.take(rows)
        return Readings(self.features[rows], self.values[rows], self.previous[rows], self.ends[rows], opinion)

    def without_misses(self, rows: np.ndarray) -> "Readings":
        """The marked rows then count as neither hits nor misses, but only as transitions that a fault spared."""
        opinion = self.opinion._replace(hit=self.opinion.hit & ~rows, foreseen=self.opinion.foreseen | rows)
        return dataclasses.replace(self, values=np.where(rows, self.modes, self.values), opinion=opinion)

    @property
    def modes(self) -> np.ndarray:
        """The most likely reading of each transition."""
        return self.opinion.modes

    @property
    def deviations(self) -> np.ndarray:
        return self.values - self.modes

    @property
    def seldom_hit(self) -> np.ndarray:
        """The transitions whose mode is no sure guide."""
        return self.opinion.reliability < _SELDOM

    @property
    def misses(self) -> np.ndarray:
        """The readings that are off their mode, in a way that is not usual for just such transitions, as a goal is."""
        return ~self.opinion.hit & ~self.opinion.foreseen
