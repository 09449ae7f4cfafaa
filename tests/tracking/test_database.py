"""Databases of other versions of MLflow, and those that are down or full."""

import logging
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy
from mirrored import Mirrored, contents, execute

from robust_rllib.errors import InputError
from robust_rllib.tracking import server
from robust_rllib.tracking.background import BackgroundMirror

REVISION = "SELECT version_num FROM alembic_version"


@pytest.fixture(scope="module")
def earlier_database(tmp_path_factory):
    """That of an earlier MLflow, with a user's experiment. It lacks tables, so MLflow would upgrade it on opening."""
    from alembic import command
    from mlflow.store.db.utils import InitialBase, _get_alembic_config

    path = tmp_path_factory.mktemp("earlier") / "mlflow.db"
    InitialBase.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool))
    command.upgrade(_get_alembic_config(f"sqlite:///{path}"), "6953534de441")
    execute(path, "INSERT INTO experiments (experiment_id, name, lifecycle_stage) VALUES (7, 'mine', 'active')")
    return path


@pytest.fixture
def said(caplog, monkeypatch):
    """What any logger would print. MLflow's do not propagate, once it is imported."""
    import mlflow

    for name in (mlflow.__name__, "robust_rllib"):
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
    return caplog


def test_a_users_database_is_never_upgraded(study_at, earlier_database, tmp_path):
    (tmp_path / "theirs").mkdir()
    study = study_at(tmp_path / "store", f"sqlite:///{shutil.copy(earlier_database, tmp_path / 'theirs')}")
    before = contents(tmp_path / "theirs")
    with pytest.raises(InputError, match=r"It is unchanged.*mlflow db upgrade"):
        study.sync()
    assert contents(tmp_path / "theirs") == before


def test_a_users_new_database_is_made(study_at, tmp_path):
    study = study_at(tmp_path / "store", f"sqlite:///{tmp_path}/new/folder/theirs.db")
    study.finish(50)
    assert study.sync() == 1


def test_the_stores_own_is_backed_up_and_upgraded_once_even_if_interrupted(study, earlier_database, said, monkeypatch):
    from alembic.operations import Operations

    database = Path(shutil.copy(earlier_database, study.folder))
    study.finish(50)
    before = contents(study.folder)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Operations, "create_table", None)
        study.sync()
    assert contents(study.folder) == before

    assert (study.sync(), study.sync()) == (1, 0)
    [backup] = study.folder.glob("mlflow.db.*.backup")
    assert execute(backup, REVISION) == execute(earlier_database, REVISION) != execute(database, REVISION)
    assert execute(backup, "SELECT name FROM experiments") == [("mine",)]
    assert study.client.get_experiment("7").name == "mine"
    [message] = [record.getMessage() for record in said.records if record.levelno >= logging.WARNING]
    assert "was upgraded" in message and str(backup) in message


@pytest.mark.parametrize("own", [True, False])
def test_a_later_mlflows_database_is_refused(study_at, empty_database, tmp_path, own):
    study = study_at(tmp_path / "store", None if own else f"sqlite:///{shutil.copy(empty_database, tmp_path)}")
    execute((study.folder if own else tmp_path) / "mlflow.db", "UPDATE alembic_version SET version_num = 'later'")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"a later MLflow.*Install that one, or"):
        study.sync()
    assert contents(tmp_path) == before


def test_a_damaged_database_is_kept_and_an_empty_one_is_rebuilt(tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database " * 100)
    study = Mirrored(tmp_path)
    study.enrol(method="A")
    study.finish(50)
    with pytest.raises(InputError, match=r"mlflow.db is damaged.*robust-rllib sync"):
        study.sync()
    assert (tmp_path / "mlflow.db").read_text() == "not a database " * 100
    (tmp_path / "mlflow.db").write_text("")
    assert study.sync() == 1


@pytest.mark.parametrize("uri", ["postgresql+psycopg2://me@127.0.0.1:{}/db?sslmode=disable", "http://127.0.0.1:{}"])
def test_a_server_that_never_answers_is_asked_once(study_at, tmp_path, monkeypatch, uri):
    assert server._CLIENT_DEFAULTS["PGCONNECT_TIMEOUT"] == str(server.FIRST_ANSWER_SECONDS)
    monkeypatch.setattr(server, "FIRST_ANSWER_SECONDS", 1)
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        study = study_at(tmp_path / "store", uri.format(silent.getsockname()[1]))
        mirror = BackgroundMirror(study.server, study.store, "study", [study.member], study.warnings.append)
        assert not mirror.close(lambda: False)
        assert "timeout" in mirror.error
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_full_disk_gives_one_line_that_names_it(study, said):
    def full(connection, cursor, statement, *_):
        if statement.startswith("INSERT"):
            raise sqlite3.OperationalError("database or disk is full")

    study.train([3])
    study.sync()
    study.train([3, 2])
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", full)
    try:
        mirror = BackgroundMirror(study.server, study.store, "study", [study.member], study.warnings.append)
        assert not mirror.close(lambda: False)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", full)
    assert study.warnings == [
        "MLflow cannot be updated (OperationalError: database or disk is full). Training goes on."
    ]
    assert not said.records
