"""What Tune runs on an actor: one trial, a few seconds at a time, with an update to the driver after each."""

import contextlib
import gc
import importlib
import time
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.exceptions import RayActorError

from robust_rllib.environments.watchdog import StallError, watching
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.runner.gpus import NodeGpu, gains_from_gpu, kernel_problem, unusable
from robust_rllib.runner.local_ray import outlive_sigterm
from robust_rllib.runner.nodes import NodeRequirements
from robust_rllib.runner.python_warnings import Caught, WarningFilter
from robust_rllib.runner.trial.resolving import resolve
from robust_rllib.runner.trial.usage import watch
from robust_rllib.spec.choice import Spaces
from robust_rllib.spec.experiment_file import Resources
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.spec.trial import Trial
from robust_rllib.store.files import is_out_of_space
from robust_rllib.store.records import Failure, Record, Waiting
from robust_rllib.store.redo import Redo
from robust_rllib.store.sources import source_of

if TYPE_CHECKING:
    from robust_rllib.runner.trial.run import TrialRun

STEP_SECONDS = 3  # between reports to the driver
PAUSE_SECONDS = 0.5


@dataclass
class TrialUpdate:
    """What became of one trial during a step of its actor."""

    trial_id: str
    env_steps: int = 0
    stored: bool = False  # whether the store has more of it than before
    record: Record | None = None
    failure: str | None = None
    stops_the_run: bool = False  # a failure that every other trial would meet too
    paused: bool = False  # it has saved its work, and waits to be stopped
    waiting: Waiting | None = None  # it has saved its work, and gives up its core until a person has answered
    warnings: list[str] = field(default_factory=list)
    python_warnings: list[Caught] = field(default_factory=list)


def explain(error: BaseException) -> str:
    if isinstance(error, NonFiniteError):
        return f"{error}. Check the environment's rewards and the learning rates."
    if is_out_of_space(error):
        return f"the disk is full ({error}). Free some space and run again; the last checkpoint is intact."
    if isinstance(error, RayActorError):
        return (
            "its process died or its node was lost. If that repeats, suspect the memory, or an environment that "
            "crashes or hangs in compiled code."
        )
    return scrubbed(str(error) if isinstance(error, InputError | StallError) else f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class ActorSettings:
    """What every actor of a run needs besides its trial."""

    requirements: NodeRequirements
    redo: Redo
    checkpoint_seconds: float
    stall_seconds: float
    keep_checkpoints: bool
    resources: Resources
    seeks_gpu: bool  # by `gpus: auto`
    #: By `EnvironmentSettings.key`, so that no environment is made again to choose a learner for it.
    spaces: dict[str, Spaces]

    @property
    def gpus(self) -> float:
        """An explicit share, which Tune reserves."""
        return 0 if self.resources.gpus == "auto" else self.resources.gpus


class TrainingActor(tune.Trainable):
    """State lives in the store, not in Tune's checkpoints, so a retry and a new run resume alike."""

    def setup(self, config: dict[str, Any], settings: ActorSettings, **given: Any) -> None:
        outlive_sigterm()
        self._settings, self._permit = settings, given["permit"]
        self._caught: list[Caught] = []
        WarningFilter(self._caught.append).catch()
        self._gpu = NodeGpu(settings.resources.cpus) if settings.seeks_gpu else None
        watch(has_user_code=bool(settings.requirements.modules))
        self._unmet_requirement = settings.requirements.unmet()
        if settings.gpus and (problem := kernel_problem()):
            self._unmet_requirement = f"{unusable(ray.util.get_node_ip_address(), problem)}."
        gc.disable()  # collecting would take a quarter of the import
        importlib.import_module("robust_rllib.runner.trial.run")
        gc.freeze()  # spares each trial's collection the libraries' objects
        gc.enable()
        self._run: TrialRun | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        """Tune gives this ten seconds, so a trial that is stopped on purpose has saved already."""
        if self._run:
            with contextlib.suppress(OSError):  # the store may be why
                self._run.checkpoint()
            self._settings.redo.settled_result(self._run.trial.id)
        self._drop_run()

    def _drop_run(self) -> None:
        run, self._run = self._run, None
        if run:
            # An environment that has failed or hung may do so again as it closes, and that is no news.
            with contextlib.suppress(Exception), watching(self._settings.stall_seconds):
                run.close()

    def _begin(self, trial: Trial) -> "TrialRun":
        from robust_rllib.runner.trial.config import algorithm_config  # spares the driver RLlib and torch
        from robust_rllib.runner.trial.run import TrialRun

        settings = self._settings
        source, spaces = source_of(trial.setting, settings.redo.store), settings.spaces.get(trial.setting.key)
        resolved = resolve(trial.setting, source, spaces)
        gpu = self._gpu if self._gpu and gains_from_gpu(algorithm_config(resolved.setting.algorithm).settings) else None
        run = TrialRun(
            trial,
            settings.redo.store,
            settings.checkpoint_seconds,
            settings.resources.cpus,
            gpu.share if gpu else settings.gpus,
            keep_checkpoint=settings.keep_checkpoints,
            redo=settings.redo,
            folders=settings.requirements.folders_here,
            resolved=resolved,
        )
        if gpu and gpu.problem:
            run.warnings.append(f"{trial.title} trains on the CPU, since {gpu.problem}.")
        return run

    def _pause(self, update: TrialUpdate) -> None:
        if run := self._run:
            update.stored = run.checkpointed_steps < run.env_steps
            run.checkpoint()
        update.paused = True
        time.sleep(PAUSE_SECONDS)

    def _train(self, trial: Trial, until: int, update: TrialUpdate) -> Record | None:
        if not self._settings.redo.store.files.exists(self._permit):
            self._pause(update)
            return None
        run = self._run = self._run or self._begin(trial)
        scores = None
        saved, deadline = run.checkpointed_steps, time.monotonic() + STEP_SECONDS
        while not (waiting := run.waiting()) and run.env_steps < until and time.monotonic() < deadline:
            run.iterate()
        if waiting:
            update.waiting = waiting
        elif run.env_steps >= trial.setting.env_steps:
            scores = update.record = run.finish()
        elif run.env_steps >= until:
            run.checkpoint()
            scores = run.summary()
        update.env_steps, update.stored = run.env_steps, bool(scores) or run.checkpointed_steps > saved
        update.warnings = [scrubbed(each) for each in run.warnings]
        run.warnings.clear()
        return scores

    def _advance(self, trial: Trial, until: int) -> tuple[TrialUpdate, Record | None]:
        """Trains for a few seconds. Once `until` steps are reached, also returns the scores there."""
        update, scores = self._attempt(trial, until)
        while self._caught:
            update.python_warnings.append(self._caught.pop(0))
        return update, scores

    def _attempt(self, trial: Trial, until: int) -> tuple[TrialUpdate, Record | None]:
        settings, update = self._settings, TrialUpdate(trial.id)
        if self._unmet_requirement:
            return TrialUpdate(trial.id, failure=self._unmet_requirement, stops_the_run=True), None
        if record := settings.redo.settled_result(trial.id):  # by an earlier run, or another driver
            self._drop_run()
            return TrialUpdate(trial.id, record.env_steps, True, record), record
        if not self._run:
            gc.collect()  # the last Algorithm is full of cycles, and its replay buffer can be gigabytes
        try:
            with watching(settings.stall_seconds):
                scores = self._train(trial, until, update)
        except Exception as error:
            self._drop_run()
            if is_out_of_space(error):
                return TrialUpdate(trial.id, failure=explain(error), stops_the_run=True), None
            update.failure, update.stored = explain(error), True
            with contextlib.suppress(OSError):  # the store may be what failed
                failure = Failure(message=update.failure, traceback=traceback.format_exc())
                settings.redo.place(trial.id).fail(trial.id, failure)
            if isinstance(error, NonFiniteError | InputError):
                return update, None
            raise  # Tune retries it on a fresh actor
        if scores or update.waiting:
            self._drop_run()
        return update, scores


class GridActor(TrainingActor):
    def setup(self, config: dict[str, Any], settings: ActorSettings, **given: Any) -> None:
        super().setup(config, settings, **given)
        self._trials: list[Trial] = given["trials"]

    def step(self) -> dict[str, Any]:
        trial = self._trials[self.config["index"]]
        update, record = self._advance(trial, trial.setting.env_steps)
        return {"update": update, "done": bool(record or update.failure or update.waiting)}
