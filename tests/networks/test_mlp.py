import copy

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import as_sequential, flat
from robust_rllib.networks.full_batch import FullBatch
from torch.testing import assert_close

from robust_rllib.networks import devices as kernels
from robust_rllib.networks.mlp import Mlp
from robust_rllib.networks.training import frozen, squared_error
from robust_rllib.policy.encoder import TANH

SIZES = st.lists(st.integers(1, 9), min_size=2, max_size=4)
ACTIVATIONS = st.sampled_from(["tanh", "relu"])


@pytest.fixture(autouse=True, params=["Intel", "AMD", "AMD with AVX-512"])
def each_processor(request, monkeypatch):
    monkeypatch.setattr(kernels, "_NUMPY_MULTIPLIES", "AMD" in request.param)
    monkeypatch.setattr(kernels, "_HAS_AVX512", "AVX-512" in request.param)


def normal(rng, *shape):
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


@given(
    SIZES,
    ACTIVATIONS,
    st.integers(1, 20) | st.sampled_from([512, 555]),
    st.sampled_from(["single", "all", "second"]),
    st.booleans(),
)
def test_it_differentiates_as_torchs_own_layers_do(sizes, activation, rows, members, tracks_inputs):
    rng = np.random.default_rng(rows)
    net = Mlp(sizes, activation, rng, members=None if members == "single" else 2)
    plain = [as_sequential(net, member) for member in ([None] if members == "single" else range(2))]
    inputs, by_output = normal(rng, rows, sizes[0]), normal(rng, len(plain), rows, sizes[-1])
    by_output[:-1] *= members != "second"
    ours, theirs = (inputs.clone().requires_grad_(tracks_inputs) for _ in range(2))
    expected = torch.stack([member(theirs) for member in plain])
    expected.backward(by_output)

    outputs = net(ours, member=1 if members == "second" else None)
    outputs.backward(by_output if members == "all" else by_output[-1])
    assert_close(outputs, expected if members == "all" else expected[-1])
    assert_close(net.weights.grad, flat(*plain, gradients=True), atol=1e-5 * rows**0.5, rtol=1e-5)
    assert_close(ours.grad, theirs.grad)


@given(SIZES, ACTIVATIONS)
def test_the_backward_pass_without_autograd_is_the_same(sizes, activation):
    rng = np.random.default_rng(0)
    net = Mlp(sizes, activation, rng)
    inputs, by_output = normal(rng, 5, sizes[0]), normal(rng, 5, sizes[-1])
    (expected,) = torch.autograd.grad(net(inputs), net.weights, by_output)
    assert_close(net.requires_grad_(False).backward(net.trace(inputs), by_output), expected)


@given(SIZES, ACTIVATIONS)
def test_a_loss_may_use_it_twice_and_penalise_its_gradient(sizes, activation):
    rng = np.random.default_rng(0)
    net = Mlp(sizes, activation, rng)
    plain, one, other = as_sequential(net), normal(rng, 5, sizes[0]), normal(rng, 5, sizes[0])
    net(one)  # leaves memory to be used again

    def loss(network):
        tracked = one.clone().requires_grad_()
        (slopes,) = torch.autograd.grad(network(tracked).square().sum(), tracked, create_graph=True)
        return (network(one) * network(other)).sum() + slopes.square().sum()

    loss(plain).backward()
    ours = loss(net)
    (first,) = torch.autograd.grad(ours, net.weights, retain_graph=True)
    (doubled,) = torch.autograd.grad(2 * ours, net.weights)
    assert_close(first, flat(plain, gradients=True), atol=1e-4, rtol=1e-4)
    assert_close(doubled, 2 * first)


@given(SIZES, ACTIVATIONS, st.sampled_from([1, 7, 2000, 4097, 8900]))
def test_chunks_add_up_to_the_full_batch(sizes, activation, rows):
    rng = np.random.default_rng(0)
    net = Mlp((*sizes, 1), activation, rng).requires_grad_(False)
    inputs, targets = normal(rng, rows, sizes[0]), normal(rng, rows)
    batch = FullBatch(net, inputs)
    for _ in range(2):  # the second time with other weights, in memory that has been used
        plain = as_sequential(net)
        loss = torch.nn.functional.mse_loss(plain(inputs)[:, 0], targets)
        loss.backward()
        batch.gradient(squared_error(targets))
        assert_close(torch.tensor(batch.mean(squared_error(targets))), loss.detach())
        assert_close(net.weights.grad, flat(plain, gradients=True))
        net.weights.mul_(-0.9)


@pytest.mark.parametrize("dead", [0, 20, 100, 129, 130])
@pytest.mark.parametrize("members", [None, 2])
def test_leaving_out_dead_units_changes_no_gradient(dead, members):
    rng = np.random.default_rng(dead)
    net = Mlp((3, 140, 130, 2), "relu", rng, members)
    for _ in range(2):  # other units are dead when the pass is used again
        net.layers()[1][1].fill_(1)[..., rng.permutation(130)[:dead]] = -100
        inputs = normal(rng, 9, 3).requires_grad_()
        plain = [as_sequential(net, member) for member in ([None] if members is None else range(members))]
        expected = sum(each(inputs).square().sum() for each in plain)
        (by_inputs,) = torch.autograd.grad(expected, inputs, retain_graph=True)
        expected.backward()
        found = torch.autograd.grad(net(inputs).square().sum(), (inputs, net.weights))
        assert_close(found, (by_inputs, flat(*plain, gradients=True)), atol=1e-4, rtol=1e-5)
        with frozen(net):
            assert_close(torch.autograd.grad(net(inputs).square().sum(), inputs)[0], by_inputs)


@pytest.mark.parametrize("members", [(), (2,)])
def test_a_product_in_tiles_is_the_whole_one(members):
    rng = np.random.default_rng(0)
    left, right = normal(rng, *members, 200, 128).mT, normal(rng, *members, 200, 96)
    out = torch.full((*members, 128, 96), torch.nan)
    kernels.planned_matmul(left, right, out)()
    assert_close(out, (left.double() @ right.double()).float(), atol=1e-4, rtol=1e-5)


def test_the_stored_graph_is_tanh_alone():
    text = '<ir_version: 8, opset_import: ["" : 17]> tanh (float[n] x) => (float[n] y) { y = Tanh(x) }'
    assert onnx.load_from_string(TANH) == onnx.parser.parse_model(text)


def test_trainings_tanh_is_good_to_float32_and_hides_no_nan():
    values = torch.cat([torch.linspace(-12, 12, 10_001), torch.tensor([1e-30, 1e30, -torch.inf, torch.nan])])
    expected = values.double().tanh().float()
    for operation in kernels.planned_activation("tanh", values, None):
        operation()
    assert_close(values, expected, rtol=5e-7, atol=0, equal_nan=True)


def test_bfloat16_rounds_the_products_between_hidden_layers_alone():
    """It holds 8 bits, so 1 + 2^-10 becomes 1 there, and nowhere else."""
    net, fine = Mlp((1, 1, 1, 1), "relu", np.random.default_rng(0), inner=torch.bfloat16), 1 + 2**-10
    net.weights.data.copy_(torch.tensor([1, -1, fine, 0, fine, 0]))
    assert net(torch.tensor([[2 + 2**-10]])).item() == fine
    assert net(torch.tensor([[fine]])).item() == 2**-10 * fine


@pytest.mark.parametrize("members", [None, 2])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_bfloat16_keeps_two_digits_of_outputs_and_gradients(activation, members):
    def results(inner):
        rng = np.random.default_rng(0)
        net, inputs = Mlp((5, 64, 48, 32, 3), activation, rng, members, inner), normal(rng, 600, 5).requires_grad_()
        outputs = net(inputs)
        return outputs, torch.autograd.grad(outputs.square().sum(), net.weights)[0]

    for rounded, exact in zip(results(torch.bfloat16), results(None), strict=True):
        assert rounded.dtype == torch.float32
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.01


def test_arrays_follow_their_own_weights_and_not_a_copys():
    net = Mlp((2, 3), "tanh", np.random.default_rng(0))
    before = net.arrays()[0][0].copy()
    twin = copy.deepcopy(net)
    net.weights.data.add_(1)
    np.testing.assert_allclose(net.arrays()[0][0], before + 1)
    np.testing.assert_array_equal(twin.arrays()[0][0], before)
