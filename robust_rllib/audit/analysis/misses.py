"""How far each reading is from its mode, and how surprising that is on such a transition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from robust_rllib.audit.analysis.expectation import Expectation
from robust_rllib.audit.analysis.folds import Folds, Predict
from robust_rllib.audit.analysis.steps import standardised
from robust_rllib.rewards.screening import telling_columns

FAR = 12  # typical errors, which makes 6.4 standard deviations of normal noise
LEAST_RATE = 0.005  # rarer misses may be jackpots
_FINEST = 0.002  # spreads: no error is typically smaller
_TRAINING_ROWS, _COLUMNS = 12_000, 32
FEWEST_MISSES = 5
_LEAST_SHARE = 0.35  # of the rate on all transitions
_MANY_LARGE, _FEWEST_RUNS, _GAMBLE_SHARE = 0.03, 40, 0.5
_FEWEST_TESTED = 400
_MOST_UNEVEN = 1.5


def _allowed(rate: float) -> float:
    """The proneness to misses that a fault at that rate accounts for, with room for its estimate's error."""
    return 1.5 * rate + 0.01


def _boosted(folds: Folds, modes: np.ndarray, targets: np.ndarray, usable: np.ndarray) -> np.ndarray:
    def fit(rows: np.ndarray, features: np.ndarray, seed: int) -> Predict:
        columns = np.arange(features.shape[1])
        if len(columns) > _COLUMNS:
            columns = telling_columns(standardised(features), targets[rows], _COLUMNS)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.2, max_iter=25, max_leaf_nodes=15, min_samples_leaf=25, max_bins=64, early_stopping=False
        )
        trees.fit(np.column_stack([features[:, columns], modes[rows]]), targets[rows])
        return lambda others, features: trees.predict(np.column_stack([features[:, columns], modes[others]]))

    return folds.predict(fit, usable, _TRAINING_ROWS)


def is_a_gamble(folds: Folds, modes: np.ndarray, large: np.ndarray, judged: np.ndarray) -> bool:
    """Whether these misses are many, and depend on the transition, as lost sales do on the price.

    Their rate may fall smoothly to a few percent, which would otherwise pass for a fault's.
    """
    if judged.sum() < _FEWEST_TESTED or large[judged].mean() < _MANY_LARGE:
        return False
    rows = np.flatnonzero(judged)
    surest = rows[np.argsort(_boosted(folds, modes, large.astype(float), judged)[rows])[: len(rows) // 4]]
    runs = np.sum(large & ~np.roll(large, 1) & judged)  # a few long ones may miss those rows by chance
    return bool(runs >= _FEWEST_RUNS and large[surest].mean() < _GAMBLE_SHARE * large[judged].mean())


def _rows_sharing(errors: np.ndarray) -> np.ndarray:
    """For each row, the length of the stretch in which no error differs from the last by over a third."""
    alike = np.abs(np.diff(errors)) < np.maximum(np.abs(errors[1:]), np.abs(errors[:-1])) / 3
    stretches = np.cumsum(np.append(False, ~alike))
    return np.bincount(stretches)[stretches]


@dataclass(frozen=True)
class Misses:
    #: The size of the error that is usual on each transition.
    typical: np.ndarray
    #: Each reading's error, in those. It is 0 for a row that is not judged.
    sizes: np.ndarray
    #: How often readings are far off on such a transition.
    proneness: np.ndarray
    #: Whether a miss may be no spike: three rows in a row share it, as in a real surge, or trees dispute it.
    excused: np.ndarray
    #: The far misses that are not excused, and that no neighbouring row shares.
    isolated: np.ndarray
    #: What trees expect each reading to be.
    second_opinion: np.ndarray
    judged: np.ndarray

    @classmethod
    def of(cls, folds: Folds, expectation: Expectation, errors: np.ndarray, judged: np.ndarray) -> "Misses":
        modes, finest = expectation.modes, max(_FINEST * expectation.spread, expectation.grain / FAR)
        logs = np.log(np.abs(errors) + finest)
        # A first look finds the faults, so that the second does not count them into what is typical.
        rough = np.exp(_boosted(folds, modes, logs, judged))
        far = judged & (np.abs(errors) > FAR * rough)
        proneness = _boosted(folds, modes, far.astype(float), judged).clip(0)
        if (ends := judged & folds.steps.ends).any():  # they may be too few for the trees, and often pay differently
            proneness[ends] = np.maximum(proneness[ends], far[ends].mean())
        usual = judged & ~(far & (proneness < 2 * _allowed(far[judged].mean())))
        typical = np.maximum(np.exp(_boosted(folds, modes, logs, usual)), finest)
        readings = modes + errors
        second_opinion = _boosted(folds, np.zeros(len(modes)), readings, judged & ~far)
        disputed = np.abs(readings - second_opinion) < np.abs(errors) / 2
        sizes, sharing = np.where(judged, np.abs(errors) / typical, 0), _rows_sharing(errors)
        isolated = (sizes > FAR) & ~disputed & (sharing == 1)
        return cls(typical, sizes, proneness, disputed | (sharing >= 3), isolated, second_opinion, judged)

    @property
    def far(self) -> np.ndarray:
        return self.sizes > FAR

    @cached_property
    def far_rate(self) -> float:
        return self.rate(self.far, self.judged)

    @property
    def are_even(self) -> bool:
        """Whether errors are much the same size on all transitions."""
        rows = np.flatnonzero(self.judged & ~self.far)
        fifths = np.array_split((self.sizes * self.typical)[rows[np.argsort(self.typical[rows])]], 5)
        return bool(np.median(fifths[-1]) < _MOST_UNEVEN * np.median(fifths[0]))

    def rate(self, events: np.ndarray, among: np.ndarray, fewest: int = FEWEST_MISSES) -> float:
        """The share of `events` on the most predictable of those rows; or 0, if that is no evidence of a fault.

        A fault strikes any transition, whereas a true reward that the model misses belongs to some.
        """
        rows = np.flatnonzero(among & self.judged)
        ranked = events[rows[np.lexsort([self.typical[rows], self.proneness[rows]])]]
        half, tenth = ranked[: len(rows) // 2], ranked[: len(rows) // 10]
        if half.sum() < fewest:
            return 0.0
        foreseen = half.mean() * len(tenth)
        witnesses = tenth if tenth.sum() < foreseen / 2 - np.sqrt(foreseen) else half
        rate = float(witnesses.mean())
        return (
            rate if rate >= max(LEAST_RATE, _LEAST_SHARE * ranked.mean()) and witnesses.sum() >= FEWEST_MISSES else 0.0
        )

    def blame(self, rate: float) -> np.ndarray:
        """The share of such a transition's misses that a fault at that rate accounts for."""
        allowed = _allowed(rate)
        return allowed / np.maximum(self.proneness, allowed)
