"""The detectors of a failing sensor: markers of a missing value, stuck runs, dropouts, sign flips and drift."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, are_confined, depends
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, TOO_FEW, doubt_about_rate
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.rowwise import for_each, some, where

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
    looks = "some steps have no reading, or a marker such as -9999 in its place"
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


_COMMON = 0.01  # of the changes: a reward that often comes back to a value, as to a band, also stays there
_FEWEST_REPEATS = 20
_LATEST = 8000  # rows. Earlier ones may be a sample, which holds no whole runs


class Stuck(Detector):
    """The signature is an unusual value that repeats exactly, while its transitions say that it should move."""

    kind, name = Kind.STUCK, "stuck runs"
    looks = "some readings repeat the one before, though the reward has moved"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        repeats, off = readings.values == readings.previous, ~readings.opinion.inlier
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
        repeats = readings.values == readings.previous
        return repeats & ~np.equal.outer(marks["common"], readings.values).any(0) if some(repeats) else repeats

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        """The frozen reading is as good as the fit where the reward has hardly moved, or the fit is unreliable."""
        opinion = readings.opinion
        return where((opinion.inlier & opinion.sharp) | readings.unreliable, readings.values, expected)


class Dropouts(Detector):
    """Zeros that strike all transitions as often. A lost sale is a zero too, but its chance depends on the price."""

    kind, name = Kind.DROPOUT, "dropouts"
    looks = "some readings are exactly zero, where the reward is not"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        is_sparse = np.mean(readings.values == 0) > 0.5
        if self.shows(readings, {}).sum() < (FEWEST_EVENTS if is_sparse else 1):
            return
        if is_sparse:
            yield Evidence("most readings are zero, so the others may be successes that come by chance")
            return
        # Dropouts may come in bursts, of which only the first is news.
        witnesses = readings.take(_is_clear_of_zero(readings) & (readings.previous != 0))
        # Zeros that the fit foresees are left. They may be true, or may be dropouts where the fit is poor.
        doubt = doubt_about_rate(witnesses, self.shows(witnesses, {}), task)
        all_zeros_pass = doubt and doubt_about_rate(witnesses, witnesses.values == 0, task) is None
        yield Evidence(None if all_zeros_pass else doubt)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        zeros = readings.values == 0
        return zeros & _is_clear_of_zero(readings) & ~readings.opinion.foreseen if some(zeros) else zeros


def _is_clear_of_zero(readings: Readings) -> np.ndarray:
    """Under scatter no reading is exactly zero by chance, however small its mode."""
    return ~readings.opinion.sharp | (abs(readings.modes) > readings.opinion.radius)


_STANDS_OUT = 3  # times as many readings as in the band beside it


def _band(readings: Readings) -> np.ndarray:
    """0 for a reading that mirrors its mode, 1 for one in as wide a band beside that, and so on."""
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant reward has no radius, and so no bands
        return np.abs(readings.values + readings.modes) // readings.opinion.radius


class Flips(Detector):
    """Mirrored readings that strike all transitions as often. A lost bet is mirrored too, but its chance varies."""

    kind, name = Kind.FLIP, "sign flips"
    looks = "some readings are the reward with the wrong sign"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        # Only where the mirror image is well away from the mode, and the fit is good enough to recognise it.
        clear = readings.take(np.abs(readings.modes) > 2 * readings.opinion.radius)
        flipped, beside = (clear.outliers & (_band(clear) == band) for band in (0, 1))
        if flipped.sum() < max(FEWEST_EVENTS, _STANDS_OUT * beside.sum()):
            return
        witnesses = flipped | clear.opinion.inlier
        yield Evidence(doubt_about_rate(clear.take(witnesses), flipped[witnesses], task))

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        modes = readings.modes
        apart = abs(readings.values + modes)
        mirrored = (apart < readings.opinion.radius) | (apart < 0.1 * abs(modes))
        return mirrored & readings.outliers if some(mirrored) else mirrored

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        return where(readings.opinion.sharp, -readings.values, expected)


_DRIFT_WINDOW = 201
_FEWEST_DRIFTING = 2 * _DRIFT_WINDOW
_LEAST_OFFSET = 0.15  # spreads
_DRIFT_SIGNIFICANCE = 6  # standard errors of a running median


def _offsets_of(readings: Readings) -> np.ndarray:
    """The running median of the deviations."""
    return median_filter(np.nan_to_num(readings.deviations), _DRIFT_WINDOW, mode="mirror")


class Drift(Detector):
    """It is never repaired, since the reward itself may have changed. No later detector takes its rows for spikes."""

    kind, name = Kind.DRIFT, "drift"
    looks = "the readings are off in one direction for hundreds of steps in a row"
    checks = "ten readings or more, spread over time"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        if len(readings) < _FEWEST_DRIFTING:
            return
        offsets = _offsets_of(readings)
        scatter = 1.48 * np.median(np.abs(readings.deviations - offsets))  # a normal's deviation, from its median size
        limit = max(_LEAST_OFFSET * task.spread, _DRIFT_SIGNIFICANCE * 1.25 * scatter / np.sqrt(_DRIFT_WINDOW))
        if np.sum(np.abs(offsets - np.median(offsets)) > limit) < _DRIFT_WINDOW:
            return
        yield Evidence("the reward itself may have changed", {"limit": float(limit), "scatter": float(scatter)})

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        if len(readings) < _FEWEST_DRIFTING:
            return for_each(readings.values, np.False_)
        offsets = _offsets_of(readings)
        follows = np.abs(readings.deviations - offsets) < np.abs(offsets) + _DRIFT_SIGNIFICANCE * marks["scatter"]
        return (np.abs(offsets) > marks["limit"]) & follows
