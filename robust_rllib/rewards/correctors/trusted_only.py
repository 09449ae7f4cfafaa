"""What trusted rewards are worth without the noisy ones: a baseline for `auto`."""

import copy
import dataclasses
from typing import Any

import numpy as np

from robust_rllib.rewards.checks.sample import TrustedSample
from robust_rllib.rewards.interfaces import Corrector
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.rewards.trees import Trees, extra_trees
from robust_rllib.spec.seeding import draw_seed, stream


class TrustedOnly(Corrector):
    """The mean of extra trees on the trusted rewards. It gives 0 until there are enough to fit."""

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
