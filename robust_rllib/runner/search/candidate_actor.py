"""What Tune runs for an Optuna search: one candidate, on all its seeds."""

import math
from typing import Any

from robust_rllib.runner.scheduling.actors import ActorSettings, TrainingActor
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.search import OBJECTIVES, Search
from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.basis import basis_of
from robust_rllib.store.records import Candidate


class CandidateActor(TrainingActor):
    """Brings each seed to the next rung in turn, then reports their mean there.

    Rungs that an earlier run judged are reported again without training, which rebuilds the state
    of Optuna and ASHA.
    """

    def setup(self, config: dict[str, Any], settings: ActorSettings, **given: Any) -> None:
        super().setup(config, settings, **given)
        self._cell: Cell = given["cell"]
        self._search: Search = given["search"]
        self._seeds: tuple[int, ...] = given["seeds"]
        self._history = {fingerprint(candidate.values): candidate for candidate in given["history"]}
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        values = {path: new_config[path] for path in self._search.space}
        self._candidate = self._cell.with_values(values)
        self._earlier = self._history.get(fingerprint(values), Candidate(values=values))
        self._judged = {"rung": 0, "objective": math.nan}
        self._scores: list[float | None] = []
        return super().reset_config(new_config)

    def step(self) -> dict[str, Any]:
        search, budget = self._search, self._candidate.setting.env_steps
        rungs = [*(search.early_stopping.rungs(budget) if search.early_stopping else []), budget]
        rung = next(rung for rung in rungs if rung > self._judged["rung"])
        update, mean = None, self._earlier.rungs.get(rung) if rung < budget else None
        if mean is None:
            if self._earlier.stopped_early:
                return self._judged | {"update": None, "done": True}
            update, scores = self._advance(self._candidate.trials(self._seeds)[len(self._scores)], rung)
            if update.failure:
                return {"rung": self._judged["rung"], "objective": math.nan, "update": update, "done": True}
            if scores:
                self._scores.append(basis_of([scores]).value_of(scores, search.objective))
            if len(self._scores) < len(self._seeds):
                return self._judged | {"update": update}
            mean = sum(math.nan if score is None else score for score in self._scores) / len(self._scores)
            self._scores = []
        self._judged = {"rung": rung, "objective": OBJECTIVES[search.objective] * mean}
        return self._judged | {"update": update, "done": rung == budget}
