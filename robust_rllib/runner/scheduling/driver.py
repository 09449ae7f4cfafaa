"""Feeding trials to Tune."""

import logging
import tempfile
from typing import Any

from ray import tune

from robust_rllib.connectors.ray_private import keep_from_actors
from robust_rllib.runner.scheduling.actors import ActorSettings, GridActor
from robust_rllib.runner.scheduling.listeners import GridListener, Listener
from robust_rllib.runner.scheduling.relay import RETRIES, Relay
from robust_rllib.spec.trial import Trial

TRIALS_PER_TUNER = 2000  # Tune keeps about 120 kB of memory for every trial that it has seen


class Driver:
    def __init__(self, settings: ActorSettings, relay: Relay) -> None:
        self._settings, self.relay = settings, relay
        keep_from_actors("AWS_")

    def fit(self, actor: type, space: dict[str, Any], listener: Listener, given: dict[str, Any], **tuning: Any) -> None:
        settings = self._settings
        trainable = tune.with_parameters(actor, settings=settings, permit=listener.permit, **given)
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        folder = tempfile.TemporaryDirectory(prefix="robust-rllib-", ignore_cleanup_errors=True)
        with folder as scratch, listener.permitting():
            tune.Tuner(
                tune.with_resources(trainable, {"cpu": settings.cpus, "gpu": settings.gpus}),
                param_space=space,
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    max_concurrent_trials=settings.max_concurrent_trials,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    **tuning,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    stop=listener,
                    callbacks=[listener],
                    failure_config=tune.FailureConfig(max_failures=RETRIES),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()

    def run_trials(self, trials: list[Trial]) -> None:
        while trials and not self.relay.interruption.requested:
            batch, later = trials[:TRIALS_PER_TUNER], trials[TRIALS_PER_TUNER:]
            listener = GridListener(self.relay, batch, more_wait=bool(later))
            self.fit(GridActor, {"index": tune.grid_search(list(range(len(batch))))}, listener, {"trials": batch})
            trials = listener.handed_over() + later
