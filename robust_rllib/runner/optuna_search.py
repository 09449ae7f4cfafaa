"""One cell's search by Optuna, with optional ASHA, resumable from the store."""

import math
import warnings
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from robust_rllib.runner.actors import ActorSettings, TrainingActor
from robust_rllib.runner.scheduler import Scheduler, TrialCallback
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.search import OBJECTIVES, Range, Search
from robust_rllib.spec.trial import Trial, fingerprint
from robust_rllib.spec.tuning import search_of
from robust_rllib.store.plan import search_id
from robust_rllib.store.ranking import basis_of
from robust_rllib.store.records import Candidate, Failure

MAX_RANDOM_CANDIDATES = 10  # Optuna's own default, before it starts to model the objective


class PacedOptuna(OptunaSearch):
    """TPE samples at random until enough candidates have ended, so asking for one per free core is a random search.

    Here the random ones run first. After them, no more run at once than have ended.
    """

    def __init__(self, candidates: int, earlier: list[dict[str, Any]], **keywords: Any) -> None:
        self._random, self._earlier = min(MAX_RANDOM_CANDIDATES, math.ceil(candidates / 2)), len(earlier)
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


def _domain(values: Range) -> Any:
    if values.grid:
        return tune.choice(list(values.grid))
    if values.integer:
        return tune.randint(values.integer[0], values.integer[1] + 1)
    return (tune.uniform if values.uniform else tune.loguniform)(*values.ends)


class _SearchCallback(TrialCallback):
    """Keeps the store's list of candidates in step with Tune's."""

    def __init__(self, scheduler: Scheduler, experiment: Experiment, cell: Cell, search: Search) -> None:
        super().__init__(scheduler)
        self._experiment, self._cell, self._search = experiment, cell, search
        self._store, self._id = scheduler.store, search_id(experiment, cell)
        self.candidates = self._store.candidates(self._id)

    def _values(self, tune_trial: Any) -> dict[str, Any]:
        return {path: tune_trial.config[path] for path in self._search.space}

    def trials_of(self, tune_trial: Any) -> list[Trial]:
        return self._cell.with_values(self._values(tune_trial)).trials(self._experiment.seeds)

    def _revise(self, index: int, **changes: Any) -> None:
        self.candidates[index] = self.candidates[index].model_copy(update=changes)
        self._store.write_candidates(self._id, self.candidates)

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self.candidates += [Candidate(values=self._values(new)) for new in trials[len(self.candidates) :]]
        self._store.write_candidates(self._id, self.candidates)
        self.scheduler.mirror.follow(self._store.enrol(self._experiment.name, self.trials_of(trial)))

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        super().on_trial_result(iteration, trials, trial, result)
        index = trials.index(trial)
        rungs = self.candidates[index].rungs
        if math.isfinite(result["objective"]) and result["rung"] not in rungs:
            mean = OBJECTIVES[self._search.objective] * result["objective"]
            self._revise(index, rungs=rungs | {result["rung"]: mean})

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        unfinished = self.unfinished(trial)
        update = trial.last_result["update"]
        if not unfinished or (update and update.failure) or self.stopping:
            return
        self._revise(trials.index(trial), stopped_early=True)
        message = f"stopped early by the search, at {trial.last_result['rung']:,} steps"
        unfinished = [each for each in unfinished if each.id not in self.scheduler.redo.replaces]  # those go on later
        for each in unfinished:
            self._store.fail(each.id, Failure(message=message, stopped_early=True))
            self._store.checkpoints(each.id).delete()
            self.scheduler.progress.end(each, message)
        self.scheduler.mirror.changed(each.id for each in unfinished)


def run_optuna(scheduler: Scheduler, experiment: Experiment, cell: Cell) -> None:
    search = search_of(experiment.document, cell)
    assert search.candidates
    callback = _SearchCallback(scheduler, experiment, cell, search)
    history = list(callback.candidates)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Optuna could not store a choice that is a list, such as a schedule. Here the store keeps the candidates.
    warnings.filterwarnings("ignore", "Choices for a categorical distribution")
    asha = search.early_stopping and ASHAScheduler(
        time_attr="rung",
        max_t=cell.setting.env_steps,
        grace_period=search.early_stopping.grace_steps,
        reduction_factor=search.early_stopping.factor,
    )
    scheduler.fit(
        CandidateActor,
        {path: _domain(values) for path, values in search.space.items()},
        callback,
        {"cell": cell, "search": search, "seeds": experiment.seeds, "history": history},
        metric="objective",
        mode="max",
        num_samples=search.candidates,
        search_alg=PacedOptuna(search.candidates, [earlier.values for earlier in history]),
        scheduler=asha,
    )
