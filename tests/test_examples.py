import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from command import cli

from robust_rllib import load_results
from robust_rllib.policy.policy import Policy
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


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


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/learning/*.yaml")), ids=lambda path: path.stem)
def test_the_learning_benchmarks_are_valid(path):
    experiment = load_experiment(str(path))
    preflight(experiment)
    assert len(experiment.seeds) > 1


@pytest.mark.parametrize("name", ["huber_ppo", "residual_network"])
def test_the_extensions_are_short_and_public(name):
    source = (EXAMPLES / f"{name}.py").read_text("utf-8")
    assert len(source.splitlines()) < 40
    assert not re.search(r"robust_rllib\.|\._[a-z]", source)


@pytest.mark.slow
def test_a_new_loss_and_a_new_network_run_in_one_grid_and_outlive_their_code(write, tmp_path):
    for name in ("huber_ppo.py", "residual_network.py"):
        shutil.copy(EXAMPLES / name, tmp_path)
    path = write("""
base:
  env: CartPole-v1
  env_steps: 800
  algorithm:
    type: "huber_ppo:HuberPPOConfig"
    huber_delta: {grid: [0.01, 100]}
    network: {type: "residual_network:Residual", width: 8}
    train_batch_size: 400
""")
    store = Store(str(tmp_path / "results"))
    cli("run", path, "--storage", tmp_path / "results", check=True)
    narrow, wide = Plan(load_experiment(path), store).records.values()
    assert store.curve(narrow.id)["value_loss"][0] != store.curve(wide.id)["value_loss"][0]
    elsewhere = {"cwd": tmp_path / "results", "check": True}
    scored = json.loads(cli("evaluate", wide.id, "--storage", ".", "--json", **elsewhere).stdout)
    assert (scored["deterministic"], scored["returns"]) == (False, wide.evaluation_returns)
    cli("export", wide.id, "--storage", ".", "--output", "policy.onnx", **elsewhere)
    session = onnxruntime.InferenceSession(tmp_path / "results/policy.onnx")
    rows = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
    policy = Policy.from_arrays(store.arrays("policies", wide.id))
    assert session.run(None, {"observations": rows})[0].tolist() == policy.act(rows).tolist()


@pytest.mark.slow
def test_the_notebook_goes_from_a_new_corrector_to_a_played_policy(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(EXAMPLES / "new_corrector.ipynb", as_version=4)
    NotebookClient(notebook, timeout=None, startup_timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    *_, training, verdict, table, figure, playing = (cell.outputs for cell in notebook.cells if "outputs" in cell)
    assert "[9/9]" in "".join(each.get("text", "") for each in training)
    assert "median fit" in verdict[-1].data["text/plain"]
    assert all(f">{name}<" in table[-1].data["text/html"] for name in ("uncorrected", "DRC", "median fit"))
    assert "image/png" in figure[-1].data
    means = load_results("median-fit", tmp_path / "results").trials.groupby("method")[["return", "reward_error"]].mean()
    assert means.loc["median fit", "reward_error"] < means.loc["uncorrected", "reward_error"] / 10
    assert means.loc["median fit", "return"] > means.loc["uncorrected", "return"]
    assert re.fullmatch(r"Trial [0-9a-f]{16} earned -\d+\.\d in one episode\.\n", playing[-1].text)
