"""Training on a real GPU, held to the CPU's. Skipped where there is none."""

import numpy as np
import pytest
import torch
from command import cli
from numpy.testing import assert_allclose, assert_array_equal
from trials import train, trial

from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.store.store import Store

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no GPU")

GPU = {"gpus": 0.05}
NOISE = {"env": "Pendulum-v1", "reward_range": [-17, 0], "perturbation": {"type": "gcm", "bins": 6, "rate": 0.3}}
TIMINGS = ("timestamp", "steps_per_cpu_second")


def small(algorithm, network, **keys):
    if network == "mlp":
        return trial(algorithm, keys, env="CartPole-v1" if algorithm == "dqn" else "Reacher-v5")
    task = {"side": 32, "continuous": algorithm not in ("ppo", "dqn")}
    return trial(
        algorithm,
        {"network": {"type": "cnn"}}
        | ({"minibatch_size": 100} if algorithm == "ppo" else {"buffer_capacity": 2000})
        | keys,
        env="tasks:Spot-v0",
        env_kwargs=task,
    )


def corrected(name):
    return trial(**NOISE, corrector={"type": name}, trusted={"rate": 0.1} if CORRECTORS[name].reads_trusted else None)


def curve(store, trial):
    return {name: values for name, values in store.curve(trial.id).items() if name not in TIMINGS}


@pytest.fixture
def stores(ray_session, tmp_path):
    return [Store(str(tmp_path / name)) for name in ("one", "other")]


def assert_resumes_exactly(trial, stores):
    """Which also shows that a seed repeats."""
    whole = train(trial, stores[0], **GPU)
    train(trial, stores[1], stop_at=1000, **GPU)
    resumed = train(trial, stores[1], **GPU)
    assert whole.device == resumed.device == "cuda" and not whole.never_trained
    assert resumed.evaluation_returns == whole.evaluation_returns
    for name, values in curve(stores[0], trial).items():
        assert_array_equal(curve(stores[1], trial)[name], values, name)


@pytest.mark.parametrize("network", ["mlp", "cnn"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_algorithm_resumes_exactly(algorithm, network, stores):
    assert_resumes_exactly(small(algorithm, network), stores)


@pytest.mark.parametrize("network", ["mlp", "cnn"])
@pytest.mark.parametrize("algorithm", ["ppo", "td3"])
def test_bfloat16_resumes_exactly(algorithm, network, stores):
    assert_resumes_exactly(small(algorithm, network, hidden=[16, 16], precision="bfloat16"), stores)


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_corrector_resumes_exactly(name, stores):
    assert_resumes_exactly(corrected(name), stores)


@pytest.mark.parametrize("network", ["mlp", "cnn"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_first_updates_are_those_of_the_cpu(algorithm, network, stores):
    """SAC samples by torch's generator, which differs between devices."""
    studied, loss = small(algorithm, network), "value_loss" if algorithm == "ppo" else "q_loss"
    train(studied, stores[0], stop_at=1)
    train(studied, stores[1], stop_at=1, **GPU)
    on_cpu, on_gpu = (store.curve(studied.id)[loss] for store in stores)
    assert_allclose(on_gpu, on_cpu, rtol=0.2 if algorithm == "sac" else 1e-3, equal_nan=False)


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_corrector_errs_as_on_the_cpu(name, stores):
    train(corrected(name), stores[0])
    train(corrected(name), stores[1], **GPU)
    on_cpu, on_gpu = (np.mean(store.curve(corrected(name).id)["reward_error"]) for store in stores)
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)


@pytest.mark.parametrize("algorithm", ["ppo", "td3", "sac"])
@pytest.mark.parametrize(("before", "after", "device"), [(GPU, {}, "cpu"), ({}, GPU, "cuda")])
def test_a_checkpoint_moves_between_devices(algorithm, before, after, device, stores):
    studied = trial(algorithm, **NOISE, corrector={"type": "drc" if algorithm == "ppo" else "mrc"})
    train(studied, stores[0], stop_at=1000, **before)
    saved = stores[0].curve(studied.id)["timestamp"]
    record = train(studied, stores[0], **after)
    assert (record.device, record.env_steps) == (device, 2000)
    assert_array_equal(stores[0].curve(studied.id)["timestamp"][: len(saved)], saved)


STUDY = """\
base:
  env: tasks:Spot-v0
  env_steps: 8000
  evaluation: {episodes: 20, deterministic: true}
  algorithm: {type: ppo, train_batch_size: 400, minibatch_size: 100, policy_steps: 20, lr: 1e-3, gamma: 0}
axes: {network: {mlp: {}, cnn: {algorithm: {network: {type: cnn}}}}}
"""


@pytest.mark.parametrize(("gpus", "perceptron"), [("auto", "cpu"), (0.25, "cuda")])
def test_run_places_trials_and_the_cnn_learns(write, tmp_path, gpus, perceptron):
    result = cli("run", write(STUDY), "--storage", tmp_path, "--set", f"resources.gpus={gpus}")
    assert result.returncode == 0 and "GPU" not in result.stdout, result.stdout + result.stderr
    store = Store(str(tmp_path))
    records = {
        "network" in each.setting["algorithm"] and each.setting["algorithm"]["network"]["type"] == "cnn": each
        for each in map(store.record, store.finished_ids())
    }
    assert (records[False].device, records[True].device) == (perceptron, "cuda")
    assert records[True].score > 8  # of 10, where chance gets 2.5
