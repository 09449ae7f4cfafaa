"""Errors that last."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.readings import Readings

_WINDOW = 201
_LEAST_OFFSET = 0.15  # spreads
_SIGNIFICANCE = 6  # standard errors of a running median


def offsets_of(readings: Readings) -> np.ndarray:
    """The running median of the deviations."""
    if len(readings) < 2 * _WINDOW:
        return np.zeros(len(readings))
    return median_filter(np.nan_to_num(readings.deviations), _WINDOW, mode="mirror")


class Drift(Detector):
    """It is never repaired, since the reward itself may have changed. No later detector takes its rows for spikes."""

    kind, name = Kind.DRIFT, "drift"
    looks = "An offset that lasts for hundreds of rows"
    checks = "ten readings or more, spread over time"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        offsets = offsets_of(readings)
        scatter = 1.48 * np.median(np.abs(readings.deviations - offsets))  # a normal's deviation, from its median size
        limit = max(_LEAST_OFFSET * task.spread, _SIGNIFICANCE * 1.25 * scatter / np.sqrt(_WINDOW))
        if np.sum(np.abs(offsets - np.median(offsets)) > limit) < _WINDOW:
            return
        yield Evidence("the reward itself may have changed", {"limit": float(limit), "scatter": float(scatter)})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        offsets = offsets_of(readings)
        follows = np.abs(readings.deviations - offsets) < np.abs(offsets) + _SIGNIFICANCE * marks["scatter"]
        return (np.abs(offsets) > marks["limit"]) & follows
