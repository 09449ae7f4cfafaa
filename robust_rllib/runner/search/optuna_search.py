"""One cell's search by Optuna, with optional ASHA, resumable from the store."""

import math
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from robust_rllib.runner.scheduling.driver import Driver
from robust_rllib.runner.scheduling.listeners import Listener
from robust_rllib.runner.scheduling.relay import Relay
from robust_rllib.runner.search.candidate_actor import CandidateActor
from robust_rllib.runner.search.paced_optuna import PacedOptuna
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.search import OBJECTIVES, Range, Search
from robust_rllib.spec.trial import Trial
from robust_rllib.store.plan import search_id
from robust_rllib.store.records import Candidate, Failure


def _domain(values: Range) -> Any:
    if values.grid:
        return tune.choice(list(values.grid))
    if values.integer:
        return tune.randint(values.integer[0], values.integer[1] + 1)
    return (tune.uniform if values.uniform else tune.loguniform)(*values.ends)


class _SearchListener(Listener):
    """Keeps the store's list of candidates in step with Tune's."""

    def __init__(self, relay: Relay, experiment: Experiment, cell: Cell, search: Search) -> None:
        super().__init__(relay)
        self._experiment, self._cell, self._search = experiment, cell, search
        self._store, self._id = relay.store, search_id(experiment, cell)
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
        self.relay.mirror.follow(self._store.enrol(self._experiment.name, self.trials_of(trial)))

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
        unfinished = [each for each in unfinished if each.id not in self.relay.redo.replaces]  # those go on later
        for each in unfinished:
            self._store.fail(each.id, Failure(message=message, stopped_early=True))
            self._store.checkpoints(each.id).delete()
            self.relay.progress.end(each, message)
        self.relay.mirror.changed(each.id for each in unfinished)


def run_optuna(driver: Driver, experiment: Experiment, cell: Cell) -> None:
    search = experiment.document.search
    assert search and search.candidates
    listener = _SearchListener(driver.relay, experiment, cell, search)
    history = list(listener.candidates)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    scheduler = search.early_stopping and ASHAScheduler(
        time_attr="rung",
        max_t=cell.setting.env_steps,
        grace_period=search.early_stopping.grace_steps,
        reduction_factor=search.early_stopping.factor,
    )
    driver.fit(
        CandidateActor,
        {path: _domain(values) for path, values in search.space.items()},
        listener,
        {"cell": cell, "search": search, "seeds": experiment.seeds, "history": history},
        metric="objective",
        mode="max",
        num_samples=search.candidates,
        search_alg=PacedOptuna(search.candidates, [earlier.values for earlier in history]),
        scheduler=scheduler,
    )
