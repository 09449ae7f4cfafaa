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
_LATEST = 8000  # rows. Earlier ones may be a sample, which holds no whole runs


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
        latest, frozen = readings.take(np.arange(len(readings))[-_LATEST:]), frozen[-_LATEST:]
        could_start = ~frozen
        could_start[np.flatnonzero(frozen)[np.unique(latest.values[frozen], return_index=True)[1]]] = True
        yield Evidence(DEPENDS if depends(latest.take(could_start), [frozen[could_start]], task) else None, marks)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return (readings.values == readings.previous) & ~np.isin(readings.values, marks["common"])

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        """The frozen reading is as good as the fit where the reward has hardly moved, or where the fit seldom hits."""
        opinion = readings.opinion
        return np.where((opinion.hit & opinion.sharp) | readings.seldom_hit, readings.values, expected)
