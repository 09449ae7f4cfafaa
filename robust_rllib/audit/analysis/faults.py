"""Names each row's fault, scores it, and corrects what there is evidence for."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from robust_rllib.audit.analysis import patterns
from robust_rllib.audit.analysis.drift import Drift
from robust_rllib.audit.analysis.expectation import Expectation
from robust_rllib.audit.analysis.folds import Folds
from robust_rllib.audit.analysis.misses import FAR, Misses

SUSPECT = 0.5
LEAST_EXPLAINED = 0.2  # of the variance
_CONSTANT_SHARE = 0.8
_ODD = 4  # spreads
_FEWEST_SPIKES = 12  # a model needs about as many to learn a rare true reward
_MAX_LEVELS = 50


class Kind(IntEnum):
    SOUND = 0
    MISSING = 1
    DROPOUT = 2
    STUCK = 3
    SPIKE = 4
    FLIP = 5
    DRIFT = 6
    NOISE = 7
    #: Only trusted rewards show it.
    OTHER = 8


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
    #: Among those, the ones that nothing accounts for: a rare fault, or a rare true reward.
    odd: np.ndarray
    #: The share of the sound readings' variance that the inputs account for.
    explained: float
    #: The standard deviation of the sound readings around their modes.
    scatter: float
    spread: float

    @property
    def is_explained(self) -> bool:
        return self.explained >= LEAST_EXPLAINED


def soft_step(sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1, and a half at a size of 1."""
    return 1 - 1 / (1 + np.square(sizes))


def _explained(readings: np.ndarray, errors: np.ndarray, sound: np.ndarray, judged: np.ndarray, spread: float) -> float:
    if sound.sum() < judged.sum() / 3:
        return 0.0
    if readings[sound].std() < 0.05 * spread:
        # One level. If that is zero or not nearly all there is, the rest is the reward, and nothing predicts it.
        level = np.median(readings[sound])
        share = np.mean(readings[judged] == level)
        return float(share == 1 or (level != 0 and share >= _CONSTANT_SHARE))
    return max(0.0, float(1 - np.mean(errors[sound] ** 2) / readings[sound].var()))


def _on_levels(estimates: np.ndarray, sound_readings: np.ndarray) -> np.ndarray:
    """The nearest value that the reward takes, if it takes few."""
    levels = np.unique(sound_readings)
    if not 0 < len(levels) <= _MAX_LEVELS:
        return estimates
    return levels[np.digitize(estimates, (levels[1:] + levels[:-1]) / 2)]


def find_faults(folds: Folds, readings: np.ndarray, expectation: Expectation) -> Faults:
    """`readings` are NaN where they are missing."""
    modes, judged, spread = expectation.modes, expectation.judged, expectation.spread
    missing, dead = np.isnan(readings), patterns.dead_runs(readings, modes, judged, spread)
    drift = Drift.of(readings - modes, judged & ~dead & (np.diff(readings, prepend=np.nan) != 0), spread)
    expected = modes + drift.offsets
    errors = readings - expected
    misses = Misses.of(folds, modes, errors, judged & ~dead, spread)
    explained = _explained(readings - drift.offsets, errors, misses.judged & ~misses.far, misses.judged, spread)
    values = np.unique(readings[judged])
    # A false success looks like luck.
    may_judge = explained >= LEAST_EXPLAINED and not (len(values) == 2 and 0 in values)

    rate = misses.rate(misses.far & ~misses.excused, misses.judged, _FEWEST_SPIKES)
    blame = misses.blame(misses.rate(misses.far, misses.judged))
    distance = soft_step(misses.sizes / FAR) * blame
    suspicion = np.where(~misses.excused & bool(rate and may_judge), distance, SUSPECT * distance)
    kinds = np.where(suspicion > SUSPECT, Kind.SPIKE, Kind.SOUND)
    signatures = {Kind.FLIP: patterns.flips, Kind.DROPOUT: patterns.dropouts, Kind.STUCK: patterns.stuck_readings}
    for kind, signature in signatures.items():
        pattern = signature(readings, expected, misses)
        if may_judge and (own_rate := pattern.rate(misses)):
            suspicion = np.maximum(suspicion, pattern.suspicion(misses, own_rate, blame) * (0.9 + 0.1 * distance))
        elif kind is Kind.FLIP:  # a spike may land there by chance
            continue
        kinds[pattern.shown & (suspicion > SUSPECT)] = kind
    if may_judge:
        kinds[dead], suspicion[dead] = np.where(readings[dead] == 0, Kind.DROPOUT, Kind.STUCK), 1
    kinds[missing], suspicion[missing] = Kind.MISSING, 1

    sound = judged & (kinds == Kind.SOUND)
    kept, corrected = sound & misses.far, readings.copy()
    odd = (
        kept & (blame > SUSPECT) & ~folds.steps.ends & ((np.abs(errors) > _ODD * spread) | bool(rate and not may_judge))
    )
    if explained >= LEAST_EXPLAINED:
        rewritten = (kinds != Kind.SOUND) & folds.steps.complete
        corrected[rewritten] = _on_levels(expected[rewritten], readings[sound & ~kept])
        if expectation.scatter_is_noise and may_judge and misses.are_even:
            kinds[sound & ~kept], corrected[sound & ~kept] = Kind.NOISE, expected[sound & ~kept]
        else:  # a flipped reading keeps its detail
            corrected[kinds == Kind.FLIP] = -readings[kinds == Kind.FLIP]
        right_anyway = rewritten & (corrected == readings)
        kinds[right_anyway], suspicion[right_anyway] = Kind.SOUND, SUSPECT * suspicion[right_anyway]
        # Drift ranks below the faults that are corrected: which level is right is not known.
        drifted = np.where(sound, soft_step(drift.offsets / drift.limit), 0)
        kinds[drifted > SUSPECT] = Kind.DRIFT
        suspicion = np.maximum(suspicion, np.minimum(drifted, SUSPECT + (drifted - SUSPECT) / 2))
    scatter = 1.48 * float(np.median(np.abs(errors[sound]))) if sound.any() else 0.0
    return Faults(kinds, suspicion, corrected, modes, judged, kept, odd, explained, scatter, spread)
