"""Tune's callbacks, which tell the relay about this package's trials."""

from typing import Any

from ray import tune

from robust_rllib.ray_private import forget_failures, last_error
from robust_rllib.runner.scheduling.relay import Relay
from robust_rllib.runner.scheduling.updates import explain
from robust_rllib.spec.trial import Trial


def _cause(tune_trial: Any) -> str:
    error = last_error(tune_trial)
    if error is None:
        return "it crashed."
    return explain(getattr(error, "cause", None) or error).partition("\n")[0]


class Listener(tune.Callback, tune.Stopper):
    """Tells the relay about the trials behind each of Tune's, and Tune when to stop."""

    def __init__(self, relay: Relay) -> None:
        self.relay = relay

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles it into a snapshot that is never read

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.relay.interruption.requested

    def trials_of(self, tune_trial: Any) -> list[Trial]:
        raise NotImplementedError

    def unfinished(self, tune_trial: Any) -> list[Trial]:
        return [trial for trial in self.trials_of(tune_trial) if not self.relay.store.whole_record(trial.id)]

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if update := result["update"]:
            if update.stored and not update.failure:
                forget_failures(trial)  # a long trial may outlive many nodes, as long as it gets further
            self.relay.pass_on(next(own for own in self.trials_of(trial) if own.id == update.trial_id), update)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        for own in self.unfinished(trial)[:1]:
            self.relay.warn(f"{own.name} ({own.id[:8]}) goes back to its last checkpoint: {_cause(trial)}")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        store = self.relay.store
        unfinished = self.unfinished(trial)
        failed = [own for own in unfinished if store.failure(own.id)]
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

    def stop_all(self) -> bool:
        return self._hands_over or super().stop_all()

    def handed_over(self) -> list[Trial]:
        return [self._batch[index] for index in sorted(self._unended)] if self._hands_over else []

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._unstarted.discard(trial.config["index"])

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._unended.discard(trial.config["index"])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        super().on_trial_error(iteration, trials, trial)
        self.on_trial_complete(iteration, trials, trial)
