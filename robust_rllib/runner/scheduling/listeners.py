"""Tune's callbacks, which tell the relay about this package's trials."""

import contextlib
import uuid
from collections.abc import Iterator
from typing import Any

from ray import tune

from robust_rllib.connectors.ray_private import forget_failures, last_error
from robust_rllib.runner.scheduling.relay import Relay
from robust_rllib.runner.scheduling.updates import explain
from robust_rllib.spec.trial import Trial
from robust_rllib.store import locks


def _cause(tune_trial: Any) -> str:
    error = last_error(tune_trial)
    if error is None:
        return "it crashed."
    return explain(getattr(error, "cause", None) or error).partition("\n")[0]


class Listener(tune.Callback, tune.Stopper):
    """Tells the relay about the trials behind each of Tune's, and Tune when to stop.

    Tune kills an actor ten seconds after stopping it, which may be in mid-iteration. So actors train only while
    the file `permit` exists, and Tune hears of a stop once each has saved its trial and paused.
    """

    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self.permit = f"{locks.FOLDER}/.permit-{uuid.uuid4().hex}"
        self.stopping = False
        self._tunes_trials: list[Any] = []
        self._paused: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles it into a snapshot that is never read

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    @contextlib.contextmanager
    def permitting(self) -> Iterator[None]:
        self.relay.store.files.write(self.permit, b"")
        try:
            yield
        finally:
            self.relay.store.files.delete(self.permit)

    def wants_to_stop(self) -> bool:
        return self.relay.interruption.requested

    def stop_all(self) -> bool:
        if not self.stopping and self.wants_to_stop():
            self.stopping = True
            self.relay.store.files.delete(self.permit)
        running = (trial.trial_id for trial in self._tunes_trials if trial.status == trial.RUNNING)
        return self.stopping and self._paused.issuperset(running)

    def on_step_begin(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self._tunes_trials = trials

    def trials_of(self, tune_trial: Any) -> list[Trial]:
        raise NotImplementedError

    def unfinished(self, tune_trial: Any) -> list[Trial]:
        return [trial for trial in self.trials_of(tune_trial) if not self.relay.redo.result(trial.id)]

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if update := result["update"]:
            if update.paused and self.stopping:
                self._paused.add(trial.trial_id)
            elif update.paused:  # someone has tidied the folder
                self.relay.store.files.write(self.permit, b"")
            if update.stored and not update.failure:
                forget_failures(trial)  # a long trial may outlive many nodes, as long as it gets further
            self.relay.pass_on(next(own for own in self.trials_of(trial) if own.id == update.trial_id), update)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        for own in self.unfinished(trial)[:1]:
            self.relay.warn(f"{own.title} goes back to its last checkpoint: {_cause(trial)}")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        unfinished = self.unfinished(trial)
        failed = [own for own in unfinished if self.relay.redo.place(own.id).failure(own.id)]
        for own in failed or unfinished[:1]:
            self.relay.give_up(own, _cause(trial))


class GridListener(Listener):
    """Rather than leave cores idle until a batch's last trials end, it hands those over to the next batch."""

    def __init__(self, relay: Relay, batch: list[Trial], more_wait: bool) -> None:
        super().__init__(relay)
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
