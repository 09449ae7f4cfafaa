"""The networks as plain torch modules, for checking the updates against."""

import torch
from torch import nn
from torch.testing import assert_close


def _member(net, member):
    return net if member is None else net[member]


def read_layers(net, member=None):
    """Copies of each layer's (weight, bias)."""
    return [(each.weight.detach().clone(), each.bias.detach().clone()) for each in _member(net, member).linear_layers()]


@torch.no_grad()
def write_layers(net, layers, member=None):
    for own, (weight, bias) in zip(_member(net, member).linear_layers(), layers, strict=True):
        own.weight.copy_(weight)
        own.bias.copy_(bias)


def as_sequential(net, member=None):
    """A copy that is made of torch's own classes alone."""
    is_tanh, modules = any(isinstance(each, nn.Tanh) for each in net.modules()), []
    for weight, bias in read_layers(net, member):
        linear = nn.Linear(*weight.shape[::-1])
        linear.weight.data, linear.bias.data = weight, bias
        modules += [linear, nn.Tanh() if is_tanh else nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def assert_same_weights(net, plain, member=None):
    found = [each for layer in read_layers(net, member) for each in layer]
    assert_close(found, [each.data for each in plain.parameters()], atol=1e-4, rtol=0)
