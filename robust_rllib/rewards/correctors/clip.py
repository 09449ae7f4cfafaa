"""Clipping to quantiles, the usual first defence against spikes."""

from typing import Any

import numpy as np

from robust_rllib.environments.scales import Reservoir
from robust_rllib.rewards.arguments import validated
from robust_rllib.rewards.interfaces import Corrector
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import ClipSettings


class Clip(Corrector):
    """The quantiles are of a uniform sample of all the rewards so far."""

    def __init__(self, quantiles: tuple[float, float] = (0.01, 0.99)) -> None:
        self._quantiles = validated("Clip", ClipSettings, quantiles=quantiles)["quantiles"]
        self._sample = Reservoir()
        self._limits = -np.inf, np.inf

    def update(self, fresh: Transitions) -> dict[str, float]:
        self._sample.add(self._checked(fresh, None).rewards.astype(float))
        low, high = self._limits = tuple(np.quantile(self._sample.rows, self._quantiles).tolist())
        return {"range_low": low, "range_high": high}

    def correct(self, batch: Transitions) -> np.ndarray:
        return np.clip(self._checked(batch, None).rewards, *self._limits)

    def get_state(self) -> dict[str, Any]:
        return {"sample": (self._sample.rows.copy(), self._sample.seen), "limits": self._limits}

    def set_state(self, state: dict[str, Any]) -> None:
        self._sample, self._limits = Reservoir(state["sample"][0].copy(), state["sample"][1]), state["limits"]
