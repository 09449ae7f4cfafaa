"""A bundle, as its reader finds it."""

import base64
import contextlib
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from trials import train

from robust_rllib import InputError, bundle, evaluate, load_policy, load_results, report
from robust_rllib.runner.preflight import preflight
from robust_rllib.runner.winner import store_winner
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Failure
from robust_rllib.store.store import Store

PLANT = """\
import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

from sent_units import GAIN

PASSWORD = "written-in-the-source"
open("imported", "w").close()


class Plant(CartPoleEnv):
    def __init__(self, offsets, api_key):
        super().__init__()
        self.pay = GAIN * np.loadtxt(offsets).sum() + np.loadtxt("own.csv")
        open("login.txt").read()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.pay), *rest


gym.register("Sent-v0", Plant, max_episode_steps=50)
"""
STUDY = """\
base:
  env: "sent_plant:Sent-v0"
  env_kwargs: {{offsets: {}, api_key: written-in-the-keys}}
  env_steps: 400
  evaluation: {{episodes: 2}}
  algorithm: {{type: ppo, train_batch_size: 200, policy_steps: 1, value_steps: 1}}
"""
GRID = """\
seeds: 2
base: {env: CartPole-v1, env_steps: 1000, algorithm: {type: ppo}}
axes:
  method: {plain: {}, tuned: {algorithm: {gamma: 0.9}}}
report: {compare: method, baseline: plain}
"""
SEARCH = GRID + "search: {space: {algorithm.lr: {grid: [0.1, 0.01]}}, only: {method: tuned}, confirm_seeds: 2}\n"


def score(trial):
    return int(trial.id[:2], 16)


def tables_in(storage, study="study"):
    folder = Path(storage, "reports", study)
    return {each.name: each.read_text() for each in (folder / "trials.csv", *folder.glob("tables/*"))}


@contextlib.contextmanager
def unpacked(path):
    zipfile.ZipFile(path).extractall(folder := Path(path).absolute().parent.parent / "reader")
    with contextlib.chdir(folder):
        yield folder


def everything_in(path):
    """With what the page holds in base64."""
    with zipfile.ZipFile(path) as archive:
        content = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    return content + b"".join(map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", content)))


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    for name in ("sent_plant", "sent_units"):
        sys.modules.pop(name, None)


def test_a_bundle_of_a_users_plant_holds_no_secret_and_no_path_and_runs_nothing(project, tmp_path, ray_session):
    (data := tmp_path / "data").mkdir()
    (data / "offsets.txt").write_text("1 2\n")
    own = {"sent_plant.py": PLANT, "sent_units.py": "GAIN = 2", "own.csv": "3", "login.txt": "read-from-a-file"}
    for name, text in (own | {"study.yaml": STUDY.format(data / "offsets.txt"), "unused.py": ""}).items():
        Path(name).write_text(text)
    preflight(experiment := load_experiment("study.yaml"))
    [trial] = Plan(experiment, store := Store("results")).trials
    record = train(trial, store, folders=[str(project)])
    report("study.yaml")

    made = bundle("study.yaml")
    content = everything_in(made)
    for private in (str(tmp_path), sys.prefix, "written-in-the", "read-from-a-file", "unused.py"):
        assert private.encode() not in content
    assert [Path(each).name for each in made.own_files] == ["offsets.txt", "own.csv", "sent_plant.py", "sent_units.py"]
    assert all(each in " ".join(made.notes) for each in ("In sent_plant.py, ***", "login.txt is left out", "a secret"))
    with unpacked(made) as folder:
        assert list(load_results("study").trials["return"]) == [record.score]
        assert "list of files" not in repr(report("study"))
        assert tables_in("results")["trials.csv"] == tables_in(project / "results")["trials.csv"]
        assert load_policy("study").act(np.zeros(4, np.float32)) in (0, 1)
        for name in ("study", record.id):
            with pytest.raises(InputError, match="add --trust"):
                evaluate(name)
        assert not list(folder.rglob("imported"))
        assert f"offsets: {made.own_files[0]}" in Path("experiment/study.yaml").read_text()


@pytest.mark.parametrize("options", [{}, {"seeds": 3, "only": ["method=tuned"], "sets": ["env_steps=500"]}])
def test_the_tables_are_the_same_and_other_studies_stay_behind(project, fill, options):
    Path("study.yaml").write_text(GRID)
    Path("private.yaml").write_text(GRID.replace("CartPole", "Acrobot"))
    others = fill("results", "private.yaml", score).ids
    state = fill("results", "study.yaml", lambda trial: score(trial) if trial.seed != 1 else None, **options)
    state.store.fail(state.missing[0].id, Failure(message="it broke", traceback=f'File "{project}/x.py"'))
    report("study.yaml", **options)
    made = bundle("study.yaml", **options)
    assert not any(each.encode() in everything_in(made) for each in (*others, "private", str(project)))
    assert "The study is not finished" in made.notes[0]
    with unpacked(made):
        assert tables_in("results") == tables_in(project / "results")
        report("study")
        assert tables_in("results") == tables_in(project / "results")


def test_no_path_travels_in_a_failure_or_a_damaged_record(project, fill, tmp_path):
    Path("study.yaml").write_text(GRID)
    state = fill(tmp_path / "elsewhere", "study.yaml", lambda trial: None if trial.seed else 1, curves=False)
    state.store.fail(state.missing[0].id, Failure(message=f"{sys.prefix}/lib/x.so broke"))
    state.store.files.write(f"records/{state.missing[1].id}.json", b"")
    content = everything_in(bundle("study.yaml", tmp_path / "elsewhere")).decode("latin-1")
    assert "/x.so broke" in content and "is damaged" in content
    assert sys.prefix not in content and str(tmp_path) not in content


def test_a_search_travels_with_its_confirmation_and_its_marks(project, fill):
    Path("study.yaml").write_text(SEARCH)
    winner = store_winner(fill("results", "study.yaml", score, curves=False))
    fill("results", "results/winners/study-winner.yaml", score, curves=False)
    Path("final.yaml").write_text(GRID.replace("0.9", f"0.9, lr: {winner.cells[1].setting.algorithm.lr}"))
    fill("results", "final.yaml", score, curves=False)
    for study in ("study", "final"):
        report(f"{study}.yaml")
        with unpacked(bundle(f"{study}.yaml")):
            report(study)
            assert tables_in("results", study) == tables_in(project / "results", study)
            assert Path("experiment/study-winner.yaml").exists() == (study == "study")
        (project.parent / "reader").rename(project.parent / study)
    assert "used in a search" in tables_in("results", "final")["trials.csv"]


def test_a_file_that_a_trial_only_listed_stays_behind(project, fill):
    Path("study.yaml").write_text(GRID)
    for name in ("read.csv", "salaries.csv"):
        Path(name).write_text("123456")
    used = UserCode().fingerprints(["the file *.csv", "the file read.csv"])
    state = fill("results", "study.yaml", score, curves=False)
    for record in state.records.values():
        state.store.finish(record.model_copy(update={"origin": record.origin.model_copy(update={"code": used})}))
    made = bundle("study.yaml")
    assert made.own_files == ["read.csv"] and "listed the files *.csv" in made.notes[0]


def test_a_store_cannot_have_a_private_file_packed(project, fill):
    Path("study.yaml").write_text(GRID)
    Path("salaries.csv").write_text("123456")
    state = fill("results", "study.yaml", score, curves=False)
    for record in state.records.values():
        origin = record.origin.model_copy(update={"code": {"the file salaries.csv": "a guess"}})
        state.store.finish(record.model_copy(update={"origin": origin}))
    assert not bundle("study.yaml").own_files


@pytest.mark.parametrize(
    ("output", "message"),
    [("study.yaml", "is not a zip file"), ("a.tar.gz", "a bundle is a zip file"), ("no/a.zip", "folder is missing")],
)
def test_an_output_that_would_do_harm_is_refused(project, command, output, message):
    Path("study.yaml").write_text(GRID)
    status, printed = command("bundle", "study.yaml", "--output", output)
    assert status == 2 and message in printed and Path("study.yaml").read_text() == GRID
