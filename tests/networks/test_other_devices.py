"""The passes off the CPU. torch's meta device holds no numbers, but like a GPU it refuses NumPy and CPU tensors."""

import numpy as np
import pytest
import torch

from robust_rllib.networks.full_batch import FullBatch
from robust_rllib.networks.mlp import Mlp
from robust_rllib.rewards.correctors.drc import cross_entropy

ROWS = 600


@pytest.mark.parametrize("inner", [None, torch.bfloat16])
@pytest.mark.parametrize("members", [None, 2])
@pytest.mark.parametrize(("activation", "width"), [("tanh", 16), ("relu", 256)])
def test_a_step_stays_on_the_device(activation, width, members, inner):
    net = Mlp((5, width, width, 1), activation, np.random.default_rng(0), members, inner).to("meta")
    inputs = torch.empty(ROWS, 5, device="meta", requires_grad=True)
    with torch.no_grad():
        predicted = net(inputs)
    gradients = torch.autograd.grad(net(inputs), (inputs, net.weights), predicted)
    assert [(each.shape, each.is_meta) for each in gradients] == [(inputs.shape, True), (net.weights.shape, True)]


def test_so_does_a_reward_critics():
    net = Mlp((5, 16, 16, 4), "tanh", np.random.default_rng(0)).requires_grad_(False).to("meta")
    labels = torch.empty(ROWS, dtype=torch.long, device="meta")
    FullBatch(net, torch.empty(ROWS, 5, device="meta")).gradient(cross_entropy(labels, 4, ordinal=True))
    assert net.weights.grad.is_meta and net.weights.grad.shape == net.weights.shape
