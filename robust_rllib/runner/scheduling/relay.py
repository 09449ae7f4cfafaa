"""Passing what trials report on to the terminal, to MLflow and to the store."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from robust_rllib.runner.scheduling.updates import TrialUpdate
from robust_rllib.runner.terminal.interruption import Interruption
from robust_rllib.runner.terminal.progress import RunProgress
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure, Record
from robust_rllib.store.redo import Redo
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror

RETRIES = 2


def _outcome(record: Record, trial: Trial) -> str:
    remarks = record.marks(outdated=bool(record.why_outdated(trial.setting.to_dict(), {})))
    remarks += [f"continued from {record.continued_from:,} steps"] if record.continued_from else []
    return ", ".join([f"return {record.score:.2f}", *remarks])


@dataclass(frozen=True)
class Relay:
    redo: Redo
    mirror: BackgroundMirror
    progress: RunProgress
    warn: Callable[[str], None]
    interruption: Interruption

    @property
    def store(self) -> Store:
        return self.redo.store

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
