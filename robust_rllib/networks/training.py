"""What training needs beside a network: its optimiser, a slow copy of it, and passes that leave it as it is."""

import contextlib
import copy
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from robust_rllib.networks.shortcuts import Adam


def adam(parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> torch.optim.Adam:
    return Adam(parameters, lr=lr, eps=eps, fused=True)


def target_copy(net: nn.Module) -> nn.Module:
    return copy.deepcopy(net).requires_grad_(False).eval()


@torch.no_grad()
def follow(target: nn.Module, net: nn.Module, rate: float) -> None:
    """Moves the target's weights that share of the way. Buffers, such as running statistics, are copied."""
    for slow, fast in zip(target.parameters(), net.parameters(), strict=True):
        slow.lerp_(fast, rate)
    for slow_buffer, buffer in zip(target.buffers(), net.buffers(), strict=True):
        slow_buffer.copy_(buffer)


@contextlib.contextmanager
def frozen(net: nn.Module) -> Iterator[None]:
    """What it computes in the block passes gradients to its inputs, but not to its weights."""
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.requires_grad = False
    try:
        yield
    finally:
        for parameter in trained:
            parameter.requires_grad = True


@contextlib.contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    """In the block it is in evaluation mode, and no gradients are taken."""
    trains = net.training
    net.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        net.train(trains)


def predict(net: nn.Module, *columns: Tensor, chunk: int = 256) -> Tensor:
    """Its outputs in evaluation mode, with so many rows at a time in memory. Rows are their last axis but one."""
    with evaluating(net):
        return torch.cat([net(*rows) for rows in zip(*(column.split(chunk) for column in columns), strict=True)], -2)
