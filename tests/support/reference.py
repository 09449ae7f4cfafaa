"""The networks as plain torch modules, for checking the updates against."""

import torch
from torch import nn
from torch.testing import assert_close


def read_layers(net, member=None):
    """Copies of each layer's (weight, bias), in the shapes of nn.Linear's."""
    return [(weight.T.clone(), bias[0].clone()) for weight, bias in net.layers(member)]


def write_layers(net, layers, member=None):
    for (own_weight, own_bias), (weight, bias) in zip(net.layers(member), layers, strict=True):
        own_weight.copy_(weight.T)
        own_bias.copy_(bias)


def as_sequential(net, member=None):
    modules = []
    for weight, bias in read_layers(net, member):
        linear = nn.Linear(*weight.shape[::-1])
        linear.weight.data, linear.bias.data = weight, bias
        modules += [linear, nn.Tanh() if net.activation == "tanh" else nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def assert_same_weights(net, plain, member=None):
    found = [each for layer in read_layers(net, member) for each in layer]
    assert_close(found, [each.data for each in plain.parameters()], atol=1e-4, rtol=0)


def flat(*members, gradients=False):
    """The weights, or their gradients, in the order of `Mlp.weights`."""
    pieces = []
    for parameters in zip(*(member.parameters() for member in members), strict=True):
        pieces += [(parameter.grad if gradients else parameter.data).t().flatten() for parameter in parameters]
    return torch.cat(pieces)
