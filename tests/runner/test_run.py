"""The `run` command, end to end: real Ray, real MLflow, real MuJoCo."""

import json
import re
import signal
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from command import cli, interrupt, trial_runs
from numpy.testing import assert_array_equal

from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

STUDY = """\
seeds: 2
checkpoint_seconds: 0
base:
  env: Reacher-v5
  reward_range: [-12, 0]
  env_steps: 40_000 # several steps of its actor, so that the signal arrives mid-trial
  evaluation: {episodes: 2}
  algorithm: {type: ppo, train_batch_size: 400, policy_steps: 5, value_steps: 5}
  perturbation: {type: gcm, bins: 10, rate: 0.5}
axes:
  method:
    "[bold]PPO": {}
    GDRC: {corrector: {type: gdrc, candidates: [4, 10], steps: 10}}
"""


@pytest.mark.slow
def test_an_interrupted_run_resumes_extends_and_matches_a_fresh_one(write, tmp_path, ray_session):
    path, storage = write(STUDY), tmp_path / "results"
    store, run = Store(str(storage)), ["run", path, "--storage", storage]
    critic = Plan(load_experiment(path), store).trials[2]
    status, output = interrupt([*run, "--seeds", 1], lambda: store.curve(critic.id), signal.SIGINT)
    assert status == 1
    assert "carries on" in output
    assert store.record(critic.id) is None
    before = store.curve(critic.id)["timestamp"]

    result = cli(*run)
    assert (result.returncode, result.stderr) == (0, "")
    assert "[bold]PPO" in result.stdout
    assert "mlflow ui --backend-store-uri" in result.stdout
    assert_array_equal(store.curve(critic.id)["timestamp"][: len(before)], before)
    assert not list(storage.glob("checkpoints/*"))

    # Resumed or on a reused actor, a trial gives what it gives here, in one go in another process.
    plan = Plan(load_experiment(path), store)
    for trial in (critic, plan.trials[3]):
        fresh = TrialRun(trial, Store(str(tmp_path / "fresh")), checkpoint_seconds=1000)
        for _ in range(100):
            fresh.iterate()
        assert fresh.summary().evaluation_returns == plan.records[trial.id].evaluation_returns
        assert [row["critic_loss"] for row in fresh.curve] == list(store.curve(trial.id)["critic_loss"])
        fresh.close()

    def check_mlflow():
        client, runs = trial_runs(storage, "study")
        assert sorted(run.data.tags["trial_id"] for run in runs) == sorted(plan.ids)
        assert {run.info.status for run in runs} == {"FINISHED"}
        [run] = [run for run in runs if run.info.run_name == "GDRC seed=0"]
        assert run.data.metrics["return"] == plan.records[critic.id].score
        assert run.data.params.items() >= {"method": "GDRC", "seed": "0", "perturbation.rate": "0.5"}.items()
        steps = [point.step for point in client.get_metric_history(run.info.run_id, "critic_bins")]
        assert_array_equal(sorted(steps), np.arange(400, 40_001, 400))

    check_mlflow()
    page = storage / "reports/study/index.html"
    written = page.stat().st_mtime_ns
    assert cli(*run).returncode == 0
    assert page.stat().st_mtime_ns == written
    assert cli(*run, "--only", "method=GDRC").returncode == 0
    assert page.stat().st_mtime_ns > written
    counts = json.loads(cli("plan", path, "--storage", storage, "--seeds", 3, "--json").stdout)
    assert [counts[key] for key in ("trials", "finished", "failed", "remaining")] == [6, 4, 0, 2]

    (storage / "mlflow.db").unlink()
    storage = storage.rename(tmp_path / "moved")
    assert cli("sync", "--storage", storage).returncode == 0
    check_mlflow()


@pytest.mark.slow
def test_failures_end_their_own_trial_only_and_a_dead_mlflow_ends_none(write, tmp_path):
    path = write("""\
base: {env: "toys:Aim-v0", env_steps: 400, algorithm: {type: ppo, train_batch_size: 400}}
axes:
  sensor:
    crashes: {env_kwargs: {fault: exit}}
    nan: {env_kwargs: {fault: nan}}
    sound: {corrector: {type: "toys:Spy"}}
""")
    (tmp_path / "broken.db").write_text("not a database " * 100)
    result = cli("run", path, "--storage", tmp_path, "--tracking-uri", f"sqlite:///{tmp_path}/broken.db")
    assert result.returncode == 1
    assert "FAILED: non-finite reward from the environment" in result.stdout
    assert "tried 3 times" in result.stdout
    assert "`robust-rllib sync` fills it in" in result.stdout
    assert "Traceback (" not in result.stdout + result.stderr
    assert "reward error" not in result.stdout  # there is no perturbation

    counts = json.loads(cli("plan", path, "--storage", tmp_path, "--json").stdout)
    assert (counts["finished"], counts["failed"], len(counts["errors"])) == (1, 2, 2)
    assert cli("sync", "--storage", tmp_path).returncode == 0
    _, runs = trial_runs(tmp_path, "study")
    assert {run.data.params["sensor"]: run.info.status for run in runs} == {
        "crashes": "FAILED",
        "nan": "FAILED",
        "sound": "FINISHED",
    }


@pytest.mark.parametrize(
    "arguments", [["run", "quickstrat"], ["run", "quickstart", "--only", "method=none"], ["sync"]], ids=" ".join
)
def test_bad_input_exits_2_without_a_traceback_or_a_store(arguments, tmp_path):
    result = cli(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_the_cost_of_a_small_experiment_is_not_rounded_to_zero(write, tmp_path):
    path = write("base: {env: CartPole-v1, env_steps: 4000, algorithm: {type: ppo}}")
    hours = re.search(r"About (\S+) CPU-hours", cli("plan", path, "--storage", tmp_path).stdout)[1]
    assert 0 < float(hours) < 0.005


def test_version():
    result = subprocess.run([sys.executable, "-m", "robust_rllib", "--version"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, f"robust-rllib {version('robust-rllib')}\n")


def test_list_sets_each_name_apart_from_its_summary():
    result = subprocess.run([sys.executable, "-m", "robust_rllib", "list"], capture_output=True, text=True, check=True)
    assert set(bundled_experiments()) <= set(result.stdout.split())


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["plan", "mujoco-gcm"]], ids=" ".join)
def test_quick_commands_import_neither_ray_nor_mlflow_nor_torch(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "robust_rllib", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"ray", "mlflow", "torch"}
