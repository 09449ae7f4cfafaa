"""A store can be copied, moved and oddly named, and a tracking URI that cannot work is refused."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

import pytest
from command import cli
from jobs import until
from local_cluster import free_port
from mirrored import Mirrored, contents

from robust_rllib.errors import InputError
from robust_rllib.store.store import Store
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server

ODD = "why? 50%20 #1 é結果"
# In a process of its own, since MLflow remembers where artifacts were.
READ_BACK = """
import sys, tempfile, mlflow, numpy
mlflow.set_tracking_uri(sys.argv[1])
[summary] = mlflow.search_runs(search_all_experiments=True, filter_string="run_name = 'Summary'", output_format="list")
print(mlflow.artifacts.load_text(f"runs:/{summary.info.run_id}/index.html"))
for uri in sys.argv[2:]:
    with tempfile.TemporaryDirectory() as copy:  # MLflow misreads %20 when it loads a model in place
        model = mlflow.pyfunc.load_model(uri, dst_path=copy if "%2520" in sys.argv[1] else None)
    print(model.predict({"x": numpy.float32([[2]])})["y"].item())
"""


def publish(study):
    """A finished trial, a summary, and a registered model that negates its input. Returns the model's two URIs."""
    study.train([3, 2, 1])
    study.finish(50)
    study.report("first")
    study.sync()
    uri = study.export()
    study.client.create_registered_model("best")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", study.server.uri)  # where the registry looks for the model
        study.client.create_model_version("best", uri)
    return uri, "models:/best/1"


def read_back(study, *models):
    words = [sys.executable, "-c", READ_BACK, study.server.uri, *models]
    result = subprocess.run(words, capture_output=True, text=True, cwd=study.folder.parent)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_copy_leaves_the_original_alone_and_outlives_it(study, tmp_path):
    study.as_released([3, 2, 1], 50, method="A")
    models = publish(study)
    study.client.log_text(study.only_run.info.run_id, "mine", "mine.txt")
    before = contents(study.folder)

    copy = Mirrored(shutil.copytree(study.folder, tmp_path / "copy"))
    copy.finish(70, finished_at=3e9)
    copy.report("second")
    copy.sync()
    assert contents(study.folder) == before
    shutil.rmtree(study.folder)
    assert read_back(copy, *models) == ["second", "-2.0", "-2.0"]
    assert copy.folder.joinpath("mlflow-artifacts/study", copy.only_run.info.run_id, "artifacts/mine.txt").exists()


@pytest.mark.slow
def test_a_store_moves_between_odd_paths_and_its_dashboard_opens(study_at, tmp_path):
    study = study_at(tmp_path / "from" / ODD)
    models = publish(study)
    assert [path.name for path in (tmp_path / "from").iterdir()] == [ODD]

    moved = Mirrored(study.folder.rename(tmp_path / "from" / f"{ODD} 'too'"))
    result = cli("sync", "--storage", moved.folder)
    assert "0 trials updated" in result.stdout, result.stderr
    assert list((tmp_path / "from").iterdir()) == [moved.folder]
    assert read_back(moved, *models) == ["first", "-2.0", "-2.0"]

    port = free_port()
    command = result.stdout.partition("Dashboard: ")[2].splitlines()[0]
    [summary] = moved.runs(query="run_name = 'Summary'")
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    words = ["env", *shlex.split(command), f"--port={port}", "--workers=1"]
    dashboard = subprocess.Popen(words, env=variables, cwd=tmp_path, start_new_session=True)

    def listens():
        assert dashboard.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listens)
        with urlopen(f"http://127.0.0.1:{port}/get-artifact?path=index.html&run_uuid={summary.info.run_id}") as page:
            assert page.read() == b"first"
        # That dashboard is a server too, through which a copy could reach this store's artifacts.
        copy = Mirrored(shutil.copytree(moved.folder, tmp_path / "copy"), f"http://127.0.0.1:{port}")
        with pytest.raises(InputError, match="belongs to the store at"):
            copy.sync()
    finally:
        os.killpg(dashboard.pid, signal.SIGKILL)
        dashboard.wait()


def test_an_outside_database_follows_a_move_and_refuses_a_second_copy(study_at, empty_database, tmp_path):
    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path)}"
    study = study_at(tmp_path / "store", uri)
    models = publish(study)
    before = contents(study.folder)

    copy = Mirrored(shutil.copytree(study.folder, tmp_path / "copy"), uri)
    copy.finish(70, finished_at=3e9)
    copy.report("second")
    with pytest.raises(InputError, match=f"belongs to the store at .*{study.folder}.*a database of its own"):
        copy.sync()
    assert (contents(study.folder), study.histories()["return"]) == (before, [50])

    shutil.rmtree(study.folder)
    copy.sync()
    assert not study.folder.exists()
    assert read_back(copy, *models) == ["second", "-2.0", "-2.0"]


def test_an_experiment_keeps_the_location_that_a_user_gave_it(study_at, empty_database, tmp_path):
    study = study_at(tmp_path / "store", f"sqlite:///{shutil.copy(empty_database, tmp_path)}")
    (chosen := tmp_path / "team/mlflow-artifacts/study").mkdir(parents=True)
    study.client.create_experiment("study", chosen.as_uri())
    study.report("first")
    study.sync()
    assert [page.read_text() for page in chosen.rglob("index.html")] == ["first"]


def test_a_store_whose_path_has_an_escape_deletes_its_own_figures_only(study_at, tmp_path):
    study = study_at(tmp_path / "a b")
    study.report("first")
    study.store.files.write("reports/study/figures/old.png", b"")
    study.sync()
    before = contents(study.folder)
    copy = Mirrored(shutil.copytree(study.folder, tmp_path / "a%20b"))
    copy.report("second")
    copy.store.files.delete("reports/study/figures/old.png")
    copy.sync()
    assert contents(study.folder) == before and not list(copy.folder.rglob("old.png"))


def test_a_study_with_the_name_of_mlflows_first_experiment_keeps_its_artifacts_in_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store(str(tmp_path / "store"))
    experiment = Mirror(Server.choose(None, store), store, "Default").client.get_experiment("0")
    assert experiment.artifact_location == (tmp_path / "store/mlflow-artifacts/Default").as_uri()


def test_the_stores_own_database_is_the_default_however_it_is_named(study, tmp_path, monkeypatch):
    study.finish(50)
    study.sync()
    monkeypatch.chdir(tmp_path)
    copy = Mirrored(shutil.copytree(study.folder, tmp_path / "copy"), "sqlite:///copy/mlflow.db")
    copy.sync()
    assert copy.only_run.info.artifact_uri.startswith(copy.folder.as_uri())


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        *(
            (uri, "Databricks")
            for uri in ("databricks", "databricks://profile", "databricks-uc", "uc:http://localhost")
        ),
        *((uri, "nor an installed plugin") for uri in ("s3://bucket/x", "localhost:5000", "postgres://localhost/x")),
        *((uri, "no SQLite file") for uri in ("sqlite://", "sqlite:///:memory:", "sqlite://mlflow.db")),
        ("mlruns", "a folder"),
        ("http:/localhost", "no server"),
        ("http://me:hunter2@localhost:port", "malformed"),
        ("postgresql+nothing://me:hunter2@localhost/x", "driver"),
        ("sqlite+aiosqlite:///x.db", "asynchronous"),
    ],
)
def test_a_tracking_uri_that_cannot_work_is_refused(tmp_path, uri, cause):
    with pytest.raises(InputError, match=f"{cause}.*http://HOST:PORT") as refusal:
        Server.choose(uri, Store(str(tmp_path)))
    assert "hunter2" not in str(refusal.value)
