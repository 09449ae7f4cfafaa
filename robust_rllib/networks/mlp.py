"""A multilayer perceptron: an ordinary module, which autograd sees as a single operation.

At the papers' sizes a graph of many operations, per-layer optimiser steps and cache misses cost as much as the
arithmetic. So the weights are one flat vector, and the backward pass is written out. The tests hold it to torch's.
"""

import itertools
import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robust_rllib.networks.buffered_pass import BufferedPass, Layers
from robust_rllib.networks.kernels import Activation, activate_, matmul, planned_matmul, planned_through_activation

MAX_IDLE_PASSES = 6  # of one network

# Apart from the networks, which are copied and pickled.
_idle_passes: "weakref.WeakKeyDictionary[Mlp, dict[tuple[Any, ...], BufferedPass]]" = weakref.WeakKeyDictionary()


class Mlp(nn.Module):
    """`members` independent networks of one shape, evaluated together; a single one if None.

    `inner` is the type of the products between two hidden layers. The first and the last layer are never rounded
    to it, since bfloat16 holds under three digits of an observation or a value.
    """

    inner: torch.dtype | None = None

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        members: int | None = None,
        inner: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.activation, self.inner = activation, inner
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
        pieces = flat.split_with_sizes([math.prod(shape) for shape in self._shapes], -1)
        shaped = [piece.unflatten(-1, shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(shaped[::2], shaped[1::2], strict=True))

    def _layers_of(self, name: str, flat: Tensor) -> Layers:
        views = self._views.get(name)
        if views is None or views[0][0].data_ptr() != flat.data_ptr():  # moved to a device
            views = self._views[name] = self._split(flat.detach())
        return views

    def layers(self, member: int | None = None) -> Layers:
        """Each layer's (weight, bias), as views of the flat vector that autograd does not follow."""
        return _of_member(self._layers_of("weights", self.weights), member)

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
        if inputs.ndim != 2 or inputs.shape[1] != self._shapes[0][-2]:
            return self._plain_forward(inputs, weights, member)
        if torch.is_grad_enabled() and (weights.requires_grad or inputs.requires_grad):
            return _Operation.apply(inputs, weights, self, member)
        key, buffers = self._borrow_pass(weights, inputs.shape[0], member, keeps=False)
        buffers.load(inputs)
        outputs = buffers.forward().clone()
        self._return_pass(key, buffers)
        return outputs

    def trace(self, inputs: Tensor) -> list[Tensor]:
        """The inputs, then every layer's output. It plans nothing, which suits a number of rows that keeps changing."""
        *hidden, (weight, bias) = self.layers()
        trace = [inputs]
        for hidden_weight, hidden_bias in hidden:
            trace.append(activate_(self.activation, matmul(trace[-1], hidden_weight).add_(hidden_bias)))
        return [*trace, matmul(trace[-1], weight).add_(bias)]

    def backward(self, trace: list[Tensor], gradient: Tensor) -> Tensor:
        """Sets and returns `weights.grad`, given a loss's gradient by output. For MRC's many tiny steps."""
        if self.weights.grad is None:
            self.weights.grad = torch.empty_like(self.weights)
        layers, into = self.layers(), self._layers_of("gradients", self.weights.grad)
        for depth in reversed(range(len(layers))):
            planned_matmul(trace[depth].mT, gradient, into[depth][0])()
            torch.sum(gradient, -2, keepdim=True, out=into[depth][1])
            if depth:
                gradient = matmul(gradient, layers[depth][0].mT)
                planned_through_activation(self.activation, gradient, trace[depth])()
        return self.weights.grad

    def _plain_forward(self, inputs: Tensor, weights: Tensor, member: int | None) -> Tensor:
        layers = _of_member(self._split(weights), member)
        for depth, (weight, bias) in enumerate(layers):
            inputs = getattr(torch, self.activation)(inputs) if depth else inputs
            if self.inner and 0 < depth < len(layers) - 1:
                inputs, weight = inputs.to(self.inner), weight.to(self.inner)
            inputs = inputs @ weight + bias
        return inputs

    def plan_pass(self, rows: int, member: int | None = None, keeps: bool = True) -> BufferedPass:
        def split(flat: Tensor) -> Layers:
            return _of_member(self._split(flat), member)

        return BufferedPass(self.weights, split, self.activation, rows, self.inner, keeps=keeps)

    def _borrow_pass(self, weights: Tensor, rows: int, member: int | None, keeps: bool) -> tuple[Any, BufferedPass]:
        key = weights.data_ptr(), rows, member, keeps, threading.get_ident()
        return key, _idle_passes.get(self, {}).pop(key, None) or self.plan_pass(rows, member, keeps)

    def _return_pass(self, key: Any, buffers: BufferedPass) -> None:
        idle = _idle_passes.setdefault(self, {})
        idle[key] = buffers
        if len(idle) > MAX_IDLE_PASSES:
            del idle[next(iter(idle))]


def _of_member(layers: Layers, member: int | None) -> Layers:
    return (
        layers if member is None else [(weight[..., member, :, :], bias[..., member, :, :]) for weight, bias in layers]
    )


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, net: Mlp, member: int | None) -> Tensor:
        ctx.save_for_backward(inputs, weights)
        ctx.net, ctx.member = net, member
        key, ctx.buffers = net._borrow_pass(weights, inputs.shape[0], member, keeps=True)
        weakref.finalize(ctx, net._return_pass, key, ctx.buffers)
        ctx.buffers.load(inputs)
        return ctx.buffers.forward().clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        net, member, needed = ctx.net, ctx.member, ctx.needs_input_grad
        inputs, weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # this gradient will be differentiated in turn, as in a gradient penalty
            sources = list(itertools.compress((inputs, weights), needed))
            outputs = net._plain_forward(inputs, weights, member)
            found = iter(torch.autograd.grad(outputs, sources, gradient, create_graph=True))
            return tuple(next(found) if each else None for each in needed)
        by_inputs, by_weights = ctx.buffers.backward(gradient, to_weights=needed[1], to_inputs=needed[0])
        if needed[0]:
            by_inputs = by_inputs.sum(0) if by_inputs.ndim > inputs.ndim else by_inputs.clone()
        return by_inputs if needed[0] else None, by_weights.clone() if needed[1] else None, None, None
