"""What is different in a Ray job: each node unpacks its own working directory, and evicts it later."""

import os
from pathlib import Path

from robust_rllib.errors import InputError

_UNPACKED = "runtime_resources"  # the folder of Ray's that holds jobs' working directories


def in_a_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def _is_temporary(location: str) -> bool:
    path = Path(location).expanduser()
    return not path.is_absolute() or _UNPACKED in path.parts


def refuse_temporary_paths(storage: str, tracking_uri: str | None) -> None:
    if not in_a_job():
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
        str(path.relative_to(here)) if in_a_job() and _UNPACKED in here.parts and path.is_relative_to(here) else folder
    )
