"""Readings that are far off, in no pattern."""

from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import TOO_FEW, doubt_about_removing
from robust_rllib.rewards.faults.readings import Readings

#: A miss is classed by its sign and its size. These are the classes' edges, in spreads.
_EDGES = 2.0 ** np.arange(-6, 30)
#: So many spreads from its mode, even a lone reading is pointed out.
WILD = 4
_LIKE_SIZES = 5  # classes: within a factor of four either way
_LASTING = "they come in stretches, as a real surge does"


def _classes(readings: Readings, spread: float) -> tuple[np.ndarray, np.ndarray]:
    return (readings.deviations > 0).astype(int), np.digitize(np.abs(readings.deviations) / spread, _EDGES)


def _floors(counts: np.ndarray) -> list[int]:
    """The least classes to try, lowest first.

    Misses below one spread may be the fit's own errors, and those below an empty class may be of another origin.
    """
    above_a_gap = 1 + np.flatnonzero((counts[:-1] == 0) & (counts[1:] > 0))
    return sorted({0, *np.digitize([1 / 8, 1], _EDGES).tolist(), *above_a_gap.tolist()})


def _last(struck: np.ndarray) -> bool:
    return bool(np.mean(np.roll(struck, 1)[struck]) > struck.mean() + 0.25)


class Spikes(Detector):
    """They have no signature, so they go only if that cannot alter which behaviour is best."""

    kind, name = Kind.SPIKE, "spikes"
    looks = "Far off, in no pattern"

    def examine(self, readings: Readings, task: Task) -> Evidence | None:
        signs, sizes = _classes(readings, task.spread)
        counts = np.zeros((2, len(_EDGES) + 1))
        np.add.at(counts, (signs[readings.misses], sizes[readings.misses]), 1)
        # A miss of a size that is seldom seen could not be tested, and may be a jackpot.
        common = np.array([np.convolve(each, np.ones(_LIKE_SIZES), "same") for each in counts]) >= FEWEST_EVENTS / 2
        doubt, tried = TOO_FEW, set()
        for floor in _floors(counts.sum(0)):
            marks = {"spread": task.spread, "classes": common & (np.arange(counts.shape[1]) >= floor)}
            struck = self.shows(readings, marks)
            if struck.sum() < FEWEST_EVENTS or struck.sum() in tried:
                continue
            tried.add(struck.sum())
            if (doubt := _LASTING if _last(struck) else doubt_about_removing(readings, struck, task)) is None:
                return Evidence(None, marks)
        # The fit's own errors are not worth a word. They are small, or few.
        is_many = np.sum(readings.misses & (np.abs(readings.deviations) > task.spread)) >= FEWEST_EVENTS
        marks = {"spread": task.spread, "classes": np.tile(np.append(0, _EDGES) >= (1 if is_many else WILD), (2, 1))}
        return Evidence(doubt if is_many else TOO_FEW, marks) if self.shows(readings, marks).any() else None

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return readings.misses & marks["classes"][_classes(readings, marks["spread"])]
