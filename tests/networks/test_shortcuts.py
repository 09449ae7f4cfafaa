"""Each speed trick gives what plain torch gives."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import as_sequential
from torch.testing import assert_close

from robust_rllib.networks import shortcuts
from robust_rllib.networks.mlp import Mlp
from robust_rllib.networks.training import adam, frozen

SIZES = st.lists(st.integers(1, 9), min_size=2, max_size=4)
ACTIVATIONS = st.sampled_from(["tanh", "relu"])


@pytest.fixture(autouse=True, params=[True, False], ids=["AVX-512", "AVX2"])
def each_processor(request, monkeypatch):
    monkeypatch.setattr(shortcuts, "HAS_AVX512", request.param)


def normal(rng, *shape):
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def results(net, inputs):
    """The outputs, and a loss's gradients by the inputs and by each parameter that is trained."""
    outputs = net(inputs)
    sources = [each for each in (inputs, *net.parameters()) if each.requires_grad]
    by_outputs = normal(np.random.default_rng(1), *outputs.shape) / len(outputs)
    return outputs, *torch.autograd.grad(outputs, sources, by_outputs)


@given(SIZES, ACTIVATIONS, st.integers(1, 20) | st.sampled_from([512, 521, 1000]), st.booleans())
def test_one_pass_differentiates_as_torchs_own_layers_do(sizes, activation, rows, tracks_inputs):
    rng = np.random.default_rng(rows)
    net, inputs = Mlp(sizes, activation, rng), normal(rng, rows, sizes[0]).requires_grad_(tracks_inputs)
    assert shortcuts.in_one_pass(net, inputs) is not None
    assert_close(results(net, inputs), results(as_sequential(net), inputs))


@given(SIZES, ACTIVATIONS)
def test_a_loss_may_use_it_twice_and_penalise_its_gradient(sizes, activation):
    rng = np.random.default_rng(0)
    net, one, other = Mlp(sizes, activation, rng), normal(rng, 5, sizes[0]), normal(rng, 5, sizes[0])

    def gradients(network):
        tracked = one.clone().requires_grad_()
        (slopes,) = torch.autograd.grad(network(tracked).square().sum(), tracked, create_graph=True)
        loss = (network(one).add_(1) * network(other)).sum() + slopes.square().sum()
        return [torch.autograd.grad(times * loss, [*network.parameters()], retain_graph=True) for times in (1, 2)]

    assert_close(gradients(net), gradients(as_sequential(net)), atol=1e-4, rtol=1e-4)


def test_so_may_one_that_feeds_it_its_own_outputs():
    net, inputs = Mlp((3, 5, 3), "tanh", np.random.default_rng(0)), normal(np.random.default_rng(0), 4, 3)

    def gradients(network):
        return torch.autograd.grad(network(network(inputs)).square().sum(), [*network.parameters()], create_graph=True)

    assert_close(gradients(net), gradients(as_sequential(net)))


@pytest.mark.parametrize("dead", [0, 20, 100, 129, 130])
def test_leaving_out_dead_units_changes_no_gradient(dead):
    rng = np.random.default_rng(dead)
    net, inputs = Mlp((3, 140, 130, 2), "relu", rng), normal(rng, 9, 3).requires_grad_()
    net[2].bias.data.fill_(1)[rng.permutation(130)[:dead]] = -100
    expected = results(as_sequential(net), inputs)
    assert_close(results(net, inputs), expected)
    with frozen(net):
        assert_close(results(net, inputs), expected[:2])


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_bfloat16_keeps_two_digits_of_outputs_and_gradients(activation):
    inputs = normal(np.random.default_rng(0), 600, 5)
    nets = [Mlp((5, 64, 48, 32, 3), activation, np.random.default_rng(0), rounds) for rounds in (True, False)]

    def outputs_and_gradients(net):
        outputs = net(inputs)
        return outputs, torch.cat([*map(torch.flatten, torch.autograd.grad(outputs.square().sum(), net.parameters()))])

    for rounded, exact in zip(*map(outputs_and_gradients, nets), strict=True):
        assert rounded.dtype == torch.float32
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.01


def test_tanh_is_good_to_float32_and_hides_no_nan():
    net = Mlp((1, 1, 1), "tanh", np.random.default_rng(0))
    net.load_state_dict({name: torch.full_like(each, "weight" in name) for name, each in net.state_dict().items()})
    values = torch.cat([torch.linspace(-12, 12, 10_001), torch.tensor([1e-30, 1e30, -torch.inf, torch.nan])])[:, None]
    assert_close(net(values), values.double().tanh().float(), rtol=0, atol=3e-7, equal_nan=True)


def test_a_step_drops_subnormal_moments_and_moves_weights_as_torch_does():
    def trained(make_optimizer):
        """1,200 steps after the first weight's gradient ceased, as a dead ReLU's does."""
        weights = torch.nn.Parameter(torch.tensor([[1e-3, 1.0], [2.0, 3.0]]))
        optimizer = make_optimizer([weights], lr=1e-3)
        for step in range(1210):
            shortcuts.step(optimizer, [weights], [torch.tensor([[float(step < 10), 0.5], [-0.5, 1.0]]).T])
        return weights.detach(), optimizer.state[weights]["exp_avg"][0, 0]

    weights, moment = trained(adam)
    stock_weights, stock_moment = trained(lambda parameters, lr: torch.optim.Adam(parameters, lr=lr, fused=True))
    assert moment == 0 < stock_moment < torch.finfo(torch.float32).tiny
    assert torch.equal(weights, stock_weights)
    assert weights[0, 1] > 1 and weights[1, 0] < 2  # the gradient was given transposed


def test_a_step_runs_the_optimisers_hooks():
    weights, seen = torch.nn.Parameter(torch.ones(1)), []
    optimizer = adam([weights], lr=0.25)
    optimizer.register_step_post_hook(lambda *_: seen.append(round(weights.item(), 4)))
    for _ in range(2):
        shortcuts.step(optimizer, [weights], [torch.ones(1)])
    assert seen == [0.75, 0.5]
