"""Noise on every reading."""

from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, ONLY_REWARD, SHIFTS, shifts_the_reward, would_leave_nothing
from robust_rllib.rewards.faults.readings import Readings


class Scatter(Detector):
    """It has no signature. It goes only if it has the same mean and the same size on all transitions."""

    kind, name = Kind.NOISE, "plain noise"
    looks = "Scatter of one size on every reading"
    checks = "any ten readings"

    def examine(self, readings: Readings, task: Task) -> Evidence | None:
        if np.mean(readings.opinion.sharp) > 0.5:
            return None
        inside = readings.take(self.shows(readings, {}))
        deviations, marks = inside.deviations, {"size": float(inside.deviations.std())}
        if would_leave_nothing(inside, task):
            return Evidence(ONLY_REWARD, marks)
        if depends(np.column_stack([inside.features, inside.modes]), [np.abs(deviations), deviations], len(inside)):
            return Evidence(DEPENDS, marks)
        return Evidence(SHIFTS if shifts_the_reward(inside, deviations, task) else None, marks)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return readings.opinion.hit

    def symptoms(self, readings: Readings, marks: dict[str, Any]) -> list[np.ndarray]:
        deviations = np.where(self.shows(readings, marks), readings.deviations, 0)
        return [deviations, -deviations, np.abs(deviations)]

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        return readings.modes
