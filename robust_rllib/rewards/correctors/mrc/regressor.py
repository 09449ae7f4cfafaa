"""The smooth function f(s, a, s') that MRC fits to the rewards' mode, and the search among its local optima."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.errors import require_finite
from robust_rllib.rewards.correctors.mrc.network import BATCH_ROWS, Training, TrendNet
from robust_rllib.rewards.correctors.mrc.residuals import (
    MAX_BANDWIDTH,
    ResidualDensity,
    Score,
    kernel_score,
    median_score,
)
from robust_rllib.rewards.correctors.mrc.units import UnitChange
from robust_rllib.rewards.stats import telling_columns

# The likelihood outweighs these priors when the peak is sharp; under wide noise they stop overfitting.
_NET = Training(lr=3e-3, ridge=100)
_TREND = Training(lr=3e-3, ridge=30, lasso=20)

_STEPS_PER_ROUND, _LEARNED_ROUNDS = 20, 8
_BANDWIDTH = 0.05  # narrow enough to show a comb before f fits
_HELD_OUT = 8  # one row in this many judges the fits
_MARGIN = 2  # standard errors by which a later fit must win, so that luck does not displace a settled one
_REPEATED_SHARE = (0.02, 0.8)
_WIDE, _KEPT_COLUMNS = 100, 48

# The scores of the first rounds.
_TOWARDS_MODE = [kernel_score(width) for width in np.geomspace(0.5, 0.08, 10)]  # in reward spreads
_TOWARDS_MEDIAN = [median_score] * 8


class Regressor:
    """Maximises the likelihood of its residuals under their own density."""

    def __init__(self, width: int, rng: np.random.Generator, columns: np.ndarray | None = None) -> None:
        """It reads only `columns` of its inputs, if they are given."""
        self._columns = slice(None) if columns is None else columns
        self._net = TrendNet((width if columns is None else len(columns), 64, 64, 1), _NET, _TREND, rng)
        self.bandwidth = MAX_BANDWIDTH

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self._net.predict(inputs[..., self._columns]).T[0]

    def loss(self, inputs: np.ndarray, targets: np.ndarray) -> float:
        residuals = targets - self.predict(inputs)
        require_finite("reward critic loss", residuals)
        return float(ResidualDensity(residuals, self.bandwidth).losses(residuals).mean())

    def fit_round(
        self, inputs: np.ndarray, targets: np.ndarray, batches: np.ndarray, score: Score | None = None
    ) -> None:
        """A step per row of `batches`, under the density of their residuals, or under a fixed `score`."""
        chosen, targets = inputs.take(batches.ravel(), 0)[:, self._columns], targets[batches.ravel()]
        if score is None:
            residuals = targets - self._net.predict(chosen, live=True)[:, 0]
            require_finite("reward critic loss", residuals)
            density = ResidualDensity(residuals, self.bandwidth)
            self.bandwidth, score = density.next_bandwidth, density.score()
        for batch, wanted in zip(np.split(chosen, len(batches)), np.split(targets, len(batches)), strict=True):
            self._net.step(batch, lambda outputs, wanted=wanted: -score(wanted[:, None] - outputs), len(inputs))

    def absorb(self, change: UnitChange) -> None:
        """Keeps f the same function of the raw transition. A jump could land it on another tooth."""
        stretch, shift = change.input_stretch[self._columns], change.input_shift[self._columns]
        self._net.absorb_input_change(replace(change, input_stretch=stretch, input_shift=shift))
        self._net.absorb_target_change(change)

    def get_state(self) -> dict[str, Any]:
        columns = None if isinstance(self._columns, slice) else self._columns.copy()
        return {"net": self._net.get_state(), "bandwidth": self.bandwidth, "columns": columns}

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int, rng: np.random.Generator) -> "Regressor":
        regressor = cls(width, rng, columns=state.get("columns"))
        regressor._net.set_state(state["net"])
        regressor.bandwidth = state["bandwidth"]
        return regressor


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


def search(incumbent: Regressor | None, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Regressor:
    """The fit whose residuals are most concentrated: a new one, or else the `incumbent`.

    The likelihood has many local optima, and no one start suits every noise.
    """
    held_out, repeated = np.arange(len(targets)) % _HELD_OUT == 0, _repeats_one_reading(targets)

    def fit(start: _Start) -> Regressor:
        regressor = Regressor(inputs.shape[1], rng, start.columns)
        for score in [*start.scores, *[None] * _LEARNED_ROUNDS]:
            regressor.bandwidth = min(regressor.bandwidth, _BANDWIDTH)
            regressor.fit_round(inputs, targets, rng.choice(start.rows, (_STEPS_PER_ROUND, BATCH_ROWS)), score)
        return regressor

    def wins(rival: Regressor, best: Regressor) -> bool:
        predictions = np.array([each.predict(inputs[held_out]) for each in (best, rival)])
        residuals = targets[held_out] - predictions
        if np.ptp(np.percentile(predictions, [10, 90], 1), axis=0).min() < 2 * _BANDWIDTH:
            residuals = residuals[:, ~repeated[held_out]]  # a flat fit gets no credit for the repeated reading
        if not residuals.size:  # every row that was held out has that reading
            return False
        gains = np.subtract(*(ResidualDensity(each, _BANDWIDTH).losses(each) for each in residuals))
        return bool(gains.mean() > _MARGIN * gains.std() / np.sqrt(len(gains)))

    fits = [fit(start) for start in _starts(inputs, targets, np.flatnonzero(~held_out), repeated)]
    best = incumbent or fits.pop(0)
    for rival in fits:
        if wins(rival, best):
            best = rival
    return best
