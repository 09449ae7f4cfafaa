"""Judging each row by a model that did not train on it."""

from collections.abc import Callable, Sequence

import numpy as np

from robust_rllib.audit.analysis.steps import Steps
from robust_rllib.errors import InputError
from robust_rllib.spec.seeding import draw_seed, stream

MAX_TRAINING_ROWS = 32_000
_FEW_ROWS, _FEWEST_TRAINING_ROWS = 8000, 20
_BLOCKS, _MAX_BLOCK_ROWS = 48, 500
_MAX_FEATURES = 24_000_000  # in one training set

Predict = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
#: Takes some rows, their features and a seed. What it returns is given other rows and their features.
Fit = Callable[[np.ndarray, np.ndarray, int], Predict]


class Folds:
    """Of whole blocks of rows. A row's neighbours share its faults, and would give them away."""

    def __init__(self, steps: Steps, seed: int) -> None:
        self.steps, self.seed = steps, seed
        self.count = 4 if len(steps) < _FEW_ROWS else 2
        self._blocks = np.arange(len(steps)) // min(max(len(steps) // _BLOCKS, 1), _MAX_BLOCK_ROWS)
        rng = stream(seed, "folds")
        # Each stretch of the log has a block in every fold, in an order that no daily cycle can match.
        rounds = np.tile(np.arange(self.count), (self._blocks[-1] // self.count + 1, 1))
        self._fold = rng.permuted(rounds, axis=1).ravel()[self._blocks]
        self._priority = rng.permutation(rounds.size)[self._blocks]

    def sample(self, usable: np.ndarray, limit: int) -> np.ndarray:
        """At most `limit` of the `usable` rows, in whole blocks and in order."""
        rows = np.flatnonzero(usable)
        kept = np.argsort(self._priority[rows], kind="stable")[: min(limit, _MAX_FEATURES // self.steps.width)]
        return rows[np.sort(kept)]

    def predict(self, fit: Fit, usable: np.ndarray) -> list[np.ndarray]:
        """Columns with a value for every row, from fits to some of the `usable` ones."""
        columns: list[np.ndarray] = []
        rng = stream(self.seed, "fits")
        for fold in range(self.count):
            training = self.sample((self._fold != fold) & usable, MAX_TRAINING_ROWS)
            if len(training) < _FEWEST_TRAINING_ROWS:
                raise InputError(
                    "the rows that have a reward and every input lie in a short stretch of the log. Audit that alone."
                )
            predict = fit(training, self.steps.features(training), draw_seed(rng))
            for rows, features in self.steps.pieces(np.flatnonzero(self._fold == fold)):
                predicted = predict(rows, features)
                columns = columns or [np.zeros(len(self.steps), each.dtype) for each in predicted]
                for column, values in zip(columns, predicted, strict=True):
                    column[rows] = values
        return columns
