"""Using a network without training it: as a slow copy, inside another's loss, or to predict."""

import contextlib
import copy
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from robust_rllib.networks.mlp import Mlp


def _parameters(net: nn.Module) -> Iterable[Tensor]:
    """Walking a module takes as long as moving a perceptron's weights."""
    return (net.weights,) if type(net) is Mlp else net.parameters()


def target_copy(net: nn.Module) -> nn.Module:
    return copy.deepcopy(net).requires_grad_(False).eval()


def follow(target: nn.Module, net: nn.Module, rate: float) -> None:
    """Moves the target's weights that share of the way. Buffers, such as running statistics, are copied."""
    for slow, fast in zip(_parameters(target), _parameters(net), strict=True):
        slow.data.lerp_(fast.data, rate)
    if type(net) is not Mlp:
        for slow_buffer, buffer in zip(target.buffers(), net.buffers(), strict=True):
            slow_buffer.data.copy_(buffer.data)


@contextlib.contextmanager
def frozen(net: nn.Module) -> Iterator[None]:
    """What it computes in the block passes gradients to its inputs, but not to its weights."""
    trained = [parameter for parameter in _parameters(net) if parameter.requires_grad]
    for parameter in trained:
        parameter.requires_grad = False
    try:
        yield
    finally:
        for parameter in trained:
            parameter.requires_grad = True


@torch.no_grad()
def predict(net: nn.Module, *columns: Tensor, chunk: int = 256) -> Tensor:
    """Its outputs in evaluation mode, with so many rows at a time in memory. Rows are their last axis but one."""
    trains = net.training
    net.eval()
    try:
        return torch.cat([net(*rows) for rows in zip(*(column.split(chunk) for column in columns), strict=True)], -2)
    finally:
        net.train(trains)
