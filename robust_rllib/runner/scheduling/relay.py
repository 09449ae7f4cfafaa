"""Passing what trials report on to the terminal, to MLflow and to the store."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from robust_rllib.runner.scheduling.updates import TrialUpdate
from robust_rllib.runner.terminal.interruption import Interruption
from robust_rllib.runner.terminal.progress import RunProgress
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror

RETRIES = 2


@dataclass(frozen=True)
class Relay:
    store: Store
    mirror: BackgroundMirror
    progress: RunProgress
    warn: Callable[[str], None]
    interruption: Interruption

    def pass_on(self, trial: Trial, update: TrialUpdate) -> None:
        for warning in update.warnings:
            self.warn(warning)
        if update.stored:
            self.mirror.changed([trial.id])
        if update.failure and update.stops_the_run:
            self.interruption.request(update.failure)
        elif update.failure:
            self.progress.end(trial, f"FAILED: {update.failure}")
        else:
            self.progress.advance(trial, update.env_steps)
            if update.record:
                self.progress.end(trial, f"return {update.record.score:.2f}")

    def give_up(self, trial: Trial, cause: str) -> None:
        """Tune has used up its retries. An actor that died could not say why."""
        store, failure = self.store, Failure(message=cause)
        with contextlib.suppress(OSError):  # the store may be what failed
            failure = store.failure(trial.id) or failure
            store.fail(trial.id, failure)
        self.pass_on(
            trial, TrialUpdate(trial.id, stored=True, failure=f"{failure.message} (tried {RETRIES + 1} times)")
        )
