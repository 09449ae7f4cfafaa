"""A store may come from anyone. Whatever its MLflow files hold, nothing outside it is read, changed or contacted."""

import contextlib
import shutil
import socket
import sqlite3
import struct
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mirrored import Mirrored, contents, execute
from typer.testing import CliRunner

from robust_rllib.cli import app
from robust_rllib.errors import InputError

PRECIOUS = b"precious words of mine"
#: `root` is the store's own place for artifacts, `mine` a folder beside the store, and `port` a listener's.
PLACES = [
    "file://{mine}",
    "{mine}",
    "../mine",
    "{root}/../../mine",
    "{root}/study/%2E%2E/%2E%2E/%2E%2E/mine",
    "{root}/%252E%252E/%252E%252E/mine",
    "{root}/.\t./.\t./mine",
    "file://{mine}?{root}/study",
    "file://{mine}/mlflow-artifacts/..",
    "http://127.0.0.1:{port}/artifacts",
    "mlflow-artifacts://127.0.0.1:{port}/artifacts",
]


@pytest.fixture(scope="module")
def original(tmp_path_factory, empty_database):
    """Its mirror is behind: the next `sync` replaces a run that has artifacts and a model, and renews the summary."""
    folder = tmp_path_factory.mktemp("original")
    shutil.copy(empty_database, folder)
    study = Mirrored(folder)
    study.enrol(method="A")
    study.finish(50)
    study.report("first")
    study.store.files.write("reports/study/figures/plot.png", b"")
    study.sync()
    study.export()
    study.client.log_text(study.only_run.info.run_id, "theirs", "films/first.txt")
    study.finish(70, finished_at=3e9)
    study.report("second")
    return folder


@contextlib.contextmanager
def received(original, parent):
    """Gives a copy of the store, and the words for `PLACES`. Checks afterwards that all around it was left alone."""
    mine = parent / "mine"
    for name in ("index.html", "figures/plot.png", "private.txt", "payload.py"):
        (mine / name).parent.mkdir(parents=True, exist_ok=True)
        (mine / name).write_bytes(PRECIOUS if name != "payload.py" else b"open(__file__ + '.ran', 'w')")
    shutil.copy(original / "mlflow.db", mine)
    study, before = Mirrored(shutil.copytree(original, parent / "store")), (contents(mine), contents(original))
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(study.folder)
        patch.syspath_prepend(mine)
        patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        yield study, {"root": study.server.artifact_root, "mine": mine, "port": listener.getsockname()[1]}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (contents(mine), contents(original)) == before
    assert sorted(parent.iterdir()) == [mine, study.folder]
    assert PRECIOUS not in [content for path, content in contents(study.folder).items() if not path.is_symlink()]


def test_an_honest_one_is_synced(original, tmp_path):
    with received(original, tmp_path) as (study, _):
        assert study.sync() == 1
        study.export()


@pytest.mark.parametrize("place", PLACES)
def test_the_summarys_location_is_not_followed(original, tmp_path, place):
    with received(original, tmp_path) as (study, words), pytest.raises(InputError, match=r"not followed.*sync"):
        execute("mlflow.db", "UPDATE runs SET artifact_uri = ? WHERE name = 'Summary'", place.format(**words))
        study.sync()


@pytest.mark.parametrize(
    ("change", "command"),
    [
        ("UPDATE runs SET artifact_uri = {} WHERE name != 'Summary'", "sync"),
        ("UPDATE experiments SET artifact_location = {}", "sync"),
        ("CREATE TRIGGER t AFTER UPDATE ON tags BEGIN UPDATE runs SET artifact_uri = {}; END", "sync"),
        (
            "CREATE TRIGGER t AFTER INSERT ON logged_models BEGIN UPDATE logged_models SET artifact_location = {}; END",
            "export",
        ),
    ],
)
def test_no_other_location_is_followed(original, tmp_path, change, command):
    with received(original, tmp_path) as (study, words), pytest.raises(InputError, match="not followed"):
        execute("mlflow.db", change.format(f"'{words['mine']}'"))
        getattr(study, command)()


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("mlflow.db", "mlflow.db"),
        ("mlflow.db", "absent.db"),
        ("mlflow-artifacts", ""),
        ("mlflow-artifacts/study/*/artifacts", ""),
        ("mlflow-artifacts/study/*/artifacts/index.html", "index.html"),
        ("mlflow-artifacts/study/*/artifacts/films/first.txt", "private.txt"),
    ],
)
def test_a_link_is_refused(original, tmp_path, link, target):
    with received(original, tmp_path) as (study, words), pytest.raises(InputError, match="is a link"):
        for path in list(study.folder.glob(link)):
            path.rename(path.with_name(f"was-{path.name}"))
            path.symlink_to(words["mine"] / target)
        study.sync()


def test_a_journal_cannot_have_sqlite_delete_a_file(original, tmp_path):
    """The layout is that of sqlite.org/fileformat.html, with the name of a super-journal at its end."""
    with received(original, tmp_path) as (study, words), pytest.raises(InputError, match="delete another file"):
        magic, name = bytes.fromhex("d9d505f920a163d7"), bytes(words["mine"] / "private.txt")
        [(pages,)] = execute("mlflow.db", "PRAGMA page_count")
        header = (magic + struct.pack(">5I", 0, 0, pages, 512, 4096)).ljust(512, b"\0")
        Path("mlflow.db-journal").write_bytes(
            header + bytes(4) + name + struct.pack(">2I", len(name), sum(name)) + magic
        )
        study.sync()


COLUMNS = [
    *(("runs", name) for name in ("artifact_uri", "run_uuid", "experiment_id", "status", "start_time")),
    *(("experiments", name) for name in ("artifact_location", "experiment_id", "lifecycle_stage", "name")),
    *(("logged_models", name) for name in ("artifact_location", "model_id", "source_run_id")),
    *((table, name) for table in ("tags", "params", "latest_metrics") for name in ("key", "value")),
    ("alembic_version", "version_num"),
]
LOCATIONS = [pair for pair in COLUMNS if pair[1].startswith("artifact")]
VALUES = st.sampled_from([*PLACES, "payload", "payload:run", "' OR 1 --", "", None, -1, b"\xff"])
#: Each sets a column in every row or in one. Where the row has a key, the tables that refer to it are left behind.
EDITS = st.tuples(st.sampled_from(LOCATIONS) | st.sampled_from(COLUMNS), VALUES, st.integers(0, 3))
CUTS = st.none() | st.none() | st.tuples(st.floats(0, 1), st.binary(max_size=64))


@settings(max_examples=40)
@given(edits=st.lists(EDITS, max_size=3), dropped=st.sampled_from([None] * 6 + ["runs", "inputs"]), cut=CUTS)
def test_sync_of_a_damaged_or_hostile_database_ends_plainly(original, tmp_path_factory, edits, dropped, cut):
    with received(original, tmp_path_factory.mktemp("sent")) as (study, words):
        for (table, column), value, row in edits:
            value = value.format(**words) if isinstance(value, str) else value
            with contextlib.suppress(sqlite3.IntegrityError):
                execute("mlflow.db", f"UPDATE OR IGNORE {table} SET {column} = ? WHERE ? IN (0, rowid)", value, row)
        if dropped:
            execute("mlflow.db", f"DROP TABLE {dropped}")
        if cut:  # bytes are overwritten, or the file ends there
            content = Path("mlflow.db").read_bytes()
            at, patch = int(cut[0] * len(content)), cut[1]
            Path("mlflow.db").write_bytes(content[:at] + (patch and patch + content[at + len(patch) :]))
        result = CliRunner().invoke(app, ["sync", "--storage", str(study.folder)])
        is_explained = type(result.exception) is OSError and str(result.exception).startswith("MLflow cannot be")
        assert is_explained or isinstance(result.exception, SystemExit | InputError | None), result.exception
        assert len(result.stderr.splitlines()) <= 1, result.stderr
