"""A reading that is put in the wrong one of several equal bins, as in the reward-critic paper."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import find_peaks

from robust_rllib.rewards.faults.dependence import (
    FEWEST_EVENTS,
    chance_allowed,
    come_in_stretches,
    depends,
    is_significant,
    scores,
)
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, SHIFTS, doubt_about_rate, shifts_the_reward
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.rowwise import where

_MOST_BINS, _PHASES = 20, 64
_VALLEY = 2.5  # in the square root of a count, whose standard error is a half
_NEAR = 1 / 8  # steps from an edge
_MANY_OFFSETS, _COMMON = 4, 0.02  # so many, each with this share of a bin's outliers
_REGULAR = 0.7  # the mean cosine of the offsets' phases, which is 1 if all are whole steps


def _step_of(readings: Readings) -> float | None:
    """The step of which most outliers are whole multiples, if they take several such."""
    teeth = readings.opinion.tooth[readings.opinion.tooth != 0]
    offsets = readings.deviations[readings.opinion.tooth != 0]
    if len(teeth) < max(FEWEST_EVENTS, np.sum(~readings.opinion.inlier) / 2):
        return None
    values, counts = np.unique(teeth, return_counts=True)
    steps = abs(values[counts.argmax()]) / np.arange(1, _MOST_BINS)
    regularity = np.cos(2 * np.pi * offsets[:: len(offsets) // 2000 + 1] / steps[:, None]).mean(1)
    wholes = np.rint(offsets / steps[regularity.argmax()])
    if regularity.max() < _REGULAR or np.unique(wholes, return_counts=True)[1].max() > 0.9 * len(wholes):
        return None
    return float(wholes @ offsets / (wholes @ wholes))


def _places(rewards: np.ndarray, wholes: np.ndarray, step: float) -> np.ndarray:
    """Each reward in steps, from an edge such that the bins account best for the offsets."""

    def explained(places: np.ndarray) -> float:
        counts = np.bincount(places.astype(int) * kinds + offsets, minlength=(int(places.max()) + 1) * kinds)
        counts = counts.reshape(-1, kinds)
        return float(np.sum(counts**2 / np.maximum(counts.sum(1, keepdims=True), 1)))

    offsets, kinds = (wholes - wholes.min()).astype(int), int(np.ptp(wholes)) + 1
    lowest = np.clip((rewards - np.median(rewards)) / step, -_MOST_BINS, _MOST_BINS) + _MOST_BINS
    return max((lowest + phase for phase in np.arange(_PHASES) / _PHASES), key=explained)


def _jumps_at_an_edge(places: np.ndarray, wholes: np.ndarray) -> bool:
    """Whether the chance of some offset differs between the two sides of an edge, close to it."""
    edges, offsets = np.rint(places), wholes[:, None] == np.unique(wholes)
    near = np.abs(places - edges) < _NEAR
    for edge in np.unique(edges[near]):
        rows = near & (edges == edge)
        above, shown = (places >= edge)[rows, None], offsets[rows]
        jumps = is_significant(scores(above - above.mean(), shown - shown.mean(0)), chance_allowed(len(wholes)))
        if jumps and all(_come_up_to(edge, places[rows & side]) for side in (places >= edge, places < edge)):
            return True
    return False


def _come_up_to(edge: float, places: np.ndarray) -> bool:
    """Otherwise the two sides may be two actions, each with a gamble of its own."""
    nearest, usual = np.quantile(np.abs(places - edge), [0.1, 0.5])
    return bool(nearest < usual / 2)


def _reach_many_bins(wholes: np.ndarray, bins: np.ndarray) -> bool:
    """Whether the readings of the fullest bin do."""
    offsets = wholes[(bins == np.bincount(bins).argmax()) & (wholes != 0)]
    return bool(np.sum(np.unique(offsets, return_counts=True)[1] > _COMMON * len(offsets)) >= _MANY_OFFSETS)


def _is_jagged(wholes: np.ndarray) -> bool:
    """Whether some offset is clearly rarer than one on each side of it. A count of things has one peak."""
    counts = np.unique(wholes, return_counts=True)[1]
    return len(find_peaks(-np.sqrt(counts), prominence=_VALLEY)[0]) > 0


class Confusion(Detector):
    """The signature is an offset by whole steps, whose chances change only at edges that are one step apart.

    A count of sales also moves in whole steps, but its chances change smoothly, and with the transition.
    """

    kind, name = Kind.CONFUSION, "confused bins"
    looks = "some readings are off by a whole number of equal steps, as if they had been put in the wrong bin"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        if (step := _step_of(readings)) is None:
            return
        marks = {"step": step}
        struck = self.shows(readings, marks)
        wholes = np.where(struck, np.rint(readings.deviations / step), 0)
        if come_in_stretches(wholes):
            return
        places = _places(
            np.where(struck | readings.opinion.inlier, readings.values - step * wholes, readings.modes), wholes, step
        )
        bins = places.astype(int)
        if _jumps_at_an_edge(places, wholes):
            yield Evidence(DEPENDS if depends(readings, [wholes], task, bins) else None, marks)
            return
        # No reward may lie near an edge. The steps are then only half a signature, so the tests are stricter.
        if not _reach_many_bins(wholes, bins) or doubt_about_rate(readings, struck, task):
            return
        if not depends(readings, [wholes], task, bins):
            may_shift = not _is_jagged(wholes) and shifts_the_reward(readings, struck, task)
            yield Evidence(SHIFTS if may_shift else None, marks)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        steps = readings.deviations / marks["step"]
        wholes = np.rint(steps)
        return ~readings.opinion.foreseen & (wholes != 0) & (abs(wholes) < _MOST_BINS)

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        restored = readings.values - marks["step"] * np.rint(readings.deviations / marks["step"])
        return where(abs(restored - readings.modes) < marks["step"] / 4, restored, expected)
