"""The true return of training episodes, estimated from a random sample of their true rewards.

Any guess at the rewards will do, if it was made without the sample: its mean error there takes out its bias.
This is the difference estimator of survey sampling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95
_UNSEEN_ERRORS = 2  # of the largest plausible size, added to the variance: a sample may miss a rare error altogether
_FEWEST_CHECKED_CHANGES = 5


class Tally(NamedTuple):
    """Sums over steps, so that tallies add."""

    steps: float
    guessed: float
    trusted: float
    error: float
    squared_error: float
    #: Trusted steps on which the guess departs from the observed reward.
    checked_changes: float


class Extremes(NamedTuple):
    """Of the guessed and trusted rewards, and of the observed ones."""

    low: float
    high: float
    observed_low: float
    observed_high: float


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def tallies(observed: np.ndarray, guessed: np.ndarray, trusted: np.ndarray, least_change: float) -> np.ndarray:
    """A `Tally` for each step, as rows."""
    known, errors = ~np.isnan(trusted), np.nan_to_num(trusted - guessed)
    changed = known & (np.abs(guessed - observed) > least_change)
    return np.stack([np.ones_like(guessed), guessed, known, errors, errors**2, changed], 1)


def extremes(observed: np.ndarray, guessed: np.ndarray, trusted: np.ndarray) -> Extremes:
    believed, everything = np.append(guessed, trusted), np.append(guessed, observed)
    return Extremes(*(float(pick(each)) for each in (believed, everything) for pick in (np.nanmin, np.nanmax)))


def mean_return(tally: Tally, episodes: float) -> float:
    return (tally.guessed + tally.steps * tally.error / tally.trusted) / episodes


def estimate_return(tally: Tally, episodes: int, seen: Sequence[Extremes]) -> Interval | None:
    """The mean over whole episodes, with its interval. None with fewer than two trusted rewards."""
    if tally.trusted < 2:
        return None
    ends = np.array(seen)
    # Until the sample has checked some of the corrector's changes, what it erased may have been true.
    span = np.ptp(ends[:, :2] if tally.checked_changes >= _FEWEST_CHECKED_CHANGES else ends)
    return estimate_mean(tally, episodes, span)


def estimate_mean(tally: Tally, divisor: float, span: float) -> Interval:
    """The sum over all steps, divided. `span` is the largest error that a guess could plausibly have."""
    count = tally.trusted
    squares = max(tally.squared_error - tally.error**2 / count, 0) + _UNSEEN_ERRORS * span**2
    standard_error = math.sqrt(squares / (count - 1) / count * (1 - count / tally.steps))
    reach = float(stdtrit(count - 1, (1 + LEVEL) / 2)) * standard_error * tally.steps / divisor
    value = mean_return(tally, divisor)
    return Interval(value, value - reach, value + reach)
