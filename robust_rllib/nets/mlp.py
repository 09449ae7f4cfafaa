"""A multilayer perceptron: an ordinary module, which autograd sees as a single operation.

At the papers' sizes a graph of many operations, per-layer optimiser steps and cache misses cost as much as the
arithmetic. So the weights are one flat vector, and the backward pass is written out. The tests hold it to torch's.
"""

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robust_rllib.nets.buffered_pass import BufferedPass
from robust_rllib.nets.kernels import Activation, activate_, matmul, planned_matmul, through_activation_

Layers = list[tuple[Tensor, Tensor]]

# Apart from the networks, which are copied and pickled.
_idle_passes: "weakref.WeakKeyDictionary[Mlp, BufferedPass]" = weakref.WeakKeyDictionary()


class Mlp(nn.Module):
    """`members` independent networks of one shape, evaluated together; a single one if None."""

    def __init__(
        self, sizes: Sequence[int], activation: Activation, rng: np.random.Generator, members: int | None = None
    ) -> None:
        super().__init__()
        self.activation = activation
        lead = () if members is None else (members,)
        self._shapes: list[tuple[int, ...]] = []
        pieces = []
        for fan_in, fan_out in itertools.pairwise(sizes):
            for shape in ((*lead, fan_in, fan_out), (*lead, 1, fan_out)):
                self._shapes.append(shape)
                pieces.append(rng.uniform(-1, 1, math.prod(shape)) / math.sqrt(fan_in))  # as nn.Linear
        self.weights = nn.Parameter(torch.from_numpy(np.concatenate(pieces)).float())
        self._views: dict[str, Layers] = {}
        self._arrays: tuple[Layers, list[tuple[np.ndarray, np.ndarray]]] = [], []

    def _split(self, flat: Tensor) -> Layers:
        pieces = flat.split_with_sizes([math.prod(shape) for shape in self._shapes])
        shaped = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(shaped[::2], shaped[1::2], strict=True))

    def _layers_of(self, name: str, flat: Tensor) -> Layers:
        views = self._views.get(name)
        if views is None or views[0][0].data_ptr() != flat.data_ptr():  # moved to a device
            views = self._views[name] = self._split(flat.detach())
        return views

    def layers(self, member: int | None = None) -> Layers:
        """Each layer's (weight, bias), as views of the flat vector that autograd does not follow."""
        return _of_member(self._layers_of("weights", self.weights), member)

    def with_biases(self) -> list[Tensor]:
        """A single network's layers as views of its weights, each its weight with its bias as a last row."""
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in self._shapes[::2]]
        pieces = self.weights.detach().split([math.prod(shape) for shape in shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def arrays(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The layers in NumPy. On a CPU they are views, which follow training."""
        layers = self.layers()
        if not self.weights.is_cpu or self._arrays[0] is not layers:
            self._arrays = layers, [(weight.cpu().numpy(), bias.cpu().numpy()[0]) for weight, bias in layers]
        return self._arrays[1]

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own views."""
        return super().__getstate__() | {"_views": {}, "_arrays": ([], [])}

    def forward(self, *columns: Tensor, member: int | None = None) -> Tensor:
        """Reads `columns` side by side. With members, the first axis is theirs, unless one is named."""
        inputs, weights = columns[0] if len(columns) == 1 else torch.cat(columns, 1), self.weights
        if torch.is_grad_enabled() and (weights.requires_grad or inputs.requires_grad):
            return _Operation.apply(inputs, weights, self, member)
        return self.trace(inputs, member)[-1]

    def trace(self, inputs: Tensor, member: int | None = None) -> list[Tensor]:
        """The inputs, then every layer's output."""
        *hidden, (weight, bias) = self.layers(member)
        trace = [inputs]
        for hidden_weight, hidden_bias in hidden:
            trace.append(activate_(self.activation, matmul(trace[-1], hidden_weight).add_(hidden_bias)))
        return [*trace, matmul(trace[-1], weight).add_(bias)]

    def _carry_back(self, trace: list[Tensor], gradient: Tensor, member: int | None, into: Layers | None) -> Tensor:
        """Takes a gradient by output to the first layer's output, and writes the layers' own `into`."""
        layers = self.layers(member)
        for depth in reversed(range(len(layers))):
            if into:
                planned_matmul(trace[depth].mT, gradient, into[depth][0])()
                torch.sum(gradient, -2, keepdim=True, out=into[depth][1])
            if depth:
                gradient = through_activation_(self.activation, matmul(gradient, layers[depth][0].mT), trace[depth])
        return gradient

    def backward(self, trace: list[Tensor], gradient: Tensor) -> Tensor:
        """Sets and returns `weights.grad`, given a loss's gradient by output. For MRC's many tiny steps."""
        if self.weights.grad is None:
            self.weights.grad = torch.empty_like(self.weights)
        self._carry_back(trace, gradient, None, self._layers_of("gradients", self.weights.grad))
        return self.weights.grad

    def _plain_forward(self, inputs: Tensor, weights: Tensor, member: int | None) -> Tensor:
        for depth, (weight, bias) in enumerate(_of_member(self._split(weights), member)):
            inputs = (getattr(torch, self.activation)(inputs) if depth else inputs) @ weight + bias
        return inputs

    def _borrow_pass(self, rows: int, borrower: object) -> BufferedPass:
        """It is idle again once `borrower` is freed."""
        found = _idle_passes.pop(self, None)
        if not (found and found.rows == rows and found.layers[0].data_ptr() == self.weights.data_ptr()):
            found = BufferedPass(self.with_biases(), self.activation, rows)
        weakref.finalize(borrower, _idle_passes.__setitem__, self, found)
        return found


def _of_member(layers: Layers, member: int | None) -> Layers:
    return layers if member is None else [(weight[member], bias[member]) for weight, bias in layers]


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, net: Mlp, member: int | None) -> Tensor:
        ctx.save_for_backward(inputs, weights)
        ctx.net, ctx.member, ctx.buffers = net, member, None
        if inputs.ndim == len(net._shapes[0]) == 2 and not ctx.needs_input_grad[0]:
            ctx.buffers = net._borrow_pass(len(inputs), ctx)
            ctx.buffers.load(inputs)
            return ctx.buffers.forward().clone()
        *ctx.trace, outputs = net.trace(inputs, member)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        net, member, needed = ctx.net, ctx.member, ctx.needs_input_grad
        inputs, weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # this gradient will be differentiated in turn, as in a gradient penalty
            sources = list(itertools.compress((inputs, weights), needed))
            outputs = net._plain_forward(inputs, weights, member)
            found = iter(torch.autograd.grad(outputs, sources, gradient, create_graph=True))
            return tuple(next(found) if each else None for each in needed)
        if ctx.buffers:
            return None, ctx.buffers.backward(gradient).clone(), None, None
        by_input = by_weights = into = None
        if needed[1]:
            by_weights = torch.empty_like(weights) if member is None else torch.zeros_like(weights)
            into = _of_member(net._split(by_weights), member)
        gradient = net._carry_back(ctx.trace, gradient.contiguous(), member, into)
        if needed[0]:
            by_input = matmul(gradient, net.layers(member)[0][0].mT).sum_to_size(inputs.shape)
        return by_input, by_weights, None, None
