"""Keeping a database's artifacts in their own store, when stores are copied, moved and sent.

MLflow notes each location as an absolute URI, and has no call that changes one.
"""

import contextlib
import re
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from robust_rllib.errors import InputError
from robust_rllib.store.files import Files
from robust_rllib.tracking.uris import masked

FOLDER = "mlflow-artifacts"
KIND_TAG = "mlflow.experimentKind"  # every experiment that the mirror makes has it
REBUILD = "move mlflow.db out of the store and run `robust-rllib sync`, which builds a new one"
_PLAIN_PATH = re.compile(r"(/\w[\w .-]*)+")
_IN_A_STORE = re.compile(rf"(?P<store>\w+://.*)/{FOLDER}/(?P<study>[^/]+)")
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("trace_tags", "value"),
)


def artifact_root(files: Files) -> str:
    return f"{files.folder.as_uri() if files.folder else files.path()}/{FOLDER}"


def refuse_outside(location: str | None, files: Files) -> None:
    """For a location that the store's own database names, since the store may come from anyone."""
    before, _, within = (location or "").partition(artifact_root(files))
    if before or not _PLAIN_PATH.fullmatch(unquote(within)):
        raise InputError(
            f"the store's mlflow.db names a place for artifacts that is not in {files.path(FOLDER)}, and it was not "
            f"followed. To go on, {REBUILD}. If you chose that place, give the moved file as --tracking-uri."
        )


def refuse_links(paths: Iterable[Path]) -> None:
    """Looks into folders too. MLflow and SQLite would follow a link out of the store."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # another driver's journal comes and goes
            if stat.S_IFMT(path.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise InputError(
                    f"{path} is a link or a special file, which could lead out of the store. "
                    "Delete it, or put a copy of what it stands for in its place."
                )
            refuse_links(path.glob("*"))


def delete_folder(artifacts: Any, name: str) -> None:
    """MLflow decodes a local path twice before it deletes it, and so would take `a%20b` for `a b`."""
    if local := getattr(artifacts, "artifact_dir", None):
        shutil.rmtree(Path(local, name))
    else:
        artifacts.delete_artifacts(name)


def _in_another_store(location: str | None, files: Files) -> re.Match[str] | None:
    """Matches the location of one of this store's studies, if it lies in some other store."""
    found = _IN_A_STORE.fullmatch(location or "")
    if found and f"{found['store']}/{FOLDER}" != artifact_root(files):
        return found if unquote(found["study"]) in files.folders("studies") else None
    return None


def _folder(found: re.Match[str]) -> Path | None:
    store = urlsplit(found["store"])
    return Path(unquote(store.path)) if store.scheme == "file" else None


def _has_left(found: re.Match[str]) -> bool:
    folder, study = _folder(found), unquote(found["study"])
    return bool(folder and not any((folder / part / study).exists() for part in ("studies", FOLDER)))


def _chosen_by_a_user(found: re.Match[str], experiment: Any) -> bool:
    """An experiment that was made beforehand may have a location that only looks like a store's."""
    if folder := _folder(found):
        return (folder / FOLDER).exists() and not (folder / "studies").exists()
    return KIND_TAG not in experiment.tags


def follow_store(database: str, files: Files, travels_with_it: bool) -> None:
    """Points the database at this store's artifacts, in one transaction. No file is touched.

    A database outside the store may serve the original too, so it follows only a store that has left its old place.
    """
    import sqlalchemy as sql

    engine = sql.create_engine(database, poolclass=sql.NullPool)
    with engine.begin() as connection:
        for location in connection.scalars(sql.text("SELECT artifact_location FROM experiments")).all():
            found = _in_another_store(location, files)
            if not found or not (travels_with_it or _has_left(found)):
                continue
            here = f"{artifact_root(files)}/{found['study']}"
            for table, name in _LOCATIONS:
                column = sql.column(name, sql.String)
                within = (column == location) | column.startswith(f"{location}/", autoescape=True)
                moved = {name: sql.func.replace(column, location, here)}
                connection.execute(sql.table(table, column).update().where(within).values(moved))


def refuse_another_stores(experiment: Any, files: Files) -> None:
    found = _in_another_store(experiment.artifact_location, files)
    if found and not _chosen_by_a_user(found, experiment):
        other = unquote(masked(found["store"]))
        raise InputError(
            f"MLflow's experiment {experiment.name} belongs to the store at {other}, which holds its "
            "artifacts. Give this store a database of its own, as it has without --tracking-uri and "
            "MLFLOW_TRACKING_URI, or rename that experiment in MLflow."
        )


def study_location(root: str, study: str) -> str:
    return f"{root}/{quote(study)}"
