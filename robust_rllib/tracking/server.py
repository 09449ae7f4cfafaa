"""Which MLflow to write to, and how to open it."""

import logging
import os
import re
import shlex
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from robust_rllib.errors import InputError
from robust_rllib.store.files import Files
from robust_rllib.store.locks import exclusive
from robust_rllib.store.store import Store
from robust_rllib.tracking.artifacts import artifact_root, follow_store
from robust_rllib.tracking.uris import database_file, is_database, refuse_unusable

DATABASE = "mlflow.db"
_CLIENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # By default a client retries a dead server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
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
            tracking_uri = "sqlite:///" + re.sub("[%?#]", lambda found: quote(found[0]), str(folder / DATABASE))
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

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if self.home and not self.home.exists(DATABASE):
            # Its tables take seconds to make. An interruption or a second driver would leave half of them.
            with tempfile.TemporaryDirectory() as folder:
                MlflowClient(f"sqlite:///{folder}/{DATABASE}").get_experiment("0")
                with exclusive(self.home, DATABASE):
                    if not self.home.exists(DATABASE):
                        self.home.write(DATABASE, Path(folder, DATABASE).read_bytes())
        client = MlflowClient(self.uri)
        if self.store:
            follow_store(self.uri, self.store, travels_with_it=self.home is not None)
        return client

    def redact(self, text: str) -> str:
        for password in (urlsplit(self.uri).password, *re.findall(r"[?&]password=([^&]+)", self.uri)):
            text = text.replace(password, "***") if password else text
        return text

    def describe(self, error: Exception) -> str:
        if isinstance(error, InputError):
            return str(error).removesuffix(".")
        return self.redact(f"{type(error).__name__}: {error}").partition("\n")[0][:300]

    def how_to_open(self, experiment_id: str | None = None) -> list[str]:
        page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning" if experiment_id else ""
        parts = urlsplit(self.uri)
        if parts.scheme in ("http", "https"):
            return [f"Dashboard: {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}{page}"]
        return [
            f"Dashboard: MLFLOW_DISABLE_TELEMETRY=true {_mlflow_command()} ui "
            f"--backend-store-uri {shlex.quote(self.redact(self.uri))}",
            f"Then open: http://127.0.0.1:5000{page}",
        ]


def _mlflow_command() -> str:
    """The `mlflow` of this environment, which need not be activated."""
    return shlex.quote(str(Path(sysconfig.get_path("scripts"), "mlflow")))
