"""Bringing MLflow up to date with the store."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.errors import InputError
from robust_rllib.store.store import Store
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.sync import sync_study


def choose_server(tracking_uri: str | None, store: Store) -> Server:
    return Server.choose(tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"), store)


@contextlib.contextmanager
def updating(server: Server) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # MLflow raises its database's and its HTTP library's errors too
        raise OSError(f"MLflow cannot be updated ({server.describe(error)}). Check --tracking-uri") from None


@dataclass(frozen=True, repr=False)
class Synced(Shown):
    """What `sync` returns.

    Attributes:
        updated: How many trials were updated, by their study's name.
        problems: A message for each damaged file, whose trial was left out.
        how_to_open: The lines that say how to open MLflow.
    """

    updated: dict[str, int]
    problems: list[str]
    how_to_open: list[str]

    def show(self, console: Console) -> None:
        for study, count in self.updated.items():
            console.print(f"{study}: {count:,} trials updated.")
        for line in (*self.problems, *self.how_to_open):
            console.print(line)


@without_secrets()
def sync(storage: str | os.PathLike[str] = "results", *, tracking_uri: str | None = None) -> Synced:
    """Brings MLflow up to date with every study in the store.

    Args:
        storage: The folder or `s3://` address where the results are kept.
        tracking_uri: Of MLflow. By default it is `MLFLOW_TRACKING_URI`, or else a database in the store.

    Returns:
        What was done. It prints as the command does, and has the counts in `updated` and any damage in `problems`.

    Raises:
        InputError: If the store holds no experiment.
        OSError: If MLflow cannot be reached or written.

    Example:
        >>> from robust_rllib import sync
        >>> sync("results").updated  # doctest: +SKIP
    """
    store = Store(os.fspath(storage))
    server = choose_server(tracking_uri, store)
    if not store.studies():
        raise InputError(f"{store.files.path()} holds no experiment. Run one first, or give its --storage.")
    updated, problems = {}, []
    for study in store.studies():
        with updating(server):
            updated[study], damaged = sync_study(server, store, study)
        problems += damaged
    return Synced(updated, problems, list(server.how_to_open()))
