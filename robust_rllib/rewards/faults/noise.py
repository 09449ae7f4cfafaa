"""The detectors of noise that has no signature: spikes on some readings, and scatter on all of them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import label
from scipy.signal import find_peaks
from scipy.stats import poisson

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, come_in_stretches, depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import (
    DEPENDS,
    ONLY_REWARD,
    SHIFTS,
    SIZES,
    TOO_FEW,
    doubt_about_removing,
    shifts_the_reward,
    size_classes,
    would_leave_nothing,
)
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.rowwise import some

#: So many spreads from its mode, even a lone reading is pointed out.
WILD = 4
_OWN_ERRORS = (0, 1 / 8, 1)  # spreads: the sizes that the fit's own errors may reach
_TAIL = 0.01  # of the readings. Fewer large outliers may be the tail of the smaller ones, and pass only for being few
_VALLEY = 4  # a class is a gap if some class on each side of it is so many times as full
_AROUND = 30  # radii, within which other outliers show how many to expect of one amount
_CLASSES = np.arange(2 * SIZES + 1)
_LASTING = "they come in stretches, as a real surge does"

_FIT_ERRORS = 0.15  # the correlation that the fit's own errors can reach, since the scatter hides them
_LOPSIDED = 0.015  # of the readings: by how many the outliers on one side may outnumber those on the other


def _at_least(size: float) -> np.ndarray:
    """Marks the classes of outliers of so many spreads or more."""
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


def _doubt_about_spikes(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    return _LASTING if come_in_stretches(struck) else doubt_about_removing(readings, struck, task)


class Spikes(Detector):
    """They have no signature, so they go only if that cannot alter which behaviour is best.

    Outliers of quite another size may have another origin, so each cluster of sizes is judged on its own. So is
    an amount that recurs, which would otherwise be hidden among spikes of about its size.
    """

    kind, name = Kind.SPIKE, "spikes"
    looks = "some readings are far off, in no pattern"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        large = readings.outliers & (np.abs(readings.deviations) > task.spread)
        for amount in _recurring(readings.deviations[large], float(np.median(readings.opinion.radius))):
            struck = self.shows(readings, {"amount": amount})
            if doubt := _doubt_about_spikes(readings, struck, task):
                yield Evidence(doubt, {"amount": amount})
                readings = readings.without_outliers(struck)
        yield from self._examine_clusters(readings, task)

    def _examine_clusters(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        classes, outliers = size_classes(readings.deviations, task.spread), readings.outliers
        small = ~_at_least(2 * np.median(readings.opinion.radius) / task.spread)
        harmless = np.zeros(len(_CLASSES), bool)
        doubted: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(len(_CLASSES), bool))
        for cluster in _clusters(np.bincount(classes[outliers], minlength=len(_CLASSES)), small):
            doubt, tried = None, -1
            for size in _OWN_ERRORS:
                struck = outliers & (cluster & _at_least(size))[classes]
                if struck.sum() == tried:
                    continue
                tried = struck.sum()
                doubt = _doubt_about_spikes(readings, struck, task) or (
                    TOO_FEW if size and struck.mean() < _TAIL else None
                )
                if doubt is None:
                    harmless |= cluster & _at_least(size)
                    break
            if doubt:  # the fit's own errors are not worth a word. They are small, or few
                doubted[doubt] |= cluster & _at_least(WILD if doubt == TOO_FEW else _OWN_ERRORS[-1])
        struck = outliers & harmless[classes]
        doubted[SHIFTS if struck.any() and shifts_the_reward(readings, struck, task) else None] = harmless
        for doubt, chosen in doubted.items():
            if chosen[classes[outliers]].any():
                yield Evidence(doubt, {"spread": task.spread, "classes": chosen})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        if not some(outliers := readings.outliers):
            return outliers
        if "amount" in marks:
            return outliers & (abs(readings.deviations - marks["amount"]) < 2 * readings.opinion.radius)
        return outliers & marks["classes"][size_classes(readings.deviations, marks["spread"])]


def _doubt_about_scatter(readings: Readings, task: Task) -> str | None:
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    inlier = readings.opinion.inlier
    if task.has_luck or abs(np.sign(readings.deviations[~inlier]).sum()) > _LOPSIDED * len(readings):
        return "the reward has luck in it, of which the scatter may hide some"
    readings = readings.take(inlier)
    if depends(readings, [np.abs(readings.deviations), readings.deviations], task, least=_FIT_ERRORS):
        return DEPENDS
    return SHIFTS if shifts_the_reward(readings, readings.opinion.inlier, task) else None


class Scatter(Detector):
    """It has no signature. It goes only if it has the same mean and the same size on all transitions."""

    kind, name = Kind.NOISE, "plain noise"
    looks = "every reading is scattered around the reward by about as much"
    checks = "any ten readings"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        if np.mean(readings.opinion.sharp) > 0.5:
            return
        if (inlier := readings.opinion.inlier).sum() >= FEWEST_EVENTS:
            yield Evidence(_doubt_about_scatter(readings, task), {"size": float(readings.deviations[inlier].std())})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return readings.opinion.inlier

    def symptoms(self, readings: Readings, marks: dict[str, Any]) -> list[np.ndarray]:
        deviations = np.where(self.shows(readings, marks), readings.deviations, 0)
        return [deviations, -deviations, np.abs(deviations)]

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        return readings.modes
