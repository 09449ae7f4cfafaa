"""Feeding trials to Tune, and passing what they report on to the terminal, to MLflow and to the store.

Tune only schedules the missing trials, a bounded number at a time. Checkpoints are in the store, because Tune's own
restore cannot add seeds, and restarts trials from stale snapshots.
"""

import contextlib
import logging
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from ray import tune

from robust_rllib.connectors.ray_private import forget_failures, keep_from_actors, last_error
from robust_rllib.reporting.checks import final_words, waiting_words
from robust_rllib.runner.actors import ActorSettings, GridActor, TrialUpdate, explain
from robust_rllib.runner.progress import Interruption, RunProgress
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure, Record
from robust_rllib.store.redo import Redo
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror

TRIALS_PER_TUNER = 2000  # Tune keeps about 120 kB of memory for every trial that it has seen
RETRIES = 2


def _outcome(record: Record, trial: Trial) -> str:
    remarks = record.marks(outdated=bool(record.why_outdated(trial.setting.to_dict(), {})))
    remarks += [f"continued from {record.continued_from:,} steps"] if record.continued_from else []
    checked = [final_words([record])] if record.final_true_return is not None else []
    return ", ".join(
        [*checked, f"return {record.score:.2f}{' by the readings' * trial.setting.asks_a_person}", *remarks]
    )


@dataclass(frozen=True)
class Scheduler:
    """The driver's side of training. The actors' side is `TrainingActor`."""

    settings: ActorSettings
    mirror: BackgroundMirror
    progress: RunProgress
    warn: Callable[[str], None]
    interruption: Interruption
    #: The trials that have given up their core to wait for a person, by id.
    _waiting: dict[str, Trial] = field(default_factory=dict)

    @property
    def redo(self) -> Redo:
        return self.settings.redo

    @property
    def store(self) -> Store:
        return self.redo.store

    def run_trials(self, trials: list[Trial], waiting: Collection[str] = ()) -> None:
        """Those whose ids are in `waiting`, or that come to wait, are taken up if their answers arrive meanwhile."""
        self._waiting.update({trial.id: trial for trial in trials if trial.id in waiting})
        trials = [trial for trial in trials if trial.id not in waiting]
        while not self.interruption.requested and (trials := self._answered() + trials):
            batch, later = trials[:TRIALS_PER_TUNER], trials[TRIALS_PER_TUNER:]
            callback = GridCallback(self, batch, more_wait=bool(later))
            self.fit(GridActor, {"index": tune.grid_search(list(range(len(batch))))}, callback, {"trials": batch})
            trials = callback.handed_over() + later

    def _answered(self) -> list[Trial]:
        """Takes them out of those that wait."""
        ready = [key for key in self._waiting if not self.store.still_waiting(key, self.redo.place(key))]
        trials = [self._waiting.pop(key) for key in ready]
        for trial in trials:
            self.progress.take_up(trial)
        return trials

    def fit(
        self, actor: type, space: dict[str, Any], callback: "TrialCallback", given: dict[str, Any], **tuning: Any
    ) -> None:
        """One Tuner. Each actor's `setup` gets the keywords in `given`, and `tuning` goes to the `TuneConfig`."""
        settings, resources = self.settings, self.settings.resources
        keep_from_actors("AWS_")
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        folder = tempfile.TemporaryDirectory(prefix="robust-rllib-", ignore_cleanup_errors=True)
        with folder as scratch, self.store.files.marker() as permit:
            callback.permit = permit
            trainable = tune.with_parameters(actor, settings=settings, permit=permit, **given)
            tune.Tuner(
                tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": settings.gpus}),
                param_space=space,
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    max_concurrent_trials=resources.max_concurrent_trials,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    **tuning,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    stop=callback,
                    callbacks=[callback],
                    failure_config=tune.FailureConfig(max_failures=RETRIES),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()

    def pass_on(self, trial: Trial, update: TrialUpdate) -> None:
        for warning in update.warnings:
            self.warn(warning)
        for caught in update.python_warnings:
            caught.repeat_here()
        if update.stored:
            self.mirror.changed([trial.id])
        if update.failure and update.stops_the_run:
            self.interruption.request(update.failure)
        elif update.failure:
            self.progress.end(trial, f"FAILED: {update.failure}")
        elif update.waiting:
            self._waiting[trial.id] = trial
            self.progress.end(trial, waiting_words(update.waiting))
        elif not update.paused:
            self.progress.advance(trial, update.env_steps)
            if update.record:
                self.progress.end(trial, _outcome(update.record, trial))

    def give_up(self, trial: Trial, cause: str) -> None:
        """Tune has used up its retries. An actor that died could not say why."""
        store, failure = self.redo.place(trial.id), Failure(message=cause)
        with contextlib.suppress(OSError):  # the store may be what failed
            failure = store.failure(trial.id) or failure
            store.fail(trial.id, failure)
        self.pass_on(
            trial, TrialUpdate(trial.id, stored=True, failure=f"{failure.message} (tried {RETRIES + 1} times)")
        )


def _cause(tune_trial: Any) -> str:
    error = last_error(tune_trial)
    if error is None:
        return "it crashed."
    return explain(getattr(error, "cause", None) or error).partition("\n")[0]


class TrialCallback(tune.Callback, tune.Stopper):
    """Tells the scheduler about the trials behind each of Tune's, and Tune when to stop.

    Tune kills an actor ten seconds after stopping it, which may be in mid-iteration. So actors train only while
    the file `permit` exists, and Tune hears of a stop once each has saved its trial and paused.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.permit = ""  # `Scheduler.fit` makes it
        self.stopping = False
        self._tunes_trials: list[Any] = []
        self._paused: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles it into a snapshot that is never read

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def wants_to_stop(self) -> bool:
        return self.scheduler.interruption.requested

    def stop_all(self) -> bool:
        if not self.stopping and self.wants_to_stop():
            self.stopping = True
            self.scheduler.store.files.delete(self.permit)
        running = (trial.trial_id for trial in self._tunes_trials if trial.status == trial.RUNNING)
        return self.stopping and self._paused.issuperset(running)

    def on_step_begin(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self._tunes_trials = trials

    def trials_of(self, tune_trial: Any) -> list[Trial]:
        raise NotImplementedError

    def unfinished(self, tune_trial: Any) -> list[Trial]:
        return [trial for trial in self.trials_of(tune_trial) if not self.scheduler.redo.result(trial.id)]

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if update := result["update"]:
            if update.paused and self.stopping:
                self._paused.add(trial.trial_id)
            elif update.paused:  # someone has tidied the folder
                self.scheduler.store.files.write(self.permit, b"")
            if update.stored and not update.failure:
                forget_failures(trial)  # a long trial may outlive many nodes, as long as it gets further
            self.scheduler.pass_on(next(own for own in self.trials_of(trial) if own.id == update.trial_id), update)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        for own in self.unfinished(trial)[:1]:
            self.scheduler.warn(f"{own.title} goes back to its last checkpoint: {_cause(trial)}")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        unfinished = self.unfinished(trial)
        failed = [own for own in unfinished if self.scheduler.redo.place(own.id).failure(own.id)]
        for own in failed or unfinished[:1]:
            self.scheduler.give_up(own, _cause(trial))


class GridCallback(TrialCallback):
    """Rather than leave cores idle until a batch's last trials end, it hands those over to the next batch."""

    def __init__(self, scheduler: Scheduler, batch: list[Trial], more_wait: bool) -> None:
        super().__init__(scheduler)
        self._batch, self._more_wait = batch, more_wait
        self._unstarted, self._unended = set(range(len(batch))), set(range(len(batch)))

    @property
    def _hands_over(self) -> bool:
        # Half must have ended, or a cluster with a core for each trial of a batch would do nothing but hand over.
        return self._more_wait and not self._unstarted and len(self._unended) <= len(self._batch) / 2

    def trials_of(self, tune_trial: Any) -> list[Trial]:
        return [self._batch[tune_trial.config["index"]]]

    def wants_to_stop(self) -> bool:
        return self._hands_over or super().wants_to_stop()

    def handed_over(self) -> list[Trial]:
        return [self._batch[index] for index in sorted(self._unended)] if self._hands_over else []

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._unstarted.discard(trial.config["index"])

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._unended.discard(trial.config["index"])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        super().on_trial_error(iteration, trials, trial)
        self.on_trial_complete(iteration, trials, trial)
