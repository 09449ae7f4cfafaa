import copy
import pickle

import numpy as np
import pytest
import torch
from reference import as_sequential
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from robust_rllib.networks.mlp import Mlp, load_vector, to_vector
from robust_rllib.rewards.correctors.drc import cross_entropy

INPUTS = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))


def perceptron(activation="tanh", sizes=(3, 8, 8, 2), **keywords):
    return Mlp(sizes, activation, np.random.default_rng(0), **keywords)


def test_its_state_is_that_of_torchs_own_layers():
    net = perceptron()
    plain = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
    plain.load_state_dict(net.state_dict())
    assert_close(net(INPUTS), plain(INPUTS))
    assert_close(net[:-1](INPUTS), plain[:-1](INPUTS))


def test_building_it_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    assert torch.equal(perceptron()[0].weight, perceptron()[0].weight)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_each_kind_of_hook_runs_on_each_layer(kind, index):
    net, calls = perceptron("relu"), []
    getattr(net[index], f"register_{kind}_hook")(lambda *_: calls.append(kind))
    copy.deepcopy(net)(INPUTS.clone().requires_grad_()).sum().backward()
    assert calls == [kind]


@pytest.mark.parametrize(
    "change",
    [
        lambda net: parametrizations.spectral_norm(net[2]),
        lambda net: parametrizations.weight_norm(net[0]),
        lambda net: nn.utils.spectral_norm(net[2]),
        lambda net: prune.l1_unstructured(net[2], "weight", 0.5),
        lambda net: net[1].register_forward_hook(lambda _, __, output: 2 * output),
        lambda net: net.insert(1, nn.LayerNorm(8)),
        lambda net: net.__setitem__(1, nn.GELU()),
        lambda net: net.append(nn.Softplus()),
        lambda net: net[2].register_parameter("bias", None),
        lambda net: net[0].weight.requires_grad_(False),
    ],
)
def test_a_change_does_what_it_does_to_torchs_own_layers(change):
    def results(net):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            change(net)
        outputs = net(INPUTS)
        outputs.square().sum().backward()
        return outputs, {name: each.grad for name, each in net.named_parameters()}

    assert_close(results(perceptron()), results(as_sequential(perceptron())))


@pytest.mark.parametrize(
    "use",
    [
        lambda net: torch.compile(net, backend="aot_eager", fullgraph=True)(INPUTS),
        lambda net: torch.func.vmap(torch.func.jacrev(net))(INPUTS),
        lambda net: torch.func.jacfwd(net)(INPUTS),
        lambda net: torch.autograd.functional.jacobian(net, INPUTS, vectorize=True),
        lambda net: torch.func.grad(lambda own: torch.func.functional_call(net, own, INPUTS).sum())(
            {"2.weight": net[2].weight.detach()}
        ),
        lambda net: torch.autocast("cpu", torch.bfloat16)(net)(INPUTS),
        lambda net: torch.inference_mode()(net)(INPUTS),
        lambda net: net.double()(INPUTS.double()),
        lambda net: net(INPUTS.view(2, 3, 3)),
        lambda net: net(INPUTS[:0]),
        lambda net: pickle.loads(pickle.dumps(net))(INPUTS),
    ],
)
def test_torchs_tools_work_on_it(use):
    assert_close(use(perceptron()), use(as_sequential(perceptron())))


def test_bfloat16_rounds_the_products_between_hidden_layers_alone():
    """It holds 8 bits, so 1 + 2^-10 becomes 1 there, and nowhere else."""
    net, fine = perceptron("relu", (1, 1, 1, 1), bfloat16=True), 1 + 2**-10
    load_vector(np.float32([1, -1, fine, 0, fine, 0]), [*net.parameters()])
    for forward in net, nn.Sequential(*net):
        assert forward(torch.tensor([[2 + 2**-10]])).item() == fine
        assert forward(torch.tensor([[fine]])).item() == 2**-10 * fine


def test_a_vector_holds_each_weight_input_by_input():
    net = perceptron(sizes=(2, 3))
    load_vector(np.arange(9, dtype=np.float32), [*net.parameters()])
    assert (net[0].weight.tolist(), net[0].bias.tolist()) == ([[0, 3], [1, 4], [2, 5]], [6, 7, 8])
    assert to_vector([*net.parameters()]).tolist() == list(range(9))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_step_stays_on_its_device(bfloat16):
    """torch's meta device holds no numbers, but like a GPU it refuses NumPy and CPU tensors."""
    net, labels = perceptron(bfloat16=bfloat16).to("meta"), torch.empty(6, dtype=torch.long, device="meta")
    cross_entropy(labels, 2, ordinal=True)(net(INPUTS.to("meta"))).backward()
    assert all(each.grad.is_meta for each in net.parameters())
