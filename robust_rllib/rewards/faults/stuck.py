"""A sensor that freezes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS
from robust_rllib.rewards.faults.readings import Readings

_COMMON = 0.01  # of the changes: a reward that often comes back to a value, as to a band, also stays there
_FEWEST_REPEATS = 20


class Stuck(Detector):
    """The signature is an unusual value that repeats exactly, while its transitions say that it should move."""

    kind, name = Kind.STUCK, "stuck runs"
    looks = "Exactly the reading before, where the reward has moved"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        repeats, off = readings.values == readings.previous, ~readings.opinion.hit
        values, counts = np.unique(readings.values[~repeats], return_counts=True)
        marks = {"common": values[counts > _COMMON * counts.sum()]}
        frozen = repeats & ~np.isin(readings.values, marks["common"])
        # A slow reward repeats by rounding, and is then off its mode no more often than otherwise.
        if frozen.sum() < _FEWEST_REPEATS or np.mean(~off[frozen]) > 0.75 * np.mean(~off[~repeats]):
            return
        if repeats.mean() > 0.5:
            yield Evidence("most readings repeat, so the reward may be set that seldom", marks)
            return
        # A record so far also stays put, but it starts to do so on particular transitions.
        could_start = ~np.roll(frozen, 1)
        yield Evidence(DEPENDS if depends(readings.take(could_start), [frozen[could_start]], task) else None, marks)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return (readings.values == readings.previous) & ~np.isin(readings.values, marks["common"])

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        """Where the reward has hardly moved, the frozen reading is as good as the fit."""
        return np.where(readings.opinion.hit & readings.opinion.sharp, readings.values, expected)
