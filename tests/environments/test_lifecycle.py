import gc
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from command import cli, trial_runs
from configs import small
from numpy.testing import assert_array_equal
from trials import train, trial

from robust_rllib.environments import episodes as episode
from robust_rllib.policy import evaluation
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")
ALONE = {"num_envs": 1}


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "store"))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def counts(log):
    events = log.read_text().split()
    return [events.count(event) for event in ("open", "close", "step")]


def client(log, name="ppo", training=None, env_kwargs=None, **keys):
    return trial(name, training, env="plants:Client-v0", env_kwargs={"log": str(log)} | (env_kwargs or {}), **keys)


def test_an_algorithm_closes_each_environment_once_when_it_stops(log):
    algorithm = small("ppo", "plants:Client-v0", env_config={"log": log}).build_algo()
    gc.collect()
    algorithm.train()
    assert counts(log) == [4, 0, 400]
    algorithm.stop()
    del algorithm
    gc.collect()
    assert counts(log) == [4, 4, 400]


def test_environments_are_closed_when_a_later_one_cannot_be_made(log, store):
    with pytest.raises(ConnectionRefusedError):
        train(client(log, env_kwargs={"most": 2}), store)
    assert counts(log) == [2, 2, 0]


@pytest.mark.parametrize(("name", "training"), [("ppo", ALONE), ("td3", None)])
def test_a_simulators_only_client_trains_and_is_evaluated_on_the_way(log, store, name, training):
    plain = train(client(log, name, training, {"most": 1}), store)
    assert counts(log) == [2, 2, 2020]
    watched = train(client(log, name, training, {"most": 1}, evaluation={"episodes": 2, "every": 700}), store)
    assert counts(log)[0] == counts(log)[1]
    assert np.isfinite(store.curve(watched.id)["evaluation_return"]).sum() == 2
    assert (watched.evaluation_returns, watched.notes) == (plain.evaluation_returns, [])


def test_an_environment_that_can_coexist_is_not_disturbed_by_evaluation(log, store):
    keys = {"metadata": {"instances_coexist": True}}
    train(client(log, "ppo", ALONE, keys, evaluation={"episodes": 2, "every": 1000}), store)
    assert counts(log) == [4, 4, 2060]


def test_a_failed_evaluation_costs_no_training(log, store, tmp_path):
    (switch := tmp_path / "off").touch()
    failing = client(log, evaluation={"episodes": 2, "every": 1200, "env_kwargs": {"fails": str(switch)}})
    with pytest.raises(OSError, match="the rig is off"):
        train(failing, store)
    kept, before = store.arrays("policies", failing.id), counts(log)
    switch.unlink()
    record = train(failing, store)
    assert counts(log)[2] - before[2] == 20
    assert_array_equal(store.arrays("policies", failing.id)["weight_0"], kept["weight_0"])
    assert record.notes == ["lost an evaluation during training (OSError: the rig is off)"]
    assert counts(log)[0] == counts(log)[1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, None),
        ({"length": 20}, None),
        ({"quirk": "edits"}, None),
        ({"quirk": "wears"}, "does not repeat"),
        ({"quirk": "tariff"}, "does not repeat"),
        ({"quirk": "tariff", "length": 20}, "does not repeat"),  # saved between two episodes
        ({"metadata": {"replay_episodes": False}}, "sets replay_episodes to false"),
        ({"length": 300}, "past the 50 steps"),
    ],
)
def test_a_resume_is_exact_or_says_that_it_is_not(store, tmp_path, monkeypatch, keys, cause):
    monkeypatch.setattr(episode, "MAX_REPLAYED_STEPS", 50)
    cart = trial(env="plants:Cart-v0", env_kwargs=keys, env_steps=1600)
    whole = train(cart, Store(str(tmp_path / "whole")))
    train(cart, store, stop_at=800)
    run = TrialRun(cart, store, checkpoint_seconds=1000)
    run.iterate()
    run.iterate()
    resumed = run.finish()
    run.close()
    assert whole.inexact_resumes == []
    assert (resumed.evaluation_returns == whole.evaluation_returns) == (cause is None)
    assert [(each.env_steps, cause in each.cause) for each in resumed.inexact_resumes] == [(800, True)] * bool(cause)
    assert [cause in warning for warning in run.warnings] == [True] * bool(cause)


def test_an_environment_that_opts_out_is_never_replayed(log, store):
    rig = client(log, "td3", env_kwargs={"metadata": {"replay_episodes": False}})
    train(rig, store, stop_at=1000)
    train(rig, store)
    assert counts(log)[2] == 2020


@pytest.mark.parametrize(
    ("length", "max_steps", "played"), [(35_040, None, 35_040), (50, 50, 50), (51, 50, 50), (0, None, 40_000)]
)
def test_an_episode_is_scored_in_full_or_reported_as_cut(store, monkeypatch, length, max_steps, played):
    assert evaluation.UNLIMITED_EPISODE_STEPS > 40_000
    monkeypatch.setattr(evaluation, "UNLIMITED_EPISODE_STEPS", 40_000)
    keys = {"env_kwargs": {"length": length}, "evaluation": {"episodes": 1, "max_steps": max_steps}}
    record = train(trial(env="toys:Count-v0", env_steps=400, normalize=False, **keys), store)
    assert record.score == played * (played + 1) / 2
    assert record.cut_episodes == (played != length)
    assert [f"cut at {played:,} steps" in note for note in record.notes] == [True] * (played != length)


@pytest.mark.slow
def test_a_run_survives_a_hang_keeps_an_unscored_policy_and_shares_one_simulator(write, tmp_path, log):
    path = write(f"""\
stall_seconds: 15
resources: {{max_concurrent_trials: 1}}
base: {{env_steps: 1200, algorithm: {{type: ppo, train_batch_size: 400, num_envs: 1}}, evaluation: {{episodes: 30}}}}
axes:
  case:
    hangs: {{env: "plants:Odd-v0", env_kwargs: {{quirk: hangs, after: 900, once: {tmp_path}/hung, limit: .inf}}}}
    unscored: {{env: "plants:Odd-v0", env_kwargs: {{quirk: sound}}, evaluation: {{env_kwargs: {{quirk: exits, after: 250}}}}}}
    alone: {{env: "plants:Client-v0", env_kwargs: {{log: {log}, most: 1}}, algorithm: {{gamma: {{grid: [0, 1]}}}}}}
    cut: {{env: "plants:Dial-v0", env_kwargs: {{pay: 1000}}, evaluation: {{max_steps: 5}}}}
""")  # noqa: E501
    result = cli("run", path, "--storage", tmp_path)
    lines = result.stdout.splitlines()
    assert result.returncode == 1, result.stdout + result.stderr
    [stall] = [line for line in lines if "no step for 15 seconds" in line]
    assert "hangs seed=0" in stall and "in misbehave" in stall
    assert "busy" not in result.stdout and counts(log)[0] == counts(log)[1]
    assert "  Rewards: normalised for the networks" in result.stdout
    assert any(line.startswith("Note: 1 of 4 finished trials had evaluation episodes cut at 5 steps") for line in lines)
    assert "cut at 5 steps" in (tmp_path / "reports/study/index.html").read_text()
    notes = {run.data.params["case"]: run.data.tags.get("notes") for run in trial_runs(tmp_path, "study")[1]}
    assert notes["hangs"] is None and notes["cut"].startswith("It trained with normalised rewards. It had")

    [unscored] = json.loads(cli("plan", path, "--storage", tmp_path, "--json").stdout)["errors"]
    assert f"`robust-rllib export {unscored[:8]}` gives its policy" in result.stdout
    assert cli("export", unscored[:8], "--storage", tmp_path, "--output", tmp_path / "kept.onnx").returncode == 0
    session = onnxruntime.InferenceSession(tmp_path / "kept.onnx")
    assert session.run(None, {"observations": np.float32([[0.5]])})[0].shape == (1, 1)
    mended = cli("evaluate", unscored[:8], "--storage", tmp_path, "--env-kwargs", "quirk=sound", "--json", "--trust")
    assert json.loads(mended.stdout)["return"] == 20


def test_a_hang_that_python_cannot_interrupt_ends_the_process():
    script = """
from robust_rllib.environments import watchdog
watchdog.GRACE_SECONDS = 0.1
with watchdog.watching(0.1):
    sum(range(10**18))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and done.stderr.startswith("Timeout")
