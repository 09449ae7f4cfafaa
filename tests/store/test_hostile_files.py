"""Each command on stores with damaged and hostile files. None runs code, writes outside or ends in a traceback."""

import contextlib
import io
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import in_this_process
from hypothesis import given, settings
from hypothesis import strategies as st

from robust_rllib import GDRC, CorrectedEnv
from robust_rllib.errors import InputError
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.checkpoints import read_state, write_state
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store
from robust_rllib.store.unpickling import Allowed

STORED, ID = Path(__file__).parent / "format-5", "93d652223f758401"
EXAMPLES = int(os.environ.get("HOSTILE_EXAMPLES", 1))  # raise it to search further
ODD = [None, True, -1, 0, 0.5, 1e308, 10**400, float("nan"), "", "\0\ud800", [], [[]], {}, {"type": 1}]
HOSTILE = ["trap:Pendulum-v1", "store.trap:Thing", "../outside/precious", "<script>", [{"type": "trap:Wrapper"}]]
GONE = object()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("outside/sprung",)


def places(tree, path=()):
    """The path of every value, but for those after the first two of a list."""
    yield path
    keys = tree if isinstance(tree, dict) else range(min(len(tree), 2)) if isinstance(tree, list) else ()
    for key in keys:
        yield from places(tree[key], (*path, key))


def with_one_value_spoilt(data, tree, values):
    *above, last = data.draw(st.sampled_from(list(places(tree))[1:]))
    owner = tree
    for key in above:
        owner = owner[key]
    owner[last] = data.draw(st.sampled_from([GONE, *values]))
    if owner[last] is GONE:
        del owner[last]
    return tree


def spoil_bytes(data, path):
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content) - 1))
    rest = content[start + 1 :] * data.draw(st.booleans())
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=2)) + rest)


def spoil_content(data, path):
    arrays = [np.zeros(0), np.ones((2, 2)), np.array("a"), np.array([np.nan]), np.array([Trap()])]
    match path.suffix:
        case ".json":
            path.write_text(json.dumps(with_one_value_spoilt(data, json.loads(path.read_text()), ODD + HOSTILE)))
        case ".npz":
            np.savez(path, **with_one_value_spoilt(data, dict(np.load(path)), arrays))
        case ".parquet":
            table = pq.read_table(path)
            odd = [["a", "b"], [None, 1.0], [-1e308, 1e308], [np.inf, np.nan], [2.0, 1.0], [0.0, 0.0]]
            columns = {name: tuple(values) for name, values in table.to_pydict().items()}
            pq.write_table(pa.table(with_one_value_spoilt(data, columns, odd), metadata=table.schema.metadata), path)
        case ".zip":
            state = read_state(io.BytesIO(path.read_bytes()), Allowed())
            with path.open("wb") as stream:
                write_state(stream, with_one_value_spoilt(data, state, ODD + arrays + [Trap()]))


@contextlib.contextmanager
def spoilt_store(data, folder, patterns):
    """In the working folder. Afterwards nothing may have been imported, or changed beside the store."""
    shutil.rmtree(folder, ignore_errors=True)
    store = shutil.copytree(STORED, folder / "store")
    (store / "redo/requests").mkdir(parents=True)
    (store / "redo/requests/0a.json").write_text(json.dumps({"format": 5, "scope": "all", "replaces": {ID: 1}}))
    Store(str(store)).note_code({"trap": "1"})
    (folder / "outside").mkdir()
    (folder / "outside/precious.onnx").write_text("precious")
    for trap in (folder / "trap.py", store / "trap.py"):
        trap.write_text("import os; os.mkdir('outside/sprung')")
    path = data.draw(st.sampled_from(sorted(path for each in patterns for path in store.glob(each))))
    data.draw(st.sampled_from([spoil_content, spoil_content, spoil_content, spoil_bytes]))(data, path)
    with contextlib.chdir(folder):
        yield store
    assert {path.name for path in folder.iterdir()} <= {"store", "outside", "trap.py", f"{ID}.onnx"}
    assert [path.read_text() for path in (folder / "outside").iterdir()] == ["precious"]


RECORD, POLICY, CURVE = f"records/{ID}.json", f"policies/{ID}.npz", f"curves/{ID}.parquet"
OTHERS = ["studies/*/*.json", "redo/requests/*.json", "code/*.json"]


@pytest.mark.parametrize(
    ("words", "patterns", "examples"),
    [
        (["plan", STORED / "study.yaml"], [RECORD, *OTHERS], 60),
        (["evaluate", ID, "--episodes", 1, "--max-steps", 5], [RECORD, POLICY, *OTHERS], 60),
        (["evaluate", STORED / "study.yaml", "--episodes", 1, "--max-steps", 5], [RECORD, "policies/*"], 30),
        (["export", ID], [RECORD, POLICY], 60),
        pytest.param(["report", STORED / "study.yaml"], [RECORD, CURVE, OTHERS[0]], 10, marks=pytest.mark.slow),
        pytest.param(["sync"], [RECORD, CURVE, *OTHERS], 10, marks=pytest.mark.slow),
    ],
    ids=["plan", "evaluate an id", "evaluate an experiment", "export", "report", "sync"],
)
def test_a_command_ends_with_its_result_or_a_message(tmp_path, capsys, monkeypatch, words, patterns, examples):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folders = (tmp_path / str(number) for number in range(10**6))  # MLflow keeps a connection to each

    @settings(max_examples=examples * EXAMPLES)
    @given(st.data())
    def check(data):
        with spoilt_store(data, next(folders), patterns):
            status, output = in_this_process(capsys, *words, "--storage", "store")
        assert status in (0, 1, 2) and output and "Traceback" not in output

    check()


@settings(max_examples=25 * EXAMPLES)
@given(st.data())
def test_a_checkpoint_resumes_or_is_refused(tmp_path, ray_session, data):
    with spoilt_store(data, tmp_path / "folder", ["checkpoints/*/*.zip"]) as folder:
        store = Store(str(folder))
        for trial in Plan(load_experiment(str(STORED / "study.yaml")), store).missing:
            try:
                run = TrialRun(trial, store, checkpoint_seconds=1000)
            except InputError as error:
                assert "checkpoint" in str(error) and store.checkpoints(trial.id).steps() == [1000]
            else:
                run.close()


@pytest.fixture(scope="module")
def wrapper():
    env = CorrectedEnv(gym.make("Pendulum-v1"), GDRC(candidates=[2, 4]), update_every=20)
    env.reset(seed=0)
    for _ in range(23):
        env.step(np.zeros(1, np.float32))
    return env


@settings(max_examples=60 * EXAMPLES)
@given(st.data())
def test_a_saved_wrapper_loads_or_is_refused(tmp_path, wrapper, data):
    (tmp_path / "outside").mkdir(exist_ok=True)
    wrapper.save(path := tmp_path / "saved.zip")
    data.draw(st.sampled_from([spoil_content, spoil_bytes]))(data, path)
    env = CorrectedEnv(gym.make("Pendulum-v1"), GDRC(candidates=[2, 4]), update_every=20)
    with contextlib.chdir(tmp_path):
        try:
            env.load(path)
        except InputError as error:
            assert "saved.zip" in str(error)
    assert not list((tmp_path / "outside").iterdir())


def test_an_archive_that_could_unpack_to_any_size_is_not_opened(tmp_path):
    store = Store(str(tmp_path))
    (tmp_path / "policies").mkdir()
    np.savez_compressed(tmp_path / "policies/a.npz", format=6, weights=np.zeros(10**6))
    with pytest.raises(InputError, match="compressed"):
        store.arrays("policies", "a")
    with zipfile.ZipFile(path := tmp_path / "saved.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("format.json", " " * 10**6)
    with pytest.raises(InputError, match="compressed"):
        CorrectedEnv(gym.make("Pendulum-v1"), GDRC()).load(path)
