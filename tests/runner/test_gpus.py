"""The choice of a GPU, on nodes that list one on which nothing can run."""

import os

import pytest
import torch
from command import cli

from robust_rllib.runner.gpus import gains_from_gpu, kernel_problem
from robust_rllib.spec.algorithms import PPOSettings
from robust_rllib.store.store import Store

STUDY = """\
base:
  env: CartPole-v1
  env_steps: 40
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 40, policy_steps: 1, value_steps: 1}
axes: {size: {small: {}, large: {algorithm: {hidden: [1024, 1024]}}}}
"""
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")


def listing(gpus):
    return os.environ | {"RAY_OVERRIDE_RESOURCES": f'{{"CPU": 1, "GPU": {gpus}}}'}


@pytest.mark.parametrize(
    ("keys", "gains"),
    [
        ({}, False),
        ({"hidden": [128, 128]}, True),
        ({"hidden": [256, 256], "minibatch_size": 250}, False),
        ({"network": {"type": "mine:Net"}}, False),
        ({"hidden": [1024, 1024]}, True),
        ({"network": {"type": "cnn"}}, True),
    ],
)
def test_only_large_steps_gain(keys, gains):
    assert gains_from_gpu(PPOSettings(type="ppo", **keys)) == gains


def test_the_test_kernel_passes_on_a_device_that_works():
    assert kernel_problem("cpu") is None


@without_a_gpu
@pytest.mark.slow
def test_auto_tries_a_gpu_for_the_large_network_alone_and_says_why_it_is_not_used(write, tmp_path):
    result = cli("run", write(STUDY), "--storage", tmp_path, env=listing(1))
    assert result.returncode == 0, result.stdout
    [warning] = [line for line in result.stdout.splitlines() if "GPU" in line]
    assert warning.startswith("Warning: large seed=0")
    assert "trains on the CPU, since torch cannot run on the GPU" in warning
    store = Store(str(tmp_path))
    assert [store.record(each).device for each in store.finished_ids()] == ["cpu", "cpu"]


@without_a_gpu
@pytest.mark.parametrize(("gpus", "cause"), [(0, "no node that trains has a GPU"), (1, "torch cannot run on the GPU")])
@pytest.mark.slow
def test_an_explicit_share_that_cannot_be_honoured_is_refused(write, tmp_path, gpus, cause):
    result = cli("run", write(STUDY), "--storage", tmp_path, "--set", "resources.gpus=0.5", env=listing(gpus))
    assert result.returncode == 2
    assert cause in result.stderr
    assert not Store(str(tmp_path)).started_ids()
