"""MRC's networks are in NumPy, and torch is their reference."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robust_rllib.networks.mlp import Mlp, to_vector
from robust_rllib.rewards.correctors.mrc.network import CPU_CHUNK_ROWS, Net, Training, TrendNet

TRAINING, ROWS = Training(lr=3e-3, ridge=30, lasso=20), 1000


@pytest.mark.parametrize("sizes", [(3, 1), (5, 8, 4), (4, 8, 8, 1)])
def test_a_net_starts_and_learns_as_torchs_autograd_and_adam_would(sizes):
    net, reference = Net(sizes, TRAINING, np.random.default_rng(0)), Mlp(sizes, "relu", np.random.default_rng(0))
    for values in reference[-1].parameters():
        torch.nn.init.zeros_(values)
    initial = torch.nn.utils.parameters_to_vector(reference.parameters()).detach()
    optimizer = torch.optim.Adam(reference.parameters(), 3 * TRAINING.lr, (0.9, 0.99))  # a new network's boost
    rng = np.random.default_rng(1)
    for _ in range(20):
        inputs, targets = (rng.normal(size=(50, size)).astype(np.float32) for size in (sizes[0], sizes[-1]))
        net.step(inputs, lambda outputs, targets=targets: outputs - targets, ROWS)
        distance = torch.nn.utils.parameters_to_vector(reference.parameters()) - initial
        prior = TRAINING.ridge * distance.square().sum() / 2 + TRAINING.lasso * distance.abs().sum()
        loss = (reference(torch.tensor(inputs)) - torch.tensor(targets)).square().sum(1).mean() / 2
        optimizer.zero_grad()
        (loss + prior / ROWS).backward()
        optimizer.step()
    assert_allclose(net.get_state()["net"]["vectors"][0], to_vector([*reference.parameters()]), atol=1e-5)
    tall = rng.normal(size=(CPU_CHUNK_ROWS + 1, sizes[0])).astype(np.float32)
    assert_allclose(net.predict(tall, live=True), reference(torch.tensor(tall)).detach(), atol=1e-5)
    assert net.predict(tall[:0]).shape == (0, sizes[-1])


def test_a_copy_learns_as_the_original_does_and_apart_from_it():
    rng = np.random.default_rng(0)
    net, inputs = TrendNet((2, 8, 1), TRAINING, TRAINING, rng), rng.normal(size=(50, 2))
    twin = copy.deepcopy(net)
    twin.step(inputs, lambda outputs: outputs - 1, ROWS)
    assert twin.predict(inputs).any() and not net.predict(inputs).any()
    net.step(inputs, lambda outputs: outputs - 1, ROWS)
    assert_array_equal(net.predict(inputs), twin.predict(inputs))


@pytest.mark.slow
def test_auto_does_without_torch():
    program = "import sys; from robust_rllib import AutoCorrector; AutoCorrector(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
