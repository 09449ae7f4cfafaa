import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from command import cli

from robust_rllib.runner.checks.preflight import preflight
from robust_rllib.spec.experiment import load_experiment

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SHOWN = [
    pytest.param(block, id=page.name)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


def figures(output):
    return {name: float(value) for name, value in re.findall(r"^([a-z ]+): (\S+)$", output, re.MULTILINE)}


def run(name, capsys):
    runpy.run_path(str(EXAMPLES / name))
    return figures(capsys.readouterr().out)


def test_plain_arrays_needs_no_ray():
    script = f"import runpy, sys; sys.modules['ray'] = None; runpy.run_path({str(EXAMPLES / 'plain_arrays.py')!r})"
    shown = figures(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout)
    assert shown["error after"] < shown["error before"] / 5


def test_gymnasium_wrapper(capsys):
    assert run("gymnasium_wrapper.py", capsys)["share flipped"] == pytest.approx(0.3, abs=0.05)


def test_stock_rllib(ray_session, capsys):
    shown = run("stock_rllib.py", capsys)
    assert shown["observed return"] / shown["clean return"] == pytest.approx(0.4, abs=0.15)


def test_ader_script(ray_session, capsys):
    assert run("ader_script.py", capsys)["eta"] == -0.94


def test_the_guide_shows_the_examples_file_and_what_check_prints():
    guide = (ROOT / "docs/your-environment.md").read_text("utf-8")
    assert (EXAMPLES / "water_tank.yaml").read_text("utf-8").partition("\n")[2] in guide
    assert f"{cli('check', 'examples/water_tank.yaml', cwd=ROOT, check=True).stdout}```" in guide


@pytest.mark.parametrize("block", SHOWN)
def test_every_experiment_in_the_docs_is_valid(block, write, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    experiment = load_experiment(write(block))
    preflight(experiment)
    assert experiment.cells


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/learning/*.yaml")), ids=lambda path: path.stem)
def test_the_learning_benchmarks_are_valid(path):
    experiment = load_experiment(str(path))
    preflight(experiment)
    assert len(experiment.seeds) > 1
