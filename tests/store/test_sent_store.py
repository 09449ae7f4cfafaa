"""A store that someone else made runs no code, and leads to no file outside itself."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import in_this_process

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.records import Candidate
from robust_rllib.store.store import Store

ID = "93d652223f758401"
PLANT = "import gymnasium\nopen('imported', 'w').close()\n"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that holds the store `sent`, its experiment, and the user's own `mine`."""
    shutil.copytree(Path(__file__).parent / "format-5", tmp_path / "sent")
    shutil.copy(tmp_path / "sent/study.yaml", tmp_path)
    (tmp_path / "mine/figures").mkdir(parents=True)
    for name in ("index.html", "figures/plot.png"):
        (tmp_path / "mine" / name).write_text("precious")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda *words: in_this_process(capsys, *words, "--storage", tmp_path / "sent")
    sys.modules.pop("sent_plant", None)
    assert [path.read_text() for path in (tmp_path / "mine").rglob("*.*")] == ["precious"] * 2


def edit(setting=(), **fields):
    record = json.loads((path := Path(f"sent/records/{ID}.json")).read_text())
    path.write_text(json.dumps(record | {"setting": record["setting"] | dict(setting)} | fields))


@pytest.mark.parametrize(
    "keys",
    [
        {"env": "sent.extra:Pendulum-v1"},
        {"env": "sent_plant:Pendulum-v1"},
        {"wrappers": [{"type": "sent.extra:Wrapper"}]},
        {"wrappers": [{"type": "RecordVideo", "video_folder": "imported"}]},
        {"env_kwargs": {"g": {"from_env": "HOME"}}},
    ],
)
def test_evaluate_makes_nothing_that_only_the_record_names(command, keys):
    for name in ("sent/extra.py", "sent_plant.py"):
        Path(name).write_text(PLANT)
    Path("sent/own.yaml").write_text(json.dumps({"base": {"env": "Pendulum-v1", "env_steps": 1} | keys}))
    edit(keys)
    status, output = command("evaluate", ID)
    assert status == 2 and "--trust" in output
    assert command("evaluate", "study.yaml", "--only", "method=PPO")[0] == 0  # in the experiment's own environment
    assert command("export", ID)[0] == 0
    assert not Path("imported").exists()


@pytest.mark.parametrize("how", ["own experiment", "--trust"])
def test_evaluate_makes_what_the_user_names(command, how):
    Path("sent_plant.py").write_text(PLANT)
    edit({"env": "sent_plant:Pendulum-v1"})
    if how != "--trust":
        Path("own.yaml").write_text("base: {env: 'sent_plant:Pendulum-v1', env_steps: 1, algorithm: {type: ppo}}")
    assert command("evaluate", ID, *[how] * (how == "--trust"))[0] == 0
    assert Path("imported").exists()


def test_an_experiment_file_inside_the_store_vouches_for_nothing(command, monkeypatch):
    Path("sent/sent_plant.py").write_text(PLANT)
    Path("sent/own.yaml").write_text("base: {env: 'sent_plant:Pendulum-v1', env_steps: 1, algorithm: {type: ppo}}")
    edit({"env": "sent_plant:Pendulum-v1"})
    monkeypatch.chdir("sent")
    assert command("evaluate", ID)[0] == 2
    assert not Path("imported").exists()


@pytest.mark.parametrize("link", ["reports", "reports/study", "reports/study/figures", "reports/study/index.html"])
def test_report_follows_no_link_out(command, link):
    (path := Path("sent", link)).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(Path({"figures": "mine/figures", "index.html": "mine/index.html"}.get(path.name, "mine")).resolve())
    status, output = command("report", "study.yaml")
    assert status == 2 and "symbolic link" in output


def test_export_takes_no_name_from_a_record_and_writes_through_no_link(command):
    Path(f"{ID}.onnx").symlink_to("mine/index.html")
    assert command("export", ID)[0] == 0
    for name in ("mine/policy", "e3739dd0ec5b7f9a"):
        edit(id=name)
        status, output = command("export", ID)
        assert status == 2 and f"{ID}.json is damaged" in output


def test_an_encoder_reads_no_other_file(command):
    weights = onnx.numpy_helper.from_array(np.zeros(2, np.float32), "weights")
    onnx.external_data_helper.set_external_data(weights, "mine/index.html")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "encoder", [], [], [weights]))
    store = Store("sent")
    encoder = {"encoder": np.frombuffer(model.SerializeToString(), np.uint8)}
    store.write_arrays("policies", ID, store.arrays("policies", ID) | encoder)
    assert "its encoder reads another file" in command("export", ID)[1]


def test_a_pipe_in_place_of_a_file_is_not_waited_for(command):
    (path := Path(f"sent/policies/{ID}.npz")).unlink()
    os.mkfifo(path)
    assert command("export", ID)[0] == 2


@pytest.mark.parametrize("values", [{"env": "sent.extra:Pendulum-v1"}, {"algorithm.lr": 5.0}])
def test_a_search_takes_no_candidate_from_outside_its_space(write, tmp_path, values):
    search = "search: {method: optuna, candidates: 2, space: {algorithm.lr: {log_uniform: [0.001, 0.01]}}}"
    base = "seeds: 2\nbase: {env: Pendulum-v1, env_steps: 1, algorithm: {type: ppo}}"
    experiment, store = load_experiment(write(f"{base}\n{search}")), Store(str(tmp_path / "sent"))
    name = search_id(experiment, experiment.cells[0])
    store.write_candidates(name, [Candidate(values={"algorithm.lr": 0.01})])
    assert len(Plan(experiment, store).trials) == 2
    store.write_candidates(name, [Candidate(values={"algorithm.lr": 0.01} | values)])
    with pytest.raises(DamagedFile, match="not in the search's space"):
        Plan(experiment, store)


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "/outside"])
def test_no_name_leaves_the_store(tmp_path, name):
    files = Store(str(tmp_path / "store")).files
    for act in (lambda name: files.write(name, b""), files.read, files.delete, files.delete_folder):
        with pytest.raises(InputError, match="leads out of the store"):
            act(name)
