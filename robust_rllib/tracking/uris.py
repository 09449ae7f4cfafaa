"""Which tracking URIs can work, judged without contacting anything."""

from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import urlsplit

from robust_rllib.errors import InputError

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_REMEDY = (
    "Give an MLflow server as http://HOST:PORT, or a database such as sqlite:///FILE or "
    "postgresql+psycopg2://USER@HOST/NAME. Without it and MLFLOW_TRACKING_URI, MLflow is kept in the store."
)


def is_database(uri: str) -> bool:
    return urlsplit(uri).scheme.partition("+")[0] in _DATABASES


def database_file(uri: str) -> Path | None:
    """None unless the database is SQLite."""
    from sqlalchemy import make_url

    url = make_url(uri)
    return Path(url.database).resolve() if url.database and url.get_backend_name() == "sqlite" else None


def refuse_unusable(uri: str) -> None:
    try:
        problem = _database_problem(uri) if is_database(uri) else _server_problem(uri)
    except ValueError:
        problem = "has a malformed host or port"
    if problem:  # the URI is not repeated, since it may hold a password
        raise InputError(f"--tracking-uri {problem}. {_REMEDY}")


def _server_problem(uri: str) -> str | None:
    parts = urlsplit(uri)
    if (parts.scheme or uri).lower() in ("databricks", "databricks-uc", "uc"):
        return "names Databricks or Unity Catalog, where an experiment cannot have a study's name"
    if parts.scheme in ("", "file"):
        return "names a folder, which MLflow refuses"
    if parts.scheme in ("http", "https"):
        return None if parts.hostname and parts.port != 0 else "names no server"
    if parts.scheme in entry_points(group="mlflow.tracking_store").names:
        return None
    return f"begins with `{parts.scheme}:`, which neither MLflow nor an installed plugin of it can open"


def _database_problem(uri: str) -> str | None:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(uri)
        if url.get_dialect().is_async:
            return "names an asynchronous driver, which MLflow cannot use"
    except ArgumentError:
        return "is malformed, or names a driver that SQLAlchemy does not have"
    if url.get_backend_name() == "sqlite" and (url.host or url.database in (None, "", ":memory:")):
        return "names no SQLite file"
    return None
