"""Which MLflow to write to, and how to open it."""

import logging
import os
import re
import shlex
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.store.files import Files
from robust_rllib.store.store import Store
from robust_rllib.tracking.artifacts import FOLDER, artifact_root, follow_store, refuse_links, refuse_outside
from robust_rllib.tracking.database import DATABASE, check_given, prepare_own, sqlite_uri
from robust_rllib.tracking.uris import database_file, is_database, masked, refuse_unusable, without_secrets

FIRST_ANSWER_SECONDS = 10
_CLIENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # By default a client retries a dead server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "PGCONNECT_TIMEOUT": str(FIRST_ANSWER_SECONDS),  # PostgreSQL's client would wait for ever
}


@dataclass(frozen=True)
class Server:
    uri: str
    artifact_root: str | None  # for a database; a server chooses its own
    home: Files | None = None  # of the default database
    store: Files | None = None  # that holds a database's artifacts

    @classmethod
    def choose(cls, tracking_uri: str | None, store: Store) -> "Server":
        files, folder = store.files, store.files.folder
        if not tracking_uri:
            if folder is None:
                raise InputError("SQLite cannot live in remote storage. Give --tracking-uri or MLFLOW_TRACKING_URI.")
            tracking_uri = sqlite_uri(folder / DATABASE)
        refuse_unusable(tracking_uri)
        if not is_database(tracking_uri):
            return cls(tracking_uri, None)
        is_default = folder and database_file(tracking_uri) == (folder / DATABASE).resolve()
        # MLflow's default for a database is the working directory, which in a job is temporary.
        return cls(tracking_uri, artifact_root(files), files if is_default else None, files)

    def client(self) -> Any:
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient  # it reads the environment on import

        for name in ("mlflow", "alembic", "sqlalchemy", "urllib3"):  # they log, with a traceback, what they then raise
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if self.store and self.store.folder:
            refuse_links([self.store.folder / FOLDER])
        if self.home:
            prepare_own(self.home)
        elif is_database(self.uri):
            check_given(self.uri)
        elif self._is_http:
            _await_answer(self.uri)
        client = MlflowClient(self.uri)
        if self.store:
            follow_store(self.uri, self.store, travels_with_it=self.home is not None)
        return client

    @property
    def is_sqlite(self) -> bool:
        return self.uri.startswith("sqlite")

    @property
    def _is_http(self) -> bool:
        return self.uri.lower().startswith(("http:", "https:"))

    def check_location(self, location: str) -> None:
        if self.home:
            refuse_outside(location, self.home)

    def artifacts(self, location: str) -> Any:
        """The only way to artifacts. The client's own calls go anywhere, and remember places from before a move."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        self.check_location(location)
        return get_artifact_repository(location, self.uri)

    def describe(self, error: BaseException) -> str:
        if isinstance(error, InputError):
            return str(error).removesuffix(".")
        # SQLAlchemy keeps the driver's error, which names the cause, as `orig`. MLflow wraps SQLAlchemy's.
        error = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
        return without_secrets(f"{type(error).__name__}: {error}", self.uri).partition("\n")[0][:300]

    def how_to_open(self, experiment_id: str | None = None) -> list[str]:
        page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning" if experiment_id else ""
        if self._is_http:
            return [f"Dashboard: {re.sub('//[^/]*@', '//', masked(self.uri), count=1).rstrip('/')}{page}"]
        return [
            f"Dashboard: MLFLOW_DISABLE_TELEMETRY=true {_mlflow_command()} ui "
            f"--backend-store-uri {shlex.quote(masked(self.uri))}",
            f"Then open: http://127.0.0.1:5000{page}",
        ]


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Everything that one of a client's searches finds."""
    token = None
    while True:
        page = search(page_token=token)
        yield from page
        if not (token := page.token):
            return


def _await_answer(uri: str) -> None:
    """Any answer will do. The client waits longer, and twice, since a search can be slow."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    http_request(get_default_host_creds(uri), "/health", "GET", 0, timeout=FIRST_ANSWER_SECONDS, raise_on_status=False)


def _mlflow_command() -> str:
    """The `mlflow` of this environment, which need not be activated."""
    return shlex.quote(str(Path(sysconfig.get_path("scripts"), "mlflow")))
