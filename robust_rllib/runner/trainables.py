"""What Tune runs on an actor: one trial, a few seconds at a time."""

import contextlib
import errno
import gc
import importlib
import time
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.exceptions import RayActorError

from robust_rllib.environments.stalls import StallError, watching
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.runner.node_check import Needs
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure, Record
from robust_rllib.store.store import Store

if TYPE_CHECKING:
    from robust_rllib.runner.trial_run import TrialRun

STEP_SECONDS = 3  # between reports to the driver


@dataclass(frozen=True)
class Workplace:
    """What every actor of a run needs besides its trial."""

    needs: Needs
    checkpoint_seconds: float
    stall_seconds: float
    cpus: int
    gpus: float
    max_concurrent_trials: int | None = None

    @property
    def store(self) -> Store:
        return self.needs.store


@dataclass
class News:
    """What became of one trial during a step of its actor."""

    trial_id: str
    env_steps: int = 0
    stored: bool = False  # whether the store has more of it than before
    record: Record | None = None
    failure: str | None = None
    stops_the_run: bool = False  # a failure that every other trial would meet too
    warnings: list[str] = field(default_factory=list)


class Actor(tune.Trainable):
    """State lives in the store, not in Tune's checkpoints, so a retry and a new run resume alike."""

    def setup(self, config: dict[str, Any], workplace: Workplace, **_: Any) -> None:
        self._workplace = workplace
        self._unmet_need = workplace.needs.unmet()
        for module in ("robust_rllib.runner.trial_run", "torch._dynamo"):  # any optimiser would import the second
            importlib.import_module(module)
        gc.freeze()  # spares each trial's collection the libraries' objects
        self._run: TrialRun | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        """Tune calls this when it is interrupted, too."""
        if self._run:
            with contextlib.suppress(OSError):  # the store may be why
                self._run.checkpoint()
            self._workplace.store.settled_record(self._run.trial.id)
        self._drop_run()

    def _drop_run(self) -> None:
        run, self._run = self._run, None
        if run:
            # An environment that has failed or hung may do so again as it closes, and that is no news.
            with contextlib.suppress(Exception), watching(self._workplace.stall_seconds):
                run.close()

    def _train(self, trial: Trial, until: int, news: News) -> Record | None:
        from robust_rllib.runner.trial_run import TrialRun  # spares the driver RLlib and torch

        place, scores = self._workplace, None
        run = self._run = self._run or TrialRun(trial, place.store, place.checkpoint_seconds, place.cpus, place.gpus)
        saved, deadline = run.checkpointed_steps, time.monotonic() + STEP_SECONDS
        while run.env_steps < until and time.monotonic() < deadline:
            run.iterate()
        if run.env_steps >= trial.setting.env_steps:
            scores = news.record = run.finish()
        elif run.env_steps >= until:
            run.checkpoint()
            scores = run.summary()
        news.env_steps, news.stored = run.env_steps, bool(scores) or run.checkpointed_steps > saved
        news.warnings, run.warnings = run.warnings, []
        return scores

    def _advance(self, trial: Trial, until: int) -> tuple[News, Record | None]:
        """Trains for a few seconds. Once `until` steps are reached, also returns the scores there."""
        place, news = self._workplace, News(trial.id)
        if self._unmet_need:
            return News(trial.id, failure=self._unmet_need, stops_the_run=True), None
        if record := place.store.settled_record(trial.id):  # by an earlier run, or another driver
            self._drop_run()
            return News(trial.id, record.env_steps, True, record), record
        if not self._run:
            gc.collect()  # the last Algorithm is full of cycles, and its replay buffer can be gigabytes
        try:
            with watching(place.stall_seconds):
                scores = self._train(trial, until, news)
        except Exception as error:
            self._drop_run()
            if _is_out_of_space(error):
                return News(trial.id, failure=explain(error), stops_the_run=True), None
            news.failure, news.stored = explain(error), True
            with contextlib.suppress(OSError):  # the store may be what failed
                place.store.fail(trial.id, Failure(message=news.failure, traceback=traceback.format_exc()))
            if isinstance(error, NonFiniteError | InputError):
                return news, None
            raise  # Tune retries it on a fresh actor
        if scores:
            self._drop_run()
        return news, scores


def _is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explain(error: BaseException) -> str:
    if isinstance(error, NonFiniteError):
        return f"{error}. Check the environment's rewards and the learning rates."
    if _is_out_of_space(error):
        return f"the disk is full ({error}). Free some space and run again; the last checkpoint is intact."
    if isinstance(error, RayActorError):
        return (
            "its process died or its node was lost. If that repeats, suspect the memory, or an environment that "
            "crashes or hangs in compiled code."
        )
    return str(error) if isinstance(error, InputError | StallError) else f"{type(error).__name__}: {error}"


class TrialActor(Actor):
    def setup(self, config: dict[str, Any], workplace: Workplace, **given: Any) -> None:
        super().setup(config, workplace)
        self._trials: list[Trial] = given["trials"]

    def step(self) -> dict[str, Any]:
        trial = self._trials[self.config["index"]]
        news, record = self._advance(trial, trial.setting.env_steps)
        return {"news": news, "done": bool(record or news.failure)}
