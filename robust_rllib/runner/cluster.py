"""Starting a local Ray or joining a cluster, and what is different in a Ray job."""

import contextlib
import functools
import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path

from robust_rllib.errors import InputError

OBJECT_STORE_BYTES = 200_000_000  # trials keep their data to themselves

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


@contextlib.contextmanager
def _home(folder: str) -> Iterator[str]:
    """A Ray head asks cloud metadata addresses where it is, unless its home holds a cluster file."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    real = str(Path.home())
    os.environ |= {"PYTHONUSERBASE": site.getuserbase(), "HOME": folder}
    try:
        yield real
    finally:
        os.environ["HOME"] = real


@functools.cache
def configure_ray(address: str | None) -> None:
    """Ray reads these when it is imported, which a user's own module may do."""
    for name, value in _TUNE_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if is_local(address):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray's name for "loopback only"
        # Ray would start a worker for each core, and wait for them. No trial can use those, which lack its variables.
        os.environ |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A local Ray listens on loopback only, behind a token that is never written down."""
    configure_ray(address)
    import ray

    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with contextlib.ExitStack() as stack:
        if is_local(address):
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="robust-rllib-"))
            with _home(home) as real_home:
                try:
                    ray.init(
                        "local",
                        include_dashboard=False,
                        object_store_memory=OBJECT_STORE_BYTES,
                        runtime_env={"env_vars": {"HOME": real_home}},
                        **quiet,
                    )
                except Exception as error:  # Ray raises a bare one when it tires of waiting
                    raise OSError(
                        f"Ray did not start on this machine ({_first_line(error)}). It gives up after 30 seconds, so "
                        "check for a busy processor, a slow or full disk, and a RAY_TMPDIR that is too long"
                    ) from None
        else:
            try:
                ray.init(address, **quiet)
            except Exception as error:
                raise InputError(
                    f"cannot join the Ray cluster at {address} ({_first_line(error)}). "
                    "Check --address or RAY_ADDRESS, or leave both out to run on this machine."
                ) from None
        stack.callback(ray.shutdown)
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
