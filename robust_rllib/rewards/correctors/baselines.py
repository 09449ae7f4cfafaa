"""Simple correctors, against which the others are measured."""

import copy
import dataclasses
from typing import Any

import numpy as np

from robust_rllib.environments.scales import Reservoir
from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.checks.sample import TrustedSample
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.rewards.trees import Trees, extra_trees
from robust_rllib.spec.correctors import ClipSettings
from robust_rllib.spec.seeding import draw_seed, stream


class Clip(Corrector):
    """The usual first defence against spikes. The quantiles are of a uniform sample of all the rewards so far."""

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


class AnswersOnly(Corrector):
    """Leaves the readings as they are, for the answers to a budget of checks to correct."""

    heeds_answers = True

    def update(self, fresh: Transitions) -> dict[str, float]:
        self._checked(fresh, None)
        return {}

    def correct(self, batch: Transitions) -> np.ndarray:
        return self._checked(batch, None).rewards


class TrustedOnly(Corrector):
    """What the trusted rewards are worth alone: the mean of extra trees on them, or 0 until there are enough to fit."""

    def __init__(self, *, seed: int | None = 0) -> None:
        self._seed, self._sample, self._forest = seed, TrustedSample(), Trees.zero()

    def update(self, fresh: Transitions) -> dict[str, float]:
        sample = self._sample
        sample.add(self._checked(fresh), np.zeros(len(fresh)))
        if sample.take_if_grown():
            seed = draw_seed(stream(self._seed, "trusted only", sample.seen))
            self._forest, _ = extra_trees(sample.rows.features, sample.true, seed)
        return {}

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch)
        means = self._forest.mean(batch.features_with_change())
        return np.where(np.isnan(batch.known()), means, batch.known())

    def get_state(self) -> dict[str, Any]:
        return {"sample": self._sample.get_state(), "forest": dataclasses.asdict(self._forest)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._sample.set_state(state["sample"])
        self._forest = Trees(**copy.deepcopy(state["forest"]))
