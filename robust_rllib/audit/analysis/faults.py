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
ODD_SPREADS = 4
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
    #: Very far off, with no other evidence: a rare fault, or a rare true reward.
    ODD = 8
    #: Only trusted rewards show it.
    OTHER = 9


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
    readings, expected = readings[sound], (readings - errors)[sound]
    low, high = np.quantile(readings, [0.01, 0.99])
    if high - low > 0.05 * spread:  # a few crashes that nothing predicts must not outweigh all the other rows
        readings, expected = readings.clip(low, high), expected.clip(low, high)
    return max(0.0, float(1 - np.mean((readings - expected) ** 2) / readings.var()))


def _on_levels(estimates: np.ndarray, sound_readings: np.ndarray) -> np.ndarray:
    """The nearest value that the reward takes, if it takes few."""
    levels = np.unique(sound_readings)
    if not 0 < len(levels) <= _MAX_LEVELS:
        return estimates
    return levels[np.digitize(estimates, (levels[1:] + levels[:-1]) / 2)]


def _name_faults(
    readings: np.ndarray, expected: np.ndarray, misses: Misses, blame: np.ndarray, ends: np.ndarray, may_judge: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's kind and suspicion. Without evidence of a fault, the rows are ranked all the same, below SUSPECT."""
    has_spikes = may_judge and misses.rate(misses.far & ~misses.excused, misses.judged, _FEWEST_SPIKES) > 0
    distance = soft_step(misses.sizes / FAR) * blame
    suspicion = np.where(~misses.excused & has_spikes, distance, SUSPECT * distance)
    kinds = np.where(suspicion > SUSPECT, Kind.SPIKE, Kind.SOUND)
    is_coarse = len(np.unique(readings[misses.judged & ~misses.far])) <= _MAX_LEVELS
    signatures = {Kind.FLIP: patterns.flips, Kind.DROPOUT: patterns.dropouts, Kind.STUCK: patterns.stuck_readings}
    for kind, signature in signatures.items():
        pattern = signature(readings, expected, misses)
        if may_judge and (rate := pattern.rate(misses)):
            # However unsure the model is, a reward of many values seldom mirrors or repeats by chance. It may be
            # zero, and a last step may pay for a success what it costs for a failure.
            shown = pattern.suspicion(misses, rate, np.where(ends | (is_coarse or kind is Kind.DROPOUT), blame, 1))
            suspicion = np.maximum(suspicion, shown * (0.9 + 0.1 * distance))
        elif kind is Kind.FLIP:  # a spike may land there by chance
            continue
        kinds[pattern.shown & (suspicion > SUSPECT)] = kind
    return kinds, suspicion


def _corrected(readings: np.ndarray, expected: np.ndarray, kinds: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """`usual` marks the sound rows that are near their mode."""
    choices = {Kind.SOUND: readings, Kind.NOISE: expected}
    if Kind.NOISE not in kinds:
        choices[Kind.FLIP] = -readings  # which keeps its detail
    return np.select([kinds == kind for kind in choices], [*choices.values()], _on_levels(expected, readings[usual]))


def _beyond(readings: np.ndarray, usual: np.ndarray) -> np.ndarray:
    low, high = np.quantile(readings[usual], [0.001, 0.999])
    return np.maximum(low - readings, readings - high)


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
    explained = _explained(readings - drift.offsets, errors, usual, misses.judged, spread)
    values = np.unique(readings[judged])
    is_binary = len(values) == 2 and 0 in values  # a false success looks like luck
    may_judge = explained >= LEAST_EXPLAINED and not is_binary

    miss_rate = misses.rate(misses.far, misses.judged)
    blame = misses.blame(miss_rate)
    kinds, suspicion = _name_faults(readings, expected, misses, blame, steps.ends, may_judge)
    if may_judge:
        kinds[dead], suspicion[dead] = np.where(readings[dead] == 0, Kind.DROPOUT, Kind.STUCK), 1
    kinds[np.isnan(readings)], suspicion[np.isnan(readings)] = Kind.MISSING, 1
    usual &= kinds == Kind.SOUND
    scatter = 1.48 * float(np.median(np.abs(errors[usual]))) if usual.any() else 0.0
    kept = (kinds == Kind.SOUND) & misses.far
    if explained < LEAST_EXPLAINED or not usual.any():
        return Faults(kinds, suspicion, readings.copy(), modes, judged, kept, explained, scatter, spread)

    if expectation.scatter_is_noise and may_judge and misses.are_even:
        kinds[usual] = Kind.NOISE
    corrected = np.where(steps.complete, _corrected(readings, expected, kinds, usual), readings)
    right_anyway = judged & (kinds != Kind.SOUND) & (corrected == readings)
    kinds[right_anyway], suspicion[right_anyway] = Kind.SOUND, SUSPECT * suspicion[right_anyway]

    # What is suspect but left alone ranks below what is corrected.
    oddness = np.where(kept & (blame > SUSPECT) & ~steps.ends, np.abs(errors), 0)
    oddness = np.where(~judged & (kinds == Kind.SOUND), _beyond(readings, usual).clip(0), oddness) / (
        ODD_SPREADS * spread
    )
    if is_binary and miss_rate:
        oddness[oddness > 0] += 1
    drifted = np.where(judged & np.isin(kinds, (Kind.SOUND, Kind.NOISE)), np.abs(drift.offsets) / drift.limit, 0)
    for kind, sizes in ((Kind.DRIFT, drifted), (Kind.ODD, oddness)):
        kinds[sizes > 1], scores = kind, soft_step(sizes)
        suspicion = np.maximum(suspicion, np.minimum(scores, (SUSPECT + scores) / 2))
    return Faults(kinds, suspicion, corrected, modes, judged, kept, explained, scatter, spread)
