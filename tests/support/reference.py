"""The networks as plain torch modules, for checking the fast perceptron and the updates against."""

import torch
from torch import nn


def as_sequential(net, member=None):
    modules = []
    for weight, bias in net.layers(member):
        linear = nn.Linear(*weight.shape)
        linear.weight.data, linear.bias.data = weight.T.clone(), bias[0].clone()
        modules += [linear, nn.Tanh() if net.activation == "tanh" else nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def flat(*members, gradients=False):
    """The weights, or their gradients, in the order of `Mlp.weights`."""
    pieces = []
    for parameters in zip(*(member.parameters() for member in members), strict=True):
        pieces += [(parameter.grad if gradients else parameter.data).t().flatten() for parameter in parameters]
    return torch.cat(pieces)
