"""Fits from several starts. The likelihood has many local optima, and no one start suits every noise."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from robust_rllib.rewards.correctors.mrc.density import ResidualDensity, Score, kernel_score, median_score
from robust_rllib.rewards.correctors.mrc.network import BATCH_ROWS
from robust_rllib.rewards.correctors.mrc.regressor import Regressor
from robust_rllib.rewards.screening import telling_columns

_STEPS_PER_ROUND, _LEARNED_ROUNDS = 20, 8
_BANDWIDTH = 0.05  # narrow enough to show a comb before f fits
_HELD_OUT = 8  # one row in this many judges the fits
_MARGIN = 2  # standard errors by which a later fit must win, so that luck does not displace a settled one
_REPEATED_SHARE = (0.02, 0.8)
_WIDE, _KEPT_COLUMNS = 100, 48

# The scores of the first rounds.
_TOWARDS_MODE = [kernel_score(width) for width in np.geomspace(0.5, 0.08, 10)]  # in reward spreads
_TOWARDS_MEDIAN = [median_score] * 8


class _Start(NamedTuple):
    rows: np.ndarray
    scores: Sequence[Score]
    columns: np.ndarray | None = None


def _repeats_one_reading(targets: np.ndarray) -> np.ndarray:
    """Marks what may be a dead sensor's one reading. A constant fits that exactly, which traps most starts."""
    values, counts = np.unique(targets, return_counts=True)
    return (targets == values[counts.argmax()]) & (
        _REPEATED_SHARE[0] < counts.max() / len(targets) < _REPEATED_SHARE[1]
    )


def _starts(inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray, repeated: np.ndarray) -> Iterator[_Start]:
    yield _Start(rows, [])  # for rewards narrower than the gap between teeth
    yield _Start(rows, _TOWARDS_MODE)  # for rewards that span many teeth
    yield _Start(rows, _TOWARDS_MEDIAN)  # for rewards with steps
    if repeated.any():
        yield _Start(rows[~repeated[rows]], _TOWARDS_MEDIAN)
    if inputs.shape[1] > _WIDE:  # on all of so many inputs, a network learns its rows by heart
        yield _Start(rows, _TOWARDS_MEDIAN, columns=telling_columns(inputs[rows], targets[rows], _KEPT_COLUMNS))


def search(
    incumbent: Regressor | None, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, device: str
) -> Regressor:
    """The fit whose residuals are most concentrated: a new one, or else the `incumbent`."""
    held_out, repeated = np.arange(len(targets)) % _HELD_OUT == 0, _repeats_one_reading(targets)

    def fit(start: _Start) -> Regressor:
        regressor = Regressor(inputs.shape[1], rng, device, start.columns)
        for score in [*start.scores, *[None] * _LEARNED_ROUNDS]:
            regressor.bandwidth = min(regressor.bandwidth, _BANDWIDTH)
            regressor.fit_round(inputs, targets, rng.choice(start.rows, (_STEPS_PER_ROUND, BATCH_ROWS)), score)
        return regressor

    def wins(rival: Regressor, best: Regressor) -> bool:
        predictions = np.array([each.predict(inputs[held_out]) for each in (best, rival)])
        residuals = targets[held_out] - predictions
        if np.ptp(np.percentile(predictions, [10, 90], 1), axis=0).min() < 2 * _BANDWIDTH:
            residuals = residuals[:, ~repeated[held_out]]  # a flat fit gets no credit for the repeated reading
        gains = np.subtract(*(ResidualDensity(each, _BANDWIDTH).losses(each) for each in residuals))
        return bool(gains.mean() > _MARGIN * gains.std() / np.sqrt(len(gains)))

    fits = [fit(start) for start in _starts(inputs, targets, np.flatnonzero(~held_out), repeated)]
    best = incumbent or fits.pop(0)
    for rival in fits:
        if wins(rival, best):
            best = rival
    return best
