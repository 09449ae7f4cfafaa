"""What an actor tells the driver about its trial."""

import errno
from dataclasses import dataclass, field

from ray.exceptions import RayActorError

from robust_rllib.environments.watchdog import StallError
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.runner.terminal.python_warnings import Caught
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.store.records import Record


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
    warnings: list[str] = field(default_factory=list)
    python_warnings: list[Caught] = field(default_factory=list)


def is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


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
