"""What to put in place of a faulty reading: the mean reward of its transition."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.faults.dependence import forest_of
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.trees import Trees

_LUCK_THAT_MATTERS = 0.05  # spreads
_OUTSIDE = 0.002  # of the hits, on each side of the usual range


@dataclass(frozen=True)
class Filling:
    """The mode, plus the mean of the true rewards that it leaves out. Without that, filling would water luck down."""

    luck: Trees = dataclasses.field(default_factory=Trees.zero)
    luck_on_last_steps: float = 0
    #: The range of the usual rewards. Where the fit seldom hits it can be wild, and is held within this.
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, readings: Readings, kept: np.ndarray, spread: float) -> "Filling":
        """`kept` are the deviations that stay in the rewards."""
        ends, hit, filling = readings.ends, readings.opinion.hit, cls()
        if hit.any():
            low, high = np.quantile(readings.values[hit], [_OUTSIDE, 1 - _OUTSIDE]).tolist()
            filling = cls(bounds=(low, high))
            kept = np.where(hit | (filling._modes(readings) == readings.modes), kept, 0)
        if ends.any():
            filling = dataclasses.replace(filling, luck_on_last_steps=float(kept[ends].mean()))
        if ends.all() or np.abs(kept[~ends]).mean() < _LUCK_THAT_MATTERS * spread:
            return filling
        forest, columns = forest_of(readings.features[~ends], kept[~ends, None])
        trees = Trees.of(*forest.estimators_)
        return dataclasses.replace(filling, luck=dataclasses.replace(trees, columns=columns[trees.columns]))

    def _modes(self, readings: Readings) -> np.ndarray:
        return np.where(readings.seldom_hit, readings.modes.clip(*self.bounds), readings.modes)

    def __call__(self, readings: Readings) -> np.ndarray:
        luck = np.where(readings.ends, self.luck_on_last_steps, self.luck.mean(readings.features))
        return self._modes(readings) + luck
