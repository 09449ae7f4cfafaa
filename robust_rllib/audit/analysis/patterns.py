"""Faults with a signature: a reading of exactly zero, a repeat of the one before, or the wrong sign.

A signature shows a fault even where its error is too small to stand out.
"""

from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.analysis.misses import FAR, Misses

_BANDS = (0.25, 1, 3, FAR)  # of contrast
_FEWEST_WITNESSES = 100
_LEEWAY = 1.5  # faults come in runs, so their share differs between bands by chance
_ISOLATED = 10  # times as frequent as the values next to it
_STANDS_OUT = 3  # times as frequent as the band beside it
_LONG_RUN, _RUN_ERROR = 20, 0.5  # rows; spreads


@dataclass(frozen=True)
class Pattern:
    shown: np.ndarray
    #: How far the signature lies from what is expected on each row, in typical errors.
    contrast: np.ndarray
    #: The readings that miss an exact signature by one step of the sensor.
    nearly: np.ndarray | None = None
    #: For a signature that is not exact, the readings in as wide a band beside it.
    beside: np.ndarray | None = None

    def rate(self, misses: Misses) -> float:
        """Of the fault, or 0 if there is no evidence for it."""
        clear, judged = misses.judged & (self.contrast > FAR), misses.judged
        sure = np.sum(self.shown & clear & misses.isolated)
        if self.beside is not None and sure < _STANDS_OUT * max(np.sum(self.beside & clear), 1):
            return 0.0  # the model's own errors land in such a band too
        if clear.sum() >= _FEWEST_WITNESSES and (rate := misses.rate(self.shown & misses.far, clear)):
            return rate
        # Under wide noise nothing is far off, but noise would not meet one exact value so often, nor on any row.
        if self.nearly is None or not _ISOLATED * self.nearly[judged].mean() < self.shown[judged].mean() < 0.5:
            return 0.0
        rate = misses.rate(self.shown, self.contrast >= np.quantile(self.contrast[judged], 0.75))
        return rate if rate > self.shown[judged].mean() / 2 else 0.0

    def suspicion(self, misses: Misses, rate: float, blame: np.ndarray) -> np.ndarray:
        """For the rows that show it: the fault's rate, over how often rows of that contrast show it."""
        bands = np.digitize(self.contrast, _BANDS)
        counts, shown = (np.bincount(bands, rows) for rows in (misses.judged, self.shown & misses.judged))
        share = np.minimum(1, _LEEWAY * rate * counts / np.maximum(shown, 1))[bands]
        return np.where(self.shown & misses.judged, share * np.where(misses.far, blame, 1), 0)


def _resolution(readings: np.ndarray) -> float:
    gaps = np.diff(np.unique(readings[~np.isnan(readings)]))
    return float(np.median(gaps)) if len(gaps) else 0.0


def _exactly(distances: np.ndarray, contrast: np.ndarray, readings: np.ndarray) -> Pattern:
    return Pattern(distances == 0, contrast, (distances != 0) & (np.abs(distances) < 1.5 * _resolution(readings)))


def dropouts(readings: np.ndarray, expected: np.ndarray, misses: Misses) -> Pattern:
    return _exactly(readings, np.abs(expected) / misses.typical, readings)


def stuck_readings(readings: np.ndarray, expected: np.ndarray, misses: Misses) -> Pattern:
    changes = np.where(readings == 0, np.nan, np.diff(readings, prepend=np.nan))  # a second zero is a dropout
    return _exactly(changes, np.abs(np.diff(expected, prepend=expected[0])) / misses.typical, readings)


def flips(readings: np.ndarray, expected: np.ndarray, misses: Misses) -> Pattern:
    # Where the reward has one sign, that is surer than the sign of a mode near zero.
    usual = np.sign(np.median(expected))
    clear = np.abs(expected) > FAR * misses.typical
    signs = usual if clear.any() and np.mean(np.sign(expected[clear]) == usual) > 0.99 else np.sign(expected)
    bands = np.abs(readings + expected) // np.maximum(FAR / 2 * misses.typical, 0.1 * np.abs(expected))
    beside = (bands == 1) & misses.far
    return Pattern((readings * signs < 0) & (bands == 0), 2 * np.abs(expected) / misses.typical, beside=beside)


def runs_of(readings: np.ndarray) -> np.ndarray:
    """A number for each stretch of equal readings."""
    return np.cumsum(np.diff(readings, prepend=np.nan) != 0) - 1


def dead_runs(readings: np.ndarray, modes: np.ndarray, judged: np.ndarray, spread: float) -> np.ndarray:
    """Long stretches of one reading that is mostly well off its mode. They need no other evidence."""
    runs, off = runs_of(readings), judged & (np.abs(readings - modes) > _RUN_ERROR * spread)
    counts = np.bincount(runs, judged)
    return ((counts >= _LONG_RUN) & (np.bincount(runs, off) > 0.8 * counts))[runs]
