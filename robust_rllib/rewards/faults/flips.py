"""A sensor that loses the sign."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import doubt_about_rate
from robust_rllib.rewards.faults.readings import Readings

_STANDS_OUT = 3  # times as many readings as in the band beside it


def _band(readings: Readings) -> np.ndarray:
    """0 for a reading that mirrors its mode, 1 for one in as wide a band beside that, and so on."""
    return np.abs(readings.values + readings.modes) // readings.opinion.radius


class Flips(Detector):
    """Mirrored readings that strike all transitions as often. A lost bet is mirrored too, but its chance varies."""

    kind, name = Kind.FLIP, "sign flips"
    looks = "The reward with the wrong sign"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        # Only where the mirror image is well away from the mode, and the fit is good enough to recognise it.
        clear = readings.take(np.abs(readings.modes) > 2 * readings.opinion.radius)
        flipped, beside = (clear.misses & (_band(clear) == band) for band in (0, 1))
        if flipped.sum() < max(FEWEST_EVENTS, _STANDS_OUT * beside.sum()):
            return
        witnesses = flipped | clear.opinion.hit
        yield Evidence(doubt_about_rate(clear.take(witnesses), flipped[witnesses], task))

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return readings.misses & (np.abs(readings.values + readings.modes) < _leeway(readings))

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        return np.where(readings.opinion.sharp, -readings.values, expected)


def _leeway(readings: Readings) -> np.ndarray:
    return np.maximum(readings.opinion.radius, 0.1 * np.abs(readings.modes))
