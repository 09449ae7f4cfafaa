"""Names and scores the faults that show in single rows."""

from enum import IntEnum

import numpy as np

from robust_rllib.audit.analysis import patterns
from robust_rllib.audit.analysis.folds import Folds
from robust_rllib.audit.analysis.misses import FAR, FEWEST_MISSES, Misses, is_a_gamble

SUSPECT = 0.5
ODD_SPREADS = 4
MAX_LEVELS = 50  # a reward with no more values is coarse
_FEWEST_SPIKES = 12  # a model needs about as many to learn a rare true reward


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


def soft_step(sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1, and a half at a size of 1."""
    return 1 - 1 / (1 + np.square(sizes))


def wildness(values: np.ndarray, usual: np.ndarray, spread: float) -> np.ndarray:
    """How far each lies beyond nearly all the `usual` ones. Above 1 it is wild."""
    low, high = np.quantile(usual, [0.002, 0.998])
    return np.maximum(low - values, values - high).clip(0) / (ODD_SPREADS * spread)


def name_faults(
    folds: Folds, readings: np.ndarray, expected: np.ndarray, misses: Misses, spread: float, may_judge: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's kind and suspicion. Without evidence of a fault, the rows are ranked all the same, below SUSPECT."""
    judged, ends, wild = misses.judged, folds.steps.ends, wildness(readings, expected[misses.judged], spread) > 1
    signatures = {Kind.FLIP: patterns.flips, Kind.DROPOUT: patterns.dropouts, Kind.STUCK: patterns.stuck_readings}
    found = {kind: signature(readings, expected, misses) for kind, signature in signatures.items()}
    rates = {kind: pattern.rate(misses) * may_judge for kind, pattern in found.items()}
    if rates[Kind.DROPOUT] and is_a_gamble(folds, expected, readings == 0, judged & (np.abs(expected) > spread / 2)):
        rates[Kind.DROPOUT] = 0
    patterned = np.any([pattern.shown & bool(rates[kind]) for kind, pattern in found.items()], 0)
    fewest = FEWEST_MISSES if patterned.any() else _FEWEST_SPIKES
    has_spikes = may_judge and misses.rate(misses.isolated & ~patterned, judged, fewest) > 0
    large = (np.abs(readings - expected) > spread) & ~patterned
    has_spikes = has_spikes and not is_a_gamble(folds, expected, large, judged)

    blame = misses.blame(misses.far_rate)
    if misses.rate(misses.isolated & wild, misses.judged):  # an unsure model does not account for those
        blame[wild & ~ends] = 1
    distance = soft_step(misses.sizes / FAR) * blame
    suspicion = np.where(~misses.excused & has_spikes, distance, SUSPECT * distance)
    kinds = np.where(suspicion > SUSPECT, Kind.SPIKE, Kind.SOUND)
    is_coarse = len(np.unique(readings[misses.judged & ~misses.far])) <= MAX_LEVELS
    for kind, pattern in found.items():
        if rate := rates[kind]:
            # However unsure the model is, a reward of many values seldom mirrors or repeats by chance. It may be
            # zero, and a last step may pay for a success what it costs for a failure.
            may_be_true = ends | (is_coarse or kind is Kind.DROPOUT)
            shown = pattern.suspicion(misses, rate, np.where(may_be_true, misses.blame(max(misses.far_rate, rate)), 1))
            suspicion = np.maximum(suspicion, shown * (0.9 + 0.1 * distance))
        if rate or kind is not Kind.FLIP:  # a spike may look like a flip by chance
            kinds[pattern.shown & (suspicion > SUSPECT)] = kind
    return kinds, suspicion
