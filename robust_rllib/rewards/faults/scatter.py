"""Noise on every reading."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, ONLY_REWARD, SHIFTS, shifts_the_reward, would_leave_nothing
from robust_rllib.rewards.faults.readings import Readings

_FIT_ERRORS = 0.15  # the correlation that the fit's own errors can reach, since the scatter hides them
_LOPSIDED = 0.015  # of the readings: by how many the misses on one side may outnumber those on the other


def _doubt(readings: Readings, task: Task) -> str | None:
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    hit = readings.opinion.hit
    if task.has_luck or abs(np.sign(readings.deviations[~hit]).sum()) > _LOPSIDED * len(readings):
        return "the reward has luck in it, of which the scatter may hide some"
    readings = readings.take(hit)
    if depends(readings, [np.abs(readings.deviations), readings.deviations], task, least=_FIT_ERRORS):
        return DEPENDS
    return SHIFTS if shifts_the_reward(readings, readings.opinion.hit, task) else None


class Scatter(Detector):
    """It has no signature. It goes only if it has the same mean and the same size on all transitions."""

    kind, name = Kind.NOISE, "plain noise"
    looks = "Scatter of one size on every reading"
    checks = "any ten readings"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        if np.mean(readings.opinion.sharp) > 0.5:
            return
        if (hit := readings.opinion.hit).sum() >= FEWEST_EVENTS:
            yield Evidence(_doubt(readings, task), {"size": float(readings.deviations[hit].std())})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return readings.opinion.hit

    def symptoms(self, readings: Readings, marks: dict[str, Any]) -> list[np.ndarray]:
        deviations = np.where(self.shows(readings, marks), readings.deviations, 0)
        return [deviations, -deviations, np.abs(deviations)]

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        return readings.modes
