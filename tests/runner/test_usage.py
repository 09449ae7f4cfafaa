"""What a trial is seen to use, and so what outdates it."""

import json
import os
import sys
from dataclasses import replace

import gymnasium
import h5py
import pandas as pd
import pytest
from command import cli, trial_runs
from trials import train, trial

from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.store import Store

PLANT = """\
import functools, importlib, pathlib, runpy, sqlite3, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
import gymnasium, numpy, pandas, toys

HERE = pathlib.Path(__file__).parent
{top}

class Plant(toys.Aim):
    def __init__(self, data=None):
        super().__init__()
        {making}

    def step(self, action):
        {stepping}
        return super().step(action)

gymnasium.register("Watched-v0", Plant, max_episode_steps=10)
"""


class Project:
    def __init__(self, folder):
        self.folder, self.store = folder, Store(str(folder / "store"))

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := self.folder / "draft").write_text(text)  # as an editor does, and so not as the trial's own output
        draft.replace(self.folder / name)

    def plant(self, top="", making="pass", stepping="pass", name="watched.py"):
        self.write(name, PLANT.format(top=top, making=making, stepping=stepping))

    def trial(self, seed=0, **keys):
        training = {"train_batch_size": 20, "num_envs": 1, "policy_steps": 1, "value_steps": 1}
        return replace(trial(training=training, **{"env": "watched:Watched-v0", "env_steps": 60} | keys), seed=seed)

    def train(self, seed=0, stop_at=None, **keys):
        return train(self.trial(seed, **keys), self.store, stop_at, folders=[str(self.folder)])

    def begin(self, **keys):
        return TrialRun(self.trial(**keys), self.store, 1000, folders=[str(self.folder)])

    def why(self, record):
        return record.why_outdated(record.setting, UserCode([str(self.folder)]).fingerprints(record.origin.code))


@pytest.fixture
def project(tmp_path, ray_session, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield Project(tmp_path)
    gymnasium.registry.pop("Watched-v0", None)
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


NOISY = """\
import random, numpy, torch, toys

class Noisy(toys.Zeros):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0), numpy.random.seed(0), random.seed(0)

    def correct(self, batch):
        return torch.rand(len(batch)).numpy() + numpy.random.rand(len(batch)) + [random.random() for _ in batch.rewards]
"""
CACHED = "@functools.cache\ndef load(name): return (HERE / name).read_text()"


@pytest.mark.parametrize(
    ("used", "code", "named"),
    [
        ("data.txt", {"top": "open(HERE / 'data.txt').close()"}, "the file data.txt"),
        ("data.txt", {"making": "numpy.loadtxt(HERE / 'data.txt', str, delimiter=',')"}, "the file data.txt"),
        ("data.txt", {"top": CACHED, "stepping": "load('data.txt')"}, "the file data.txt"),
        ("data.txt", {"making": "sqlite3.connect(HERE / 'data.txt').close()"}, "the file data.txt"),
        ("data.txt", {"making": "list(ThreadPoolExecutor().map(open, [HERE / 'data.txt']))"}, "the file data.txt"),
        ("sim.sh", {"making": "subprocess.run(['true', 'sim.sh'], cwd=HERE)"}, "the file sim.sh"),
        ("units.py", {"top": "from units import X"}, "the code of units"),
        ("units.py", {"stepping": "importlib.import_module('uni' + 'ts')"}, "the code of units"),
        ("lab/deep/a.py", {"top": "import lab.deep.a"}, "the code of lab.deep.a"),
        ("far/physics.py", {"top": "sys.path.append(str(HERE / 'far')); import physics"}, "the file far/physics.py"),
        ("script.py", {"top": "runpy.run_path(str(HERE / 'script.py'))"}, "the file script.py"),
    ],
)
def test_whatever_it_uses_outdates_every_seed_that_one_process_trains(project, used, code, named):
    project.plant(**code)
    for name in (used, "unused.py", "unused.txt"):
        project.write(name, "X = 1")
    records = [project.train(seed) for seed in (0, 1)]
    for name in ("unused.py", "unused.txt"):
        project.write(name, "X = 22")
    assert [project.why(each) for each in records] == [[], []]
    project.write(used, "X = 22")
    assert [project.why(each) for each in records] == [[f"{named} has changed"]] * 2


def test_a_cell_is_not_outdated_by_the_data_or_the_corrector_of_one_that_the_process_trained_before(project):
    project.plant(
        "import importlib.metadata", "open(HERE / f'{data}.csv').close(); importlib.metadata.version('numpy')"
    )
    project.write("fixer.py", "import toys\nopen(__file__ + '.txt').close()\nclass Fixer(toys.Zeros): pass")
    for name in ("a.csv", "b.csv", "fixer.py.txt"):
        project.write(name, "1")
    first = project.train(env_kwargs={"data": "a"}, corrector={"type": "fixer:Fixer"})
    second = project.train(env_kwargs={"data": "b"})
    assert first.origin.code.keys() - second.origin.code.keys() == {"the file a.csv", "fixer", "the file fixer.py.txt"}
    assert not any("*" in name for name in first.origin.code)  # though the look-up of a version lists the folder
    assert second.origin.code.keys() - first.origin.code.keys() == {"the file b.csv"}


def test_a_file_that_a_key_names_counts_though_compiled_code_reads_it(project):
    project.plant(making="import pyarrow; pyarrow.OSFile(str(HERE / data)).close()")
    project.write("prices.csv", "price\n1\n")
    record = project.train(env_kwargs={"data": "prices.csv"})
    project.write("prices.csv", "price\n22\n")
    assert project.why(record) == ["the file prices.csv has changed"]


@pytest.mark.parametrize(
    "reading",
    [
        "pandas.read_parquet(HERE / 'data')",
        "[pandas.read_parquet(each) for each in (HERE / 'data').glob('*.parquet')]",
        "import pyarrow.parquet as pq; [pq.ParquetFile(each) for each in (HERE / 'data').iterdir()]",
    ],
)
def test_parquet_files_count_and_so_does_one_more_of_them(project, reading):
    def save(name, value):
        (project.folder / "data").mkdir(exist_ok=True)
        pd.DataFrame({"x": [value]}).to_parquet(draft := project.folder / "draft")
        draft.replace(project.folder / "data" / name)

    project.plant(making=reading)
    save("a.parquet", 1)
    record = project.train()
    project.write("data/.hidden", "")
    assert project.why(record) == []
    save("a.parquet", 2)
    assert project.why(record) == ["the file data/a.parquet has changed"]
    save("a.parquet", 1)
    save("b.parquet", 1)
    assert [reason.startswith("the list of files data/*") for reason in project.why(record)] == [True]


def test_hdf5_and_mujoco_files_count_unless_it_writes_them(project):
    reading = "h5py.File(HERE / 'a.h5').close(); mujoco.MjModel.from_xml_path(str(HERE / 'arm.xml'))"
    project.plant("import h5py, mujoco", f"{reading}; h5py.File(HERE / 'log.h5', 'a').close()")
    project.write("arm.xml", "<mujoco/>")
    h5py.File(project.folder / "a.h5", "w").close()
    files = {name for name in project.train().origin.code if name.startswith("the file")}
    assert files == {"the file a.h5", "the file arm.xml"}


def test_a_part_that_draws_from_the_global_generators_resumes_exactly(project):
    project.write("noisy.py", NOISY)
    keys = {"env": "Pendulum-v1", "corrector": {"type": "noisy:Noisy"}}
    whole = train(project.trial(**keys), Store(str(project.folder / "other")))
    project.train(stop_at=40, **keys)
    assert project.train(**keys).evaluation_returns == whole.evaluation_returns


def test_what_it_writes_is_no_input(project):
    exchange = "subprocess.run(['sh', '-c', 'date +%N > out.txt'], cwd=HERE); open(HERE / 'out.txt').close()"
    project.plant(making="open(HERE / data, 'a').write('made')", stepping=exchange)
    project.write("log.txt", "")
    project.train(env_kwargs={"data": "log.txt"}, stop_at=40)
    run = project.begin(env_kwargs={"data": "log.txt"})
    run.close()
    assert (run.env_steps, run.warnings) == (40, [])
    assert [project.why(project.train(seed, env_kwargs={"data": "log.txt"})) for seed in (0, 1)] == [[], []]


def test_data_that_is_edited_in_mid_training_stays_outdated_when_that_is_undone(project):
    project.plant(making="open(HERE / 'data.txt').close()")
    project.write("data.txt", "1")
    run = project.begin()
    for _ in range(3):
        run.iterate()
        project.write("data.txt", "22")
    record = run.finish()
    run.close()
    project.write("data.txt", "1")
    assert project.why(record) == ["the file data.txt changed partway through its training"]


def test_each_trial_notes_the_trace_that_it_trained_on(project):
    project.plant()
    noise = {"perturbation": {"type": "trace", "file": "sensor.csv", "column": "e"}}
    project.write("sensor.csv", "e\n1\n")
    first = project.train(0, **noise)
    project.write("sensor.csv", "e\n100\n")
    second = project.train(1, **noise)
    project.write("sensor.csv", "e\n1\n")
    assert [(each.observed_error, bool(project.why(each))) for each in (first, second)] == [(1, False), (100, True)]
    project.store.note_code({"the file ../../data/far.csv": "1", "the file sensor.csv": "2"})
    assert project.store.noted_code() == {"the file ../../data/far.csv": "1", "the file sensor.csv": "2"}
    assert not (project.folder / "data").exists()


def test_an_unfinished_trial_starts_afresh_once_its_data_has_changed(project):
    project.plant(making="open(HERE / 'data.txt').close()")
    project.write("data.txt", "1")
    project.train(stop_at=40)
    project.write("data.txt", "22")
    run = project.begin()
    run.close()
    assert run.env_steps == 0
    assert "starts afresh. Its checkpoint is outdated, since the file data.txt has changed" in run.warnings[0]
    assert project.why(project.train()) == []


def install(project, name, version, files):
    for old in project.folder.glob(f"site-packages/{name}-*"):
        old.rename(old.with_suffix(".gone"))
    project.write(f"site-packages/{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
    project.write(f"site-packages/{name}-{version}.dist-info/top_level.txt", name)
    for file, text in files.items():
        project.write(f"site-packages/{file}", text)


STUDY = """\
seeds: 1
resources: {max_concurrent_trials: 1}
base:
  env: "watched:Watched-v0"
  env_steps: 20
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 20, num_envs: 1, policy_steps: 1, value_steps: 1}
"""


@pytest.mark.slow
def test_a_run_notes_packages_and_shows_each_warning_once(tmp_path):
    project = Project(tmp_path)
    project.write("study.yaml", STUDY)
    warn = "import warnings; warnings.warn('the valve is worn')"
    top = "import solver, warnings; warnings.warn('this plant is a draft')"
    project.plant(top, stepping=warn, name="site-packages/watched/__init__.py")
    install(project, "solver", "1.0", {"solver.py": "import trivial"})
    install(project, "trivial", "1.0", {"trivial.py": ""})
    path = os.pathsep.join([str(tmp_path / "site-packages"), os.environ["PYTHONPATH"]])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}

    ran = cli("run", "study.yaml", "--seeds", 2, "--storage", "store", **options)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert [ran.stdout.count(text) for text in ("the valve is worn", "this plant is a draft", "Warning:")] == [1, 1, 2]
    for record in project.store.records(project.store.finished_ids())[0].values():
        assert record.versions.items() >= {"solver": "1.0", "trivial": "1.0"}.items()

    def outdated():
        return json.loads(cli("plan", "study.yaml", "--storage", "store", "--json", **options).stdout)["outdated"]

    install(project, "trivial", "2.0", {})
    assert outdated() == 0
    install(project, "solver", "2.0", {})
    assert outdated() == 1
    reported = cli("report", "study.yaml", "--storage", "store", **options)
    assert "the package solver has changed from 1.0 to 2.0" in reported.stdout
    assert cli("sync", "--storage", "store", cwd=tmp_path).returncode == 0  # with none of it at hand
    _, runs = trial_runs(tmp_path / "store", "study")
    assert [run.data.tags["marks"] for run in runs] == ["outdated"] * 2


def test_a_package_from_a_folder_counts_by_its_files_since_its_version_need_not_change(tmp_path, monkeypatch):
    project = Project(tmp_path)
    install(project, "sim", "0.1", {"sim-0.1.dist-info/direct_url.json": "{}", "sim/core.so": ""})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    found = []
    for digest in ("AAAA", "BBBB"):
        project.write("site-packages/sim-0.1.dist-info/RECORD", f"sim/core.so,sha256={digest},1\n")
        found.append(UserCode().fingerprints(["the package sim"])["the package sim"])
    assert found[0] != found[1] and all(each.startswith("0.1 ") for each in found)
