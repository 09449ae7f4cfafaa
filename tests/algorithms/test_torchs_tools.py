"""torch's ordinary tools work on the built-in networks, in training, in acting and in the exported policy."""

import numpy as np
import onnxruntime
import pytest
import torch
from configs import SMALL, learner_of
from torch.nn.utils.parametrizations import spectral_norm

from robust_rllib.algorithms import CONFIGS
from robust_rllib.errors import InputError
from robust_rllib.networks.mlp import Mlp
from robust_rllib.networks.training import predict
from robust_rllib.policy.export import to_onnx

pytestmark = pytest.mark.usefixtures("ray_session")


def with_module(name, change, method="make_network"):
    """A config whose module passes what `method` gives, or else itself, to `change`."""
    parent = CONFIGS[name].module_class

    def changed(self, *arguments, **keywords):
        made = getattr(parent, method)(self, *arguments, **keywords)
        change(made or self)
        return made

    config = type("Mine", (CONFIGS[name],), {"module_class": type("Changed", (parent,), {method: changed})})()
    return (
        config.environment("CartPole-v1" if name == "dqn" else "Pendulum-v1").training(**SMALL[name]).debugging(seed=0)
    )


@pytest.mark.parametrize("name", ["ppo", "dqn", "td3", "sac"])
def test_a_hooked_network_with_spectral_norm_trains_and_exports(name):
    rows_with_gradients = []

    def watch(layer, inputs, outputs):
        if outputs.requires_grad:
            rows_with_gradients.append(len(outputs))

    def change(network):
        for net in [each for each in network.modules() if isinstance(each, Mlp)]:
            net[0].weight.data *= 10
            spectral_norm(net[0])
            net[1].register_forward_hook(watch)

    algorithm = with_module(name, change).build_algo()
    nets = learner_of(algorithm).nets
    net = nets.q if name == "dqn" else nets.actor
    before = net[0].parametrizations.weight.original.detach().clone()
    algorithm.train()
    assert set(rows_with_gradients) == {algorithm.config.settings.train_batch_size}
    assert not torch.equal(net[0].parametrizations.weight.original, before)

    policy = algorithm.policy()
    assert np.linalg.norm(policy.layers[0][0], 2) == pytest.approx(1, abs=0.02)
    observations = np.random.default_rng(0).standard_normal((50, policy.inputs), np.float32)
    trained = predict(net, torch.from_numpy(observations)).numpy()
    np.testing.assert_allclose(policy.outputs(observations), trained, atol=1e-5)
    session = onnxruntime.InferenceSession(to_onnx(policy, {}).SerializeToString())
    np.testing.assert_allclose(
        session.run(None, {"observations": observations})[0], policy.act(observations), atol=1e-5
    )
    algorithm.stop()


def test_a_compiled_network_trains_as_the_plain_one_does():
    def layers_after(change):
        algorithm = with_module("ppo", change).build_algo()
        algorithm.train()
        algorithm.stop()
        return algorithm.policy().layers

    compiled = layers_after(lambda net: net.compile(backend="aot_eager"))
    for (found, _), (expected, _) in zip(compiled, layers_after(lambda net: None), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda nets: nets.actor[1].register_forward_hook(lambda _, __, outputs: 2 * outputs),
        lambda nets: nets.actor.register_forward_hook(lambda _, __, outputs: outputs + 1),
        lambda nets: nets.actor.insert(1, torch.nn.LayerNorm(16, elementwise_affine=False)),
        lambda nets: nets.actor.__setitem__(1, torch.nn.GELU()),
        lambda nets: nets.actor.append(torch.nn.Sigmoid()),
    ],
)
def test_a_change_that_acting_would_miss_is_refused(change):
    with pytest.raises(InputError, match="would not be the one that was trained"):
        with_module("ppo", change, "setup").build_algo().train()


def test_so_is_one_that_a_target_network_lacks():
    with pytest.raises(InputError, match="target_critics lacks a change"):
        with_module("td3", lambda nets: spectral_norm(nets.critics[0][0]), "setup").build_algo()
