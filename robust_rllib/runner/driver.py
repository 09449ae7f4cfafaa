"""Feeding trials to Tune, and passing on what they report."""

import contextlib
import logging
import tempfile
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.execution.class_cache import ENV_VARS_TO_PROPAGATE

from robust_rllib.runner.interruption import Interruption
from robust_rllib.runner.listeners import GridListener, Listener
from robust_rllib.runner.progress import RunProgress
from robust_rllib.runner.trainables import News, TrialActor, Workplace
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure
from robust_rllib.tracking.background import BackgroundMirror

RETRIES = 2
TRIALS_PER_TUNER = 2000  # Tune keeps about 120 kB of memory for every trial that it has seen


class Driver:
    def __init__(
        self,
        workplace: Workplace,
        mirror: BackgroundMirror,
        progress: RunProgress,
        warn: Callable[[str], None],
        interruption: Interruption,
    ) -> None:
        self.workplace, self.mirror, self.progress = workplace, mirror, progress
        self.warn, self.interruption = warn, interruption
        # Tune would copy these keys into each actor's runtime environment, which Ray writes to its logs.
        ENV_VARS_TO_PROPAGATE.difference_update([name for name in ENV_VARS_TO_PROPAGATE if name.startswith("AWS_")])

    def fit(self, actor: type, space: dict[str, Any], listener: Listener, given: dict[str, Any], **tuning: Any) -> None:
        place = self.workplace
        trainable = tune.with_parameters(actor, workplace=place, **given)
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        with tempfile.TemporaryDirectory(prefix="robust-rllib-", ignore_cleanup_errors=True) as scratch:
            tune.Tuner(
                tune.with_resources(trainable, {"cpu": place.cpus, "gpu": place.gpus}),
                param_space=space,
                tune_config=tune.TuneConfig(
                    reuse_actors=True,
                    max_concurrent_trials=place.max_concurrent_trials,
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
        while trials and not self.interruption.requested:
            batch, later = trials[:TRIALS_PER_TUNER], trials[TRIALS_PER_TUNER:]
            listener = GridListener(self, batch, more_wait=bool(later))
            self.fit(TrialActor, {"index": tune.grid_search(list(range(len(batch))))}, listener, {"trials": batch})
            trials = listener.handed_over() + later

    def hear(self, trial: Trial, news: News) -> None:
        for warning in news.warnings:
            self.warn(warning)
        if news.stored:
            self.mirror.changed([trial.id])
        if news.failure and news.stops_the_run:
            self.interruption.request(news.failure)
        elif news.failure:
            self.progress.end(trial, f"FAILED: {news.failure}")
        else:
            self.progress.advance(trial, news.env_steps)
            if news.record:
                self.progress.end(trial, f"return {news.record.score:.2f}")

    def give_up(self, trial: Trial, cause: str) -> None:
        """Tune has used up its retries. An actor that died could not say why."""
        store, failure = self.workplace.store, Failure(message=cause)
        with contextlib.suppress(OSError):  # the store may be what failed
            failure = store.failure(trial.id) or failure
            store.fail(trial.id, failure)
        self.hear(trial, News(trial.id, stored=True, failure=f"{failure.message} (tried {RETRIES + 1} times)"))
