"""Whatever a log holds, the command runs none of it, keeps to its folders, and ends in a result or a message."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import OPTIONS, PACKERS, clean_log, npz_of
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.serialization import serialize_space
from typer.testing import CliRunner

from robust_rllib.audit.output import page
from robust_rllib.cli import app
from robust_rllib.errors import InputError
from robust_rllib.rewards.correctors.mrc import MRC

LOG = clean_log(500).assign(checked=lambda log: log.reward[::10], remark="ok")
TEXT = LOG.to_csv(index=False).encode()
ANSWERS = LOG[:40].assign(row=range(40), true_reward=LOG.reward).to_csv(index=False).encode()
ARRAYS = {name: column.to_numpy(str if name == "remark" else None) for name, column in LOG.items()}
SPEC = gym.envs.registration.EnvSpec("Trap-v0", "trap:Env").to_json()
WORDS = ['"', '""', ",", ";", "\n", "\r", "\0", "\x1b[2J", "=1+1", "1e999", "-1e308", "nan", "../trap.py", "trap:Env"]
FEW = settings(max_examples=12)
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")  # by the scatter of an untrained model


class Trap:
    def __reduce__(self):
        return __import__, ("trap",)


@pytest.fixture(autouse=True)
def without_training(monkeypatch):
    """The networks and the charts take most of an audit's time, and never see a file."""
    monkeypatch.setattr(MRC, "fit_once", lambda self, rows: None)
    monkeypatch.setattr(page, "_pictures", lambda draw, result: {"wide": b"", "narrow": b""})


@contextlib.contextmanager
def workplace():
    """A folder with a module that would be found if it were imported."""
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name), pytest.MonkeyPatch.context() as patch:
        Path("trap.py").write_text("open('sprung', 'w').close()\n")
        patch.syspath_prepend(name)
        patch.delitem(sys.modules, "trap", raising=False)
        yield


def outside_the_output():
    return {file: file.is_file() and file.read_bytes() for file in Path().rglob("*") if file.parts[0] != "out"}


def audit(*words):
    """What it printed, or its message."""
    before = outside_the_output()
    try:
        result = CliRunner().invoke(app, ["audit", *words, "--output", "out"], catch_exceptions=False)
        assert result.exit_code == 0 and Path("out/index.html").exists()
        text = result.stdout
    except InputError as error:
        assert not list(Path("out").glob("*"))
        text = str(error)
    assert outside_the_output() == before and "\x1b" not in text
    return text


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        near = st.integers(0, 200)  # formats keep their structure at their ends
        at = max(0, draw(st.integers(0, len(content)) | near | near.map(len(content).__sub__)))
        piece = draw(st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=4))
        content = content[:at] + piece + content[at + draw(st.sampled_from([len(piece)] * 4 + [0, 50, 10**6])) :]
    return content


def parquet_of(table):
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


FILES = {
    "log.csv": TEXT,
    "log.parquet": parquet_of(pa.table(ARRAYS)),
    "log.npz": npz_of(**ARRAYS),
    **{f"log.csv.{suffix}": pack(TEXT) for suffix, pack in PACKERS.items()},
}


@pytest.mark.parametrize("name", FILES)
@FEW
@given(data=st.data())
def test_a_damaged_log(name, data):
    with workplace():
        Path(name).write_bytes(data.draw(damaged(FILES[name])))
        audit(name, *OPTIONS, "--trusted", "checked")


@FEW
@given(damaged(ANSWERS))
def test_a_damaged_list_of_answers(content):
    with workplace():
        Path("log.csv").write_bytes(TEXT)
        Path("answers.csv").write_bytes(content)
        audit("log.csv", *OPTIONS, "--trusted", "answers.csv")


@FEW
@given(st.sampled_from(["log.csv", "answers.csv"]), st.integers(0, 8), st.sampled_from(WORDS), st.integers(1, 41))
def test_hostile_cells(name, column, word, step):
    files = {"log.csv": TEXT, "answers.csv": ANSWERS}
    rows = [line.split(b",") for line in files[name].splitlines()]
    for row in rows[step % 41 :: step]:
        row[column % len(row)] = word.encode()
    with workplace():
        for each, content in (files | {name: b"\n".join(map(b",".join, rows))}).items():
            Path(each).write_bytes(content)
        audit("log.csv", *OPTIONS, "--trusted", "answers.csv")


CELLS = [
    pa.array([None] * 500),
    pa.array([b"\xff"] * 500).view(pa.string()),
    pa.array([b"\xff"] * 500),
    pa.array([2**62] * 500, pa.timestamp("ms", "../trap.py")),
    pa.array([[2**62]] * 500, pa.list_(pa.timestamp("ms"))),
    pa.array([{"a": 1}] * 500),
    pa.array([[], [1.0]] * 250),
    pa.array([[0.0] * 2001] * 500),
    pa.array(["\x1b[2J", "=1"] * 250, pa.string_view()),
    pa.array(["a", None] * 250).dictionary_encode(),
    pa.array([1e308, -1e308] * 250),
    pa.array(np.arange(500, dtype=np.float16)),
]


@settings(max_examples=25)
@given(st.sampled_from([*ARRAYS, "obs_\x1b[2J"]), st.sampled_from(range(len(CELLS))))
def test_hostile_parquet_columns(name, kind):
    with workplace():
        Path("log.parquet").write_bytes(parquet_of(pa.table(ARRAYS | {name: CELLS[kind]})))
        audit("log.parquet", *OPTIONS, "--trusted", "checked")


@FEW
@given(
    st.sampled_from([*ARRAYS, "../obs_z"]),
    st.sampled_from(["f2", ">i8", "c8", "g", "?", "S2", "U2", "M8[Y]", "m8[s]", "i1,f4"]),
    st.sampled_from([(), (0,), (500,), (501,), (500, 0), (500, 2, 2)]),
)
def test_hostile_arrays(name, dtype, shape):
    with workplace():
        arrays = ARRAYS | {name: np.ones(shape, int).astype(dtype), "infos": np.array([Trap()] * 500)}
        Path("log.npz").write_bytes(npz_of(**arrays))
        audit("log.npz", *OPTIONS, "--trusted", "checked")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder, box = tmp_path_factory.mktemp("minari"), gym.spaces.Box(-9, 9, (1,), float)
    for form in "hdf5", "arrow":
        (folder / form).mkdir()
        storage = MinariStorage.new(folder / form / "data", box, box, data_format=form)
        seen, ended = np.append(ARRAYS["obs_x"], 0)[:, None], np.zeros(500, bool)
        storage.update_episodes([EpisodeBuffer(0, 0, None, seen, ARRAYS["push"][:, None], LOG.reward, ended, ended)])
        describe(folder / form, env_spec=SPEC, eval_env_spec=SPEC, dataset_id="trap-v0", minari_version="0.5.0")
    return folder


def describe(dataset, **changes):
    path = Path(dataset, "data/metadata.json")
    described = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in described.items() if value is not None}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Page: "),
        ({"observation_space": None}, "finding them would run code that it names"),
        ({"action_space": None}, "finding them would run code that it names"),
        ({"observation_space": serialize_space(gym.spaces.Box(0, 255, (32, 32), np.uint8))}, "holds images"),
        ({"total_steps": 600}, "should have 600 steps, and has 500"),
        ({"total_steps": 10**12}, "too large"),
    ],
)
def test_nothing_that_a_minari_dataset_names_is_run(datasets, changes, message):
    with workplace():
        describe(shutil.copytree(datasets / "hdf5", "set"), **changes)
        assert message in audit("set")


@pytest.mark.parametrize("way", ["link", "raw bytes", "virtual", "symbolic link"])
def test_a_minari_dataset_reads_nothing_outside_its_folder(datasets, way):
    with workplace():
        path = Path(shutil.copytree(datasets / "hdf5", "set"), "data/main_data.hdf5")
        other, key = str(Path(shutil.copy(path, "other")).absolute()), "episode_0/rewards"
        with h5py.File(path, "a") as file:
            del file[key]
            if way == "link":
                file[key] = h5py.ExternalLink(other, key)
            elif way == "raw bytes":
                file.create_dataset(key, (500,), "u1", external=other)
            elif way == "virtual":
                layout = h5py.VirtualLayout((500,), float)
                layout[:] = h5py.VirtualSource(other, key, (500,))
                file.create_virtual_dataset(key, layout)
        if way == "symbolic link":
            path.unlink()
            path.symlink_to(other)
        assert ("is a link" if way == "symbolic link" else "refers to data elsewhere") in audit("set")


@pytest.mark.parametrize("form", ["hdf5", "arrow"])
@FEW
@given(data=st.data())
def test_a_damaged_minari_dataset(datasets, form, data):
    with workplace():
        keys = ["observation_space", "action_space", "data_format", "env_spec", "total_episodes", "total_steps"]
        values = st.sampled_from([None, -1, 10**18, [], SPEC, '{"type": "trap"}', *WORDS])
        changes = data.draw(st.dictionaries(st.sampled_from(keys), values, max_size=2))
        describe(shutil.copytree(datasets / form, "set"), **changes)
        if not changes:
            file = data.draw(st.sampled_from(sorted(each for each in Path("set").rglob("*") if each.is_file())))
            file.write_bytes(data.draw(damaged(file.read_bytes())))
        audit("set")
