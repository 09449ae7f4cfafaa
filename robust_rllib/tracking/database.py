"""What is done to a database without MLflow: checking it, upgrading the store's own, and erasing secrets from that.

Left to open a database by itself, MLflow would retry for minutes, and upgrade it unasked.
"""

import logging
import re
import sqlite3
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import MASK
from robust_rllib.store.files import Files
from robust_rllib.store.records import Member
from robust_rllib.tracking.artifacts import REBUILD, artifact_root, refuse_links, study_location
from robust_rllib.tracking.run_data import TRIAL_TAG, parameters
from robust_rllib.tracking.uris import database_file

DATABASE = "mlflow.db"
MIN_SECRET = 8  # characters: a shorter secret could be a part of any text
_SUPER_JOURNAL = bytes.fromhex("d9d505f920a163d7")  # ends a journal that names another file, for SQLite to delete
_LOGGER = logging.getLogger("robust_rllib")


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?#]", lambda found: quote(found[0]), str(path))


def _revision(uri: str) -> str | None:
    """The version of its tables: None if it has none of MLflow's, and empty if they have no version."""
    import sqlalchemy as sql
    from alembic.migration import MigrationContext

    with sql.create_engine(uri, poolclass=sql.NullPool).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        return revision or ("" if sql.inspect(connection).has_table("experiments") else None)


def _is_earlier(revision: str, name: str, remedy: str) -> bool:
    """Than the installed MLflow's. One that this MLflow does not know is refused."""
    import mlflow.store.db_migrations
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(*mlflow.store.db_migrations.__path__)
    latest, *earlier = (each.revision for each in migrations.walk_revisions())
    if revision not in (latest, *earlier, ""):
        raise InputError(
            f"{name} has tables that MLflow {mlflow.__version__} does not know, so a later MLflow probably wrote it. "
            f"Install that one, or {remedy}."
        )
    return revision != latest


def check_given(uri: str) -> None:
    """Other programs may use a user's database, and an earlier MLflow cannot open it once it is upgraded."""
    from mlflow import __version__

    if file := database_file(uri):
        file.parent.mkdir(parents=True, exist_ok=True)
    name, revision = "the database of --tracking-uri", _revision(uri)
    if revision is not None and _is_earlier(revision, name, "give another database"):
        raise InputError(
            f"{name} was written by an MLflow before {__version__}, which could not open it after an upgrade. "
            "It is unchanged. Install that MLflow, or back the database up and run `mlflow db upgrade URI`."
        )


def prepare_own(files: Files) -> None:
    """Makes or upgrades the store's own database. That is done on a copy, so an interruption leaves it as it was."""
    from mlflow import MlflowClient, __version__
    from mlflow.db import upgrade

    path = Path(files.path(DATABASE))
    revision = _own_revision(path)
    if revision is not None and not _is_earlier(revision, str(path), REBUILD):
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, DATABASE)
        if revision is None:
            MlflowClient(sqlite_uri(copy)).get_experiment("0")
            with closing(sqlite3.connect(copy)) as new, new:  # MLflow puts its first experiment's in ./mlruns
                new.execute(
                    "UPDATE experiments SET artifact_location = ?", [study_location(artifact_root(files), "Default")]
                )
        else:
            _copy(path, copy)
            upgrade.main([sqlite_uri(copy)], standalone_mode=False)
        with FileLock(f"{path}.lock"):
            if _revision(sqlite_uri(path)) != revision:  # another driver was quicker
                return
            if revision is None:
                _copy(copy, path)
                return
            _copy(path, backup := path.with_name(f"{DATABASE}.{time.strftime('%Y%m%d-%H%M%S')}.backup"))
            _copy(copy, path)
    _LOGGER.warning(
        f"{path} was upgraded for MLflow {__version__}. An earlier MLflow cannot open it now, "
        f"but can open the backup {backup}."
    )


def _own_revision(path: Path) -> str | None:
    """The store may come from anyone, so its files are looked at before SQLite reads them."""
    from sqlalchemy.exc import DatabaseError, OperationalError

    refuse_links(path.parent.glob(f"{DATABASE}*"))
    journal = path.with_name(f"{DATABASE}-journal")
    if _last_bytes(journal, len(_SUPER_JOURNAL)) == _SUPER_JOURNAL:
        raise InputError(f"{journal} tells SQLite to delete another file, which MLflow never does. Delete it.")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()  # SQLite would not let the owner's group write to it
    try:
        return _revision(sqlite_uri(path))
    except OperationalError:  # it is locked, or the disk is at fault
        raise
    except DatabaseError:
        raise InputError(f"{path} is damaged. To go on, {REBUILD}.") from None


def _last_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(-count, 2)
            return file.read()
    except OSError:  # it is absent, or shorter
        return b""


def _copy(source: Path, target: Path) -> None:
    """In one transaction, which is safe while others have either file open."""
    with closing(sqlite3.connect(source)) as read, closing(sqlite3.connect(target)) as written:
        read.backup(written)


def erase_secrets(files: Files, members: Iterable[Member]) -> None:
    """Masks each parameter that the store masks and a release logged in clear. MLflow has no call that changes one."""
    masks = {(each.id, name): value for each in members for name, value in parameters(each).items() if MASK in value}
    query = "SELECT t.value, p.value FROM params p JOIN tags t USING (run_uuid) WHERE t.key = ? AND p.key = ?"
    with closing(sqlite3.connect(files.path(DATABASE))) as database:
        secrets = {
            (name, held, masks[trial_id, name])
            for name in {name for _, name in masks}
            for trial_id, held in database.execute(query, [TRIAL_TAG, name])
            if masks.get((trial_id, name), held) != held
        }
        for name, secret, mask in secrets:
            database.execute("UPDATE params SET value = ? WHERE key = ? AND value = ?", [mask, name, secret])
            if len(secret) >= MIN_SECRET:  # an error or the summary may quote it
                database.execute("UPDATE tags SET value = replace(value, ?, ?)", [secret, mask])
        if secrets:
            database.commit()
            database.execute("VACUUM")  # the file keeps old values in its free space
