"""Finds a log's faults, and corrects those that there is evidence for."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.analysis import patterns
from robust_rllib.audit.analysis.drift import Drift
from robust_rllib.audit.analysis.expectation import Expectation
from robust_rllib.audit.analysis.folds import Folds
from robust_rllib.audit.analysis.misses import Misses
from robust_rllib.audit.analysis.naming import MAX_LEVELS, ODD_SPREADS, SUSPECT, Kind, name_faults, soft_step, wildness

LEAST_EXPLAINED = 0.2  # of the variance
_CONSTANT_SHARE = 0.8
_FLAT = 0.05  # spreads


@dataclass(frozen=True)
class Faults:
    """An entry for each row."""

    kinds: np.ndarray
    suspicion: np.ndarray
    corrected: np.ndarray
    modes: np.ndarray
    judged: np.ndarray
    #: Far from its mode, and left as it is.
    kept_misses: np.ndarray
    #: The share of the sound readings' variance that the inputs account for.
    explained: float
    #: Their root mean squared distance from their modes.
    scatter: float
    spread: float

    @property
    def is_explained(self) -> bool:
        return self.explained >= LEAST_EXPLAINED


def _fit(
    readings: np.ndarray, errors: np.ndarray, sound: np.ndarray, judged: np.ndarray, spread: float
) -> tuple[float, float]:
    """The share of the `sound` readings' variance that is explained, and their root mean squared error."""
    if sound.sum() < judged.sum() / 3:
        return 0.0, spread
    values, expected = readings[sound], (readings - errors)[sound]
    low, high = np.quantile(values, [0.01, 0.99])
    if high - low > _FLAT * spread:  # a few crashes that nothing predicts must not outweigh all the other rows
        values, expected = values.clip(low, high), expected.clip(low, high)
    scatter = float(np.sqrt(np.mean((values - expected) ** 2)))
    if readings[sound].std() > _FLAT * spread:
        return max(0.0, float(1 - scatter**2 / values.var())), scatter
    # One level. If that is zero or not nearly all there is, the rest is the reward, and nothing predicts it.
    level = np.median(values)
    share = np.mean(readings[judged] == level)
    return float(share == 1 or (level != 0 and share >= _CONSTANT_SHARE)), scatter


def _on_levels(estimates: np.ndarray, sound_readings: np.ndarray) -> np.ndarray:
    """The nearest value that the reward takes, if it takes few."""
    levels = np.unique(sound_readings)
    if not 0 < len(levels) <= MAX_LEVELS:
        return estimates
    return levels[np.digitize(estimates, (levels[1:] + levels[:-1]) / 2)]


def _corrected(readings: np.ndarray, expected: np.ndarray, kinds: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """`usual` marks the sound rows that are near their mode."""
    choices = {Kind.SOUND: readings, Kind.NOISE: expected}
    if Kind.NOISE not in kinds:
        choices[Kind.FLIP] = -readings  # which keeps its detail
    return np.select([kinds == kind for kind in choices], [*choices.values()], _on_levels(expected, readings[usual]))


def find_faults(folds: Folds, readings: np.ndarray, expectation: Expectation) -> Faults:
    """`readings` are NaN where they are missing."""
    modes, judged, spread, steps = expectation.modes, expectation.judged, expectation.spread, folds.steps
    dead = patterns.dead_runs(readings, modes, judged, spread)
    if dead.sum() > judged.sum() / 2:  # then the runs are the reward, as with a price that is set by the day
        dead = np.zeros_like(dead)
    drift = Drift.of(readings - modes, judged & ~dead & (np.diff(readings, prepend=np.nan) != 0), spread)
    expected = modes + drift.offsets
    errors = readings - expected
    misses = Misses.of(folds, expectation, errors, judged & ~dead)
    usual = misses.judged & ~misses.far
    explained, scatter = _fit(readings - drift.offsets, errors, usual, misses.judged, spread)
    values = np.unique(readings[judged])
    is_binary = len(values) == 2 and 0 in values  # a false success looks like luck
    may_judge = explained >= LEAST_EXPLAINED and not is_binary

    kinds, suspicion = name_faults(folds, readings, expected, misses, spread, may_judge)
    if may_judge:
        kinds[dead], suspicion[dead] = np.where(readings[dead] == 0, Kind.DROPOUT, Kind.STUCK), 1
    kinds[np.isnan(readings)], suspicion[np.isnan(readings)] = Kind.MISSING, 1
    usual &= kinds == Kind.SOUND
    if may_judge:  # where faults are many, only their pattern sets them apart
        explained, scatter = max(
            (explained, scatter), _fit(readings - drift.offsets, errors, usual, misses.judged, spread)
        )
    kept = (kinds == Kind.SOUND) & misses.far
    if explained < LEAST_EXPLAINED or not usual.any():
        return Faults(kinds, suspicion, readings.copy(), modes, judged, kept, explained, scatter, spread)

    if expectation.scatter_is_noise and may_judge and misses.are_even:
        kinds[usual] = Kind.NOISE
    # A few spikes that lie together can draw a mode to them. Such a value must not be written into the log.
    strayed = np.abs(expected - expected.clip(readings[usual].min(), readings[usual].max())) > spread
    expected = np.where(strayed, misses.second_opinion + drift.offsets, expected)
    corrected = np.where(steps.complete, _corrected(readings, expected, kinds, usual), readings)
    right_anyway = judged & (kinds != Kind.SOUND) & (corrected == readings)
    kinds[right_anyway], suspicion[right_anyway] = Kind.SOUND, SUSPECT * suspicion[right_anyway]

    # What is suspect but left alone ranks below what is corrected.
    oddness = np.where(kept & (misses.blame(misses.far_rate) > SUSPECT) & ~steps.ends, np.abs(errors), 0)
    oddness = np.where(
        ~judged & (kinds == Kind.SOUND), wildness(readings, readings[usual], spread), oddness / (ODD_SPREADS * spread)
    )
    if is_binary and misses.far_rate:
        oddness[oddness > 0] += 1
    drifted = np.where(judged & np.isin(kinds, (Kind.SOUND, Kind.NOISE)), np.abs(drift.offsets) / drift.limit, 0)
    for kind, sizes in ((Kind.DRIFT, drifted), (Kind.ODD, oddness)):
        kinds[sizes > 1], scores = kind, soft_step(sizes)
        suspicion = np.maximum(suspicion, np.minimum(scores, (SUSPECT + scores) / 2))
    return Faults(kinds, suspicion, corrected, modes, judged, kept, explained, scatter, spread)
