"""Which tracking URIs can work, judged without contacting anything, and how to show one without its secrets."""

import re
from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import unquote, unquote_plus, urlsplit

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import MASK

_PARTS = re.compile(
    r"(?P<scheme>[^:]*:/*)(?:(?<!///)(?P<user>[^:/]*):(?P<password>.*)@)?(?P<place>[^?]*)(?:\?(?P<query>.*))?", re.S
)
_PLAIN_OPTION = re.compile(r"(host|port|user|dbname|sslmode|connect_timeout|timeout|charset|driver)=[^;]*")
# Where a password is not escaped, a part of it would be taken for the host, looked up and shown.
_UNCLEAR_DATABASE = re.compile(r"[^:]*://[^:/]*:[^@]*(@|\?\w+=).*@", re.S)
_UNCLEAR_SERVER = re.compile(r"[^:]*://[^:/]*:.*[/?#\\].*@", re.S)
_UNCLEAR = "does not show where its password ends. Write a value's @ / ? # as %40 %2F %3F %23"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_REMEDY = (
    "Give an MLflow server as http://HOST:PORT, or a database such as sqlite:///FILE or "
    "postgresql+psycopg2://USER@HOST/NAME. Without it and MLFLOW_TRACKING_URI, MLflow is kept in the store."
)


def is_database(uri: str) -> bool:
    return re.split("[+:]", uri)[0] in _DATABASES


def _secret_options(parts: re.Match[str]) -> list[str]:
    """Drivers have many names for a secret, so an option counts as one unless it is known not to be."""
    return [each for each in (parts["query"] or "").split("&") if each and not _PLAIN_OPTION.fullmatch(each)]


def masked(uri: str) -> str:
    if not (parts := _PARTS.fullmatch(uri)):
        return uri
    login = f"{parts['user']}:{MASK}@" if parts["password"] is not None else ""
    query = MASK if _secret_options(parts) else parts["query"]
    return f"{parts['scheme']}{login}{parts['place']}{f'?{query}' if query else ''}"


def without_secrets(text: str, uri: str) -> str:
    """For a library's message, which may quote the URI or any part of it."""
    if not (parts := _PARTS.fullmatch(uri)):
        return text
    secrets = [parts["password"] or "", *(each.split("=", 1)[-1] for each in _secret_options(parts))]
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret), unquote_plus(secret))}
    text = text.replace(uri, masked(uri))
    for form in sorted(forms, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", MASK, text)
    return text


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
    if _UNCLEAR_SERVER.match(uri):
        return _UNCLEAR
    parts = urlsplit(uri)
    if (parts.scheme or uri).lower() in ("databricks", "databricks-uc", "uc"):
        return "names Databricks or Unity Catalog, where an experiment cannot have a study's name"
    if parts.scheme in ("", "file"):
        return "names a folder, which MLflow refuses"
    if parts.scheme in ("http", "https"):
        if parts.query or parts.fragment:
            return "has a ? or a #, after which MLflow cannot add its own path"
        return None if parts.hostname and parts.port != 0 else "names no server"
    if parts.scheme in entry_points(group="mlflow.tracking_store").names:
        return None
    return f"begins with `{parts.scheme}:`, which neither MLflow nor an installed plugin of it can open"


def _database_problem(uri: str) -> str | None:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    if _UNCLEAR_DATABASE.match(uri):
        return _UNCLEAR
    try:
        url = make_url(uri)
        if url.get_dialect().is_async:
            return "names an asynchronous driver, which MLflow cannot use"
    except ArgumentError:
        return "is malformed, or names a driver that SQLAlchemy does not have"
    if url.get_backend_name() == "sqlite" and (url.host or url.database in (None, "", ":memory:")):
        return "names no SQLite file"
    return None
