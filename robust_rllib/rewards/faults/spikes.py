"""Readings that are far off, in no pattern."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import label
from scipy.signal import find_peaks
from scipy.stats import poisson

from robust_rllib.rewards.faults.dependence import come_in_stretches
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import (
    SHIFTS,
    SIZES,
    TOO_FEW,
    doubt_about_removing,
    shifts_the_reward,
    size_classes,
)
from robust_rllib.rewards.faults.readings import Readings

#: So many spreads from its mode, even a lone reading is pointed out.
WILD = 4
_OWN_ERRORS = (0, 1 / 8, 1)  # spreads: the sizes that the fit's own errors may reach
_TAIL = 0.01  # of the readings. Fewer large misses may be the tail of the smaller ones, and pass only for being few
_VALLEY = 4  # a class is a gap if some class on each side of it is so many times as full
_AROUND = 30  # radii, within which other misses show how many to expect of one amount
_CLASSES = np.arange(2 * SIZES + 1)
_LASTING = "they come in stretches, as a real surge does"


def _at_least(size: float) -> np.ndarray:
    """Marks the classes of misses of so many spreads or more."""
    return np.abs(_CLASSES - SIZES) >= size_classes(np.array(size), 1) - SIZES


def _clusters(counts: np.ndarray, small: np.ndarray) -> list[np.ndarray]:
    """Marks each run of classes between gaps. The `small` classes join the two signs, empty or not."""
    filled = counts > 0
    filled[find_peaks(-np.log1p(counts), prominence=np.log(_VALLEY))[0]] = False
    runs, count = label(filled | small)
    return [runs == run for run in range(1, count + 1)]


def _recurring(amounts: np.ndarray, radius: float) -> Iterator[float]:
    """The amounts that come far more often than those around them, as a prize does."""
    amounts = np.sort(amounts[np.abs(amounts) > 3 * radius])
    at, around = (
        np.searchsorted(amounts, amounts + reach) - np.searchsorted(amounts, amounts - reach)
        for reach in (radius, _AROUND * radius)
    )
    expected = (around - at + 1) / _AROUND
    stands_out = (at > 4 * expected) & (poisson.sf(at - 2, expected) * len(amounts) < 0.01)
    while stands_out.any():
        amount = float(amounts[np.argmax(at * stands_out)])
        yield amount
        stands_out &= np.abs(amounts - amount) > _AROUND * radius


def _doubt(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    return _LASTING if come_in_stretches(struck) else doubt_about_removing(readings, struck, task)


class Spikes(Detector):
    """They have no signature, so they go only if that cannot alter which behaviour is best.

    Misses of quite another size may have another origin, so each cluster of sizes is judged on its own. So is
    an amount that recurs, which would otherwise be hidden among spikes of about its size.
    """

    kind, name = Kind.SPIKE, "spikes"
    looks = "Far off, in no pattern"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        large = readings.misses & (np.abs(readings.deviations) > task.spread)
        for amount in _recurring(readings.deviations[large], float(np.median(readings.opinion.radius))):
            struck = self.shows(readings, {"amount": amount})
            if doubt := _doubt(readings, struck, task):
                yield Evidence(doubt, {"amount": amount})
                readings = readings.without_misses(struck)
        yield from self._examine_clusters(readings, task)

    def _examine_clusters(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        classes, misses = size_classes(readings.deviations, task.spread), readings.misses
        small = ~_at_least(2 * np.median(readings.opinion.radius) / task.spread)
        harmless = np.zeros(len(_CLASSES), bool)
        doubted: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(len(_CLASSES), bool))
        for cluster in _clusters(np.bincount(classes[misses], minlength=len(_CLASSES)), small):
            doubt, tried = None, -1
            for size in _OWN_ERRORS:
                struck = misses & (cluster & _at_least(size))[classes]
                if struck.sum() == tried:
                    continue
                tried = struck.sum()
                doubt = _doubt(readings, struck, task) or (TOO_FEW if size and struck.mean() < _TAIL else None)
                if doubt is None:
                    harmless |= cluster & _at_least(size)
                    break
            if doubt:  # the fit's own errors are not worth a word. They are small, or few
                doubted[doubt] |= cluster & _at_least(WILD if doubt == TOO_FEW else _OWN_ERRORS[-1])
        struck = misses & harmless[classes]
        doubted[SHIFTS if struck.any() and shifts_the_reward(readings, struck, task) else None] = harmless
        for doubt, chosen in doubted.items():
            if chosen[classes[misses]].any():
                yield Evidence(doubt, {"spread": task.spread, "classes": chosen})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        if "amount" in marks:
            return readings.misses & (np.abs(readings.deviations - marks["amount"]) < 2 * readings.opinion.radius)
        return readings.misses & marks["classes"][size_classes(readings.deviations, marks["spread"])]
