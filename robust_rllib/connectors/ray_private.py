"""Every use of a name that Ray keeps private. tests/test_ray_private.py fails when Ray changes one."""

import contextlib
import pickle
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import ray

_Class = TypeVar("_Class", bound=type)

#: A config's settings that it keeps under private names, by the names that users set them with.
SETTINGS = {
    "env_to_module_connector": "_env_to_module_connector",
    "module_to_env_connector": "_module_to_env_connector",
    "learner_connector": "_learner_connector",
    "model_config": "_model_config",
    "torch_grad_scaler_class": "_torch_grad_scaler_class",
    "torch_lr_scheduler_classes": "_torch_lr_scheduler_classes",
}
#: The private methods through which RLlib's own learners update, and its env runner samples.
UPDATE_METHODS = ("_update", "_uncompiled_update", "_should_skip_update")
SAMPLE_METHODS = ("_sample",)


def is_wanted(owner: Any, component: str, components: Any, not_components: Any) -> bool:
    """Whether a call of `owner.get_state` asks for that component."""
    return owner._check_component(component, components, not_components)


def env_to_module_pipeline(runner: Any) -> Any:
    return runner._env_to_module


def learner_pipeline(learner: Any) -> Any:
    return learner._learner_connector


class WithoutLogFolder:
    """Mixed into an Algorithm. Outside Tune, RLlib would leave an empty folder in ~/ray_results for every trial."""

    _storage: Any

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[misc]
        else:
            self._logdir = tempfile.gettempdir()


def is_worker() -> bool:
    """Whether Ray started this process."""
    return bool(ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE)


def _raise_why_none_started(group: Any) -> None:
    """Given an `EnvRunnerGroup`, of whose remote runners none may have been built."""
    manager = getattr(group, "_worker_manager", None)
    if manager and manager.num_actors() and not manager.num_healthy_actors():
        try:
            ray.get(next(iter(manager.actors().values())).ping.remote())
        except ray.exceptions.RayActorError as error:
            cause = str(error).strip().splitlines()[-1]
            raise RuntimeError(f"no remote env runner could be started. The first failed with: {cause}") from error


class ExplainsFailedRunners:
    """Mixed into an Algorithm. RLlib would only log why its remote runners failed, and end in an IndexError."""

    def setup(self, config: Any) -> None:
        try:
            super().setup(config)  # type: ignore[misc]
        except IndexError as error:  # the group is not yet the algorithm's
            for frame, _ in traceback.walk_tb(error.__traceback__):
                _raise_why_none_started(frame.f_locals.get("self"))
            raise
        for name in ("env_runner_group", "eval_env_runner_group"):
            _raise_why_none_started(getattr(self, name))


def on_visible_gpu(learner_class: _Class) -> _Class:
    """Decorates a Learner. RLlib would take the CPU, and not say so, in an actor that did not itself reserve a GPU."""

    def make_module(learner: Any) -> Any:
        if learner.config.num_gpus_per_learner and learner._device.type == "cpu":
            learner._device = type(learner._device)("cuda", learner.config.local_gpu_idx)
        return inherited(learner)

    decorated: Any = learner_class
    inherited, decorated._make_module = decorated._make_module, make_module
    return learner_class


def forget_failures(tune_trial: Any) -> None:
    tune_trial.run_metadata.num_failures = 0


def last_error(tune_trial: Any) -> BaseException | None:
    """Tune's own `get_pickled_error` finds nothing while the batch is running."""
    path = tune_trial.pickled_error_file
    try:
        return pickle.loads(Path(path).read_bytes())
    except Exception:  # there is none, or it is of a user's class that does not unpickle
        return None


def keep_from_actors(prefix: str) -> None:
    """Tune would copy these variables into each actor's runtime environment, which Ray writes to its logs."""
    from ray.tune.execution.class_cache import ENV_VARS_TO_PROPAGATE

    ENV_VARS_TO_PROPAGATE.difference_update([name for name in ENV_VARS_TO_PROPAGATE if name.startswith(prefix)])


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Ray reads the variable for this once, when it is imported."""
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def reread_variables() -> None:
    """Ray keeps the first token and settings that it finds, even after a shutdown."""
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()


def kill_at_shutdown() -> None:
    """`ray.shutdown` will send SIGKILL to the processes that `ray.init` started, where it would send SIGTERM."""
    from ray._private import worker

    for started in worker._global_node.all_processes.values() if worker._global_node else ():
        for each in started:
            each.process.terminate = each.process.kill
