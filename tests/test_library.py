"""The package as a library: what its wheel holds, what a type checker sees, and the examples in its docstrings."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import robust_rllib

ROOT = Path(__file__).parents[1]
USERS_SCRIPT = """\
import gymnasium as gym

import robust_rllib
from robust_rllib import AutoCorrector, CorrectedEnv

right = CorrectedEnv(gym.make("Pendulum-v1"), AutoCorrector())
wrong = CorrectedEnv("Pendulum-v1", AutoCorrector())
"""
HALVED = """\
from robust_rllib import Corrector


class Halved(Corrector):
    def update(self, fresh):
        return {}

    def correct(self, batch):
        return batch.rewards.clip(max=batch.rewards.mean()) / 2
"""
STUDY = """\
seeds: 2
base: {env: "water_tank:WaterTank-v0", env_steps: 2000, algorithm: {type: ppo, train_batch_size: 1000}}
axes:
  method: {halved: {corrector: {type: "halved:Halved"}}, plain: {}}
report: {compare: method, baseline: plain}
"""


@pytest.mark.parametrize("name", robust_rllib.__all__)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    """An example must import what it uses, so that a user can paste it. Those of a class's methods run too."""
    public = getattr(robust_rllib, name)
    assert ">>>" in (public.__doc__ or ""), f"{name} has no docstring with an example"
    monkeypatch.chdir(tmp_path)
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    for examples in doctest.DocTestFinder().find(public, name, globs={"__name__": "__main__"}):
        runner.run(examples, out=report.append)
    assert not runner.failures, "".join(report)


@pytest.fixture(scope="module")
def as_a_user(tmp_path_factory):
    """Runs Python outside the checkout, beside the wheel. That is built from the files that the Docker image gets."""
    source, wheels, site, work = (tmp_path_factory.mktemp(name) for name in ("source", "wheels", "site", "work"))
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)

    def python(*arguments, check=True, cwd=work):
        command, variables = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    offline = ("--no-deps", "--no-index", "--disable-pip-version-check")
    python("-m", "pip", "wheel", *offline, "--no-build-isolation", "--wheel-dir", wheels, source)
    python("-m", "pip", "install", *offline, "--no-compile", "--target", site, *wheels.iterdir())
    return python, site


@pytest.mark.slow
def test_the_wheel_is_typed_and_imports_its_names_on_first_use(as_a_user):
    python, site = as_a_user
    assert (site / "robust_rllib/py.typed").exists()
    metadata = (site / f"robust_rllib-{robust_rllib.__version__}.dist-info/METADATA").read_text("utf-8")
    assert "Requires-Dist: lazy-loader" in metadata
    script = "import sys, robust_rllib as r; print(r.__file__, 'numpy' in sys.modules, r.Bins.__name__, sep='\\n')"
    assert python("-c", script).splitlines() == [str(site / "robust_rllib/__init__.py"), "False", "Bins"]


@pytest.mark.slow
def test_mypy_sees_every_public_name_and_reports_a_wrong_argument(as_a_user):
    python, _ = as_a_user
    names = [*robust_rllib.__all__, "__version__"]
    script = USERS_SCRIPT + "".join(f"reveal_type(robust_rllib.{name})\n" for name in names)
    output = python("-m", "mypy", "--config-file=", "-c", script, check=False)
    errors = dict(re.findall(r"^<string>:(\d+): error: (.*)", output, re.MULTILINE))
    assert list(errors) == ["7"], output
    assert "CorrectedEnv" in errors["7"] and '"str"' in errors["7"]
    revealed = dict(zip(names, re.findall(r'Revealed type is "(.*)"', output), strict=True))
    assert [name for name, kind in revealed.items() if kind == "Any" or kind.endswith("-> Any")] == []


@pytest.mark.slow
def test_a_bundle_gives_the_same_tables_and_the_same_return_beside_the_wheel_alone(as_a_user, tmp_path):
    python, _ = as_a_user
    (author := tmp_path / "author").mkdir()
    shutil.copy(ROOT / "examples/water_tank.py", author)
    (author / "halved.py").write_text(HALVED)
    (author / "study.yaml").write_text(STUDY)
    python("-m", "robust_rllib", "run", "study.yaml", cwd=author)
    python("-m", "robust_rllib", "bundle", "study.yaml", "--output", tmp_path / "sent.zip", cwd=author)

    def tables(folder):
        report = folder / "results/reports/study"
        return {each.name: each.read_text() for each in (report / "trials.csv", *report.glob("tables/*"))}

    expected, returns = tables(author), pd.read_csv(author / "results/reports/study/trials.csv", index_col=0)["return"]
    shutil.rmtree(author)
    zipfile.ZipFile(tmp_path / "sent.zip").extractall(reader := tmp_path / "reader")
    shutil.rmtree(reader / "results/reports")
    read, train, _ = map(shlex.split, re.findall(r"^    robust-rllib (.*)", (reader / "README.md").read_text(), re.M))
    python("-m", "robust_rllib", *read, cwd=reader)
    assert tables(reader) == expected and len(expected) > 3
    python("-m", "robust_rllib", *train, cwd=reader / "experiment")
    again = pd.read_csv(reader / "experiment/results/reports/study/trials.csv", index_col=0)["return"]
    assert len(again) == 1 and again.equals(returns[again.index]) and returns.is_unique
