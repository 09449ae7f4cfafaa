"""Numbers that loggers write in place of a missing reading."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import are_confined, depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, TOO_FEW
from robust_rllib.rewards.faults.readings import Readings

#: A person may choose one of these for a penalty or a bonus. 99 and 999 are left out, being a bonus less a step's cost.
_NINES = [-999, *(sign * value for value in (9999, 99999, 999999, 9999999) for sign in (1, -1))]
_OTHERS = [999.9, 999.99, 9999.9, 9999.99, 6999, 7999]
_LIMITS = [2**bits + step for bits in (15, 16, 31, 32, 63, 64) for step in (-1, 0)]
USUAL_MARKERS = np.array([*_NINES, *(sign * value for value in (*_OTHERS, *_LIMITS) for sign in (1, -1))], float)
_OVERFLOW = 1e30
_APART = 3  # widths of the other values' bulk
_FEWEST_NINES = 5


def _rounded(values: Any) -> np.ndarray:
    """As a logger may have."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def markers_among(values: np.ndarray, candidates: Sequence[float] | np.ndarray = USUAL_MARKERS) -> np.ndarray:
    """Marks overflows, and each candidate that stands apart from the other values."""
    marked, rounded = np.abs(values) >= _OVERFLOW, _rounded(values)
    suspected = np.isin(rounded, _rounded(candidates))
    others = values[~(suspected | marked | np.isnan(values))]
    if not (suspected.any() and len(others)):
        return marked
    low, high = np.quantile(others, [0.05, 0.95])
    for value in np.unique(rounded[suspected]).tolist():
        rows = rounded == value
        apart = max(low - value, value - high) > _APART * (high - low)
        alone = np.sum(np.abs(others - value) < 0.01 * abs(value)) < rows.sum() / 3
        if apart and alone:
            marked |= rows
    return marked


class Markers(Detector):
    """A marker is a signature, unless particular transitions bring it: then it is a penalty."""

    kind, name = Kind.MISSING, "missing or sentinel values"
    looks = "No reading, or a marker such as -9999"
    checks = "one such reading, or declare it missing"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        for value in np.unique(_rounded(readings.values[markers_among(readings.values)])).tolist():
            marks = {"value": value}
            yield Evidence(self._doubt(readings, self.shows(readings, marks), value, task), marks)

    @staticmethod
    def _doubt(readings: Readings, marked: np.ndarray, value: float, task: Task) -> str | None:
        if value not in _NINES:
            return None
        if marked.sum() < _FEWEST_NINES:
            return TOO_FEW
        return DEPENDS if are_confined(readings.features, marked) or depends(readings, [marked], task) else None

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return _rounded(readings.values) == marks["value"]
