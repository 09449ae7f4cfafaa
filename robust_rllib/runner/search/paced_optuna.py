"""Optuna, asked for a point only when it has results to go by."""

import math
from typing import Any

import optuna
from ray.tune.search.optuna import OptunaSearch

MAX_RANDOM_CANDIDATES = 10  # Optuna's own default, before it starts to model the objective


def random_candidates(candidates: int) -> int:
    return min(MAX_RANDOM_CANDIDATES, math.ceil(candidates / 2))


class PacedOptuna(OptunaSearch):
    """TPE samples at random until enough candidates have ended, so asking for one per free core is a random search.

    Here the random ones run first. After them, no more run at once than have ended.
    """

    def __init__(self, candidates: int, earlier: list[dict[str, Any]], **keywords: Any) -> None:
        self._random, self._earlier = random_candidates(candidates), len(earlier)
        self._running: set[str] = set()
        self._asked = self._scored = 0
        # A new seed on resuming: the old one would propose the earlier random points again.
        # The constant liar keeps candidates that run together apart.
        sampler = optuna.samplers.TPESampler(seed=len(earlier), n_startup_trials=self._random, constant_liar=True)
        super().__init__(sampler=sampler, points_to_evaluate=earlier, **keywords)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        room = self._scored if self._scored >= self._random else self._random - self._scored
        if self._asked >= self._earlier and len(self._running) >= room:
            return None
        self._running.add(trial_id)
        self._asked += 1
        return super().suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        objective = (result or {}).get(self.metric, math.nan)
        if trial_id in self._running:
            self._running.remove(trial_id)
            self._scored += math.isfinite(objective)
        # Optuna refuses a NaN, and would take that candidate to be running for ever.
        failed = error or not math.isfinite(objective)
        super().on_trial_complete(trial_id, None if failed else result, failed)
