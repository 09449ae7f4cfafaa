"""The smooth function f(s, a, s') that MRC fits to the rewards' mode."""

from dataclasses import replace
from typing import Any

import numpy as np

from robust_rllib.errors import require_finite
from robust_rllib.rewards.correctors.mrc.density import MAX_BANDWIDTH, ResidualDensity, Score
from robust_rllib.rewards.correctors.mrc.network import Training, TrendNet
from robust_rllib.rewards.correctors.mrc.units import UnitChange

# The likelihood outweighs these priors when the peak is sharp; under wide noise they stop overfitting.
_NET = Training(lr=3e-3, ridge=100)
_TREND = Training(lr=3e-3, ridge=30, lasso=20)


class Regressor:
    """Maximises the likelihood of its residuals under their own density."""

    def __init__(self, width: int, rng: np.random.Generator, device: str, columns: np.ndarray | None = None) -> None:
        """It reads only `columns` of its inputs, if they are given."""
        self._columns = slice(None) if columns is None else columns
        self._net = TrendNet((width if columns is None else len(columns), 64, 64, 1), _NET, _TREND, rng, device)
        self.bandwidth = MAX_BANDWIDTH

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self._net.predict(inputs[:, self._columns])[:, 0]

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
    def from_state(cls, state: dict[str, Any], width: int, rng: np.random.Generator, device: str) -> "Regressor":
        regressor = cls(width, rng, device, columns=state.get("columns"))
        regressor._net.set_state(state["net"])
        regressor.bandwidth = state["bandwidth"]
        return regressor
