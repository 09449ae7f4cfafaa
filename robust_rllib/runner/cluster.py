"""Starting a local Ray or joining a cluster, and what is different in a Ray job."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from robust_rllib.errors import InputError
from robust_rllib.runner import local_ray, process_state

_TUNE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output cannot be silenced
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # so that relative paths in env_kwargs mean what they say
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store, not Tune's snapshot, is what resumes
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_UNPACKED = "runtime_resources"  # the folder of Ray's that holds jobs' working directories


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_local(address: str | None) -> bool:
    return not address or address == "local"


def _is_running() -> bool:
    """Whether the user has called `ray.init`."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def chosen_address(given: str | None) -> str | None:
    """A Ray that the user has started is the one to use. It counts as local if it is one node with cores."""
    address = given or os.environ.get("RAY_ADDRESS")
    if not _is_running():
        return address
    import ray

    own = ray.get_runtime_context().gcs_address
    if given not in (None, "", "auto", own):
        raise InputError(
            f"this process is already connected to the Ray at {own}, so it cannot use address={given!r}. "
            "Leave the address out, or call ray.shutdown() first."
        )
    nodes = ray.nodes()
    return None if is_local(address) and len(nodes) == 1 and nodes[0]["Resources"].get("CPU") else own


def _connect(address: str | None, stack: contextlib.ExitStack) -> None:
    import ray

    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    try:
        if is_local(address):
            stack.enter_context(local_ray.running(**quiet))
        else:
            ray.init(address, **quiet)
            stack.callback(ray.shutdown)
    except SystemExit:  # Ray's answer to a SIGTERM
        raise KeyboardInterrupt from None
    except Exception as error:  # Ray raises a bare one when it tires of waiting
        if is_local(address):
            advice = ". It gives up after 30 seconds, so check for a busy processor and a slow or full disk"
            raise OSError(
                f"Ray did not start on this machine ({_first_line(error)}){'' if type(error) is OSError else advice}"
            ) from None
        raise InputError(
            f"cannot join the Ray cluster at {address} ({_first_line(error)}). "
            "Check --address or RAY_ADDRESS, or leave both out to run on this machine."
        ) from None


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A Ray that is running already is used, and left running."""
    with process_state.variables(_TUNE_ENVIRONMENT | os.environ), contextlib.ExitStack() as stack:
        if not _is_running():
            with process_state.handlers({}):
                _connect(address, stack)
        yield


def _in_a_job() -> bool:
    """There each node unpacks its own working directory, and evicts it later."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def _is_temporary(location: str) -> bool:
    path = Path(location).expanduser()
    return not path.is_absolute() or _UNPACKED in path.parts


def refuse_temporary_paths(storage: str, tracking_uri: str | None) -> None:
    if not _in_a_job():
        return
    cause = "is in the job's working directory, which Ray deletes"
    if "://" not in storage and _is_temporary(storage):
        raise InputError(f"--storage {storage} {cause}. Give an absolute path that every node shares, or a URI.")
    if tracking_uri and tracking_uri.startswith("sqlite:") and _is_temporary(tracking_uri.partition(":///")[2]):
        raise InputError(f"--tracking-uri {tracking_uri} {cause}. Give a server, or sqlite:////ABSOLUTE/PATH.")


def as_nodes_know(folder: str) -> str:
    """A folder of the job's working directory becomes relative to it."""
    path, here = Path(folder).resolve(), Path.cwd()
    return (
        str(path.relative_to(here)) if _in_a_job() and _UNPACKED in here.parts and path.is_relative_to(here) else folder
    )
