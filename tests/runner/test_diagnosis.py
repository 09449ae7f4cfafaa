"""What the commands show of a diagnosis, of trusted rewards and of a recorded trace."""

import csv
import json
import sys

import onnx
import pytest
from command import cli, trial_runs

from robust_rllib import load_results
from robust_rllib.errors import InputError
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment

STUDY = """
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 2000
  algorithm: {type: ppo, hidden: [4], train_batch_size: 1000, policy_steps: 2, value_steps: 2}
  evaluation: {episodes: 1}
  perturbation: {type: trace, file: errors.csv, column: error}
  corrector: {type: auto}
  trusted: {rate: 0.05}
search: {objective: estimated_return, confirm_seeds: 2, space: {algorithm.lr: {grid: [0.001, 0.002]}}}
"""


@pytest.mark.slow
def test_a_search_by_the_estimated_return_declares_its_trusted_rewards_everywhere(tmp_path):
    study, storage = tmp_path / "study.yaml", tmp_path / "store"
    study.write_text(STUDY)
    (tmp_path / "errors.csv").write_text("error\n5\n5\n5\n50\n5\n")
    run = cli("run", study, "--storage", storage)
    assert run.returncode == 0, run.stderr
    records = {path.stem: json.loads(path.read_text()) for path in storage.glob("records/*.json")}
    winner = "study-winner"
    with (storage / f"reports/{winner}/trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    counts = [records[row["trial_id"]]["trusted"]["count"] for row in rows]
    assert [int(row["trusted.count"]) for row in rows] == counts

    printed = " ".join(run.stdout.split())
    for text in (
        "by estimated_return",
        f"of {sum(counts)}) differ from their reading",
        "of the rewards were changed",
        "The estimated return is -",
    ):
        assert text in printed
    page = (storage / f"reports/{winner}/index.html").read_text()
    assert f"Trusted rewards in all: {sum(counts)} for" in page and "fits the trusted rewards best" in page
    assert "fits the trusted rewards best" in (storage / "reports/study/index.html").read_text()
    for each in trial_runs(storage, winner)[1]:
        trusted = records[each.data.tags["trial_id"]]["trusted"]
        assert each.data.tags["marks"] == f"{trusted['count']} trusted rewards"
        assert each.data.metrics["final_estimated_return_low"] == trusted["estimate"][1]
    with pytest.warns(UserWarning, match="trusted rewards in all"):
        assert load_results(study, storage).trials["trusted.estimated_return"].between(-2000, -500).all()

    chosen = [rows[0]["trial_id"], "--storage", storage]
    assert json.loads(cli("evaluate", *chosen, "--json").stdout)["trusted_rewards"] == counts[0]
    assert f"{counts[0]} trusted rewards" in cli("export", *chosen, "-o", tmp_path / "policy.onnx").stdout
    assert {each.key: each.value for each in onnx.load(tmp_path / "policy.onnx").metadata_props}[
        "trusted_rewards"
    ] == str(counts[0])

    (tmp_path / "errors.csv").write_text("error\n1\n")
    assert json.loads(cli("plan", study, "--storage", storage, "--json").stdout)["outdated"] == 4


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("{type: trace, file: gaps.csv, column: error}", "trace gives NaN on some steps"),
        ("{type: trace, file: absent.csv, column: error}", "cannot find absent.csv"),
        (
            "{type: confined, actions: {1: 0}, steps: [{type: dropout, rate: 1}]}",
            "column 1 of the actions, which have 1",
        ),
    ],
)
def test_noise_that_would_fail_every_trial_is_refused_beforehand(noise, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "gaps.csv").write_text("error\n1\n\n2\n")
    base = f"env: Pendulum-v1, env_steps: 9, algorithm: {{type: ppo}}, perturbation: {noise}"
    (tmp_path / "study.yaml").write_text(f"base: {{{base}}}")
    with pytest.raises(InputError, match=message):
        preflight(load_experiment(str(tmp_path / "study.yaml")))


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ("env_kwargs: {gaps: true}", 0, "without a fault"),
        ("env_kwargs: {gaps: true}, perturbation: {type: clean}", 1, "set true_reward too"),
        ("trusted: {info: chekced}", 0, "Did you mean 'checked'"),
        ("trusted: {info: flag}", 2, "which is True or False"),
    ],
)
def test_check_tries_missing_readings_and_the_trusted_key(keys, status, message, tmp_path):
    base = "env: 'sensors:Checked-v0', env_steps: 9, algorithm: {type: ppo}, corrector: {type: auto}"
    (tmp_path / "study.yaml").write_text(f"base: {{{base}, {keys}}}")
    result = cli("check", tmp_path / "study.yaml")
    assert message in " ".join((result.stdout + result.stderr).split())
    assert bool(result.returncode) == bool(status)
