"""A perceptron's forward and backward pass over a fixed number of rows, planned once in memory that is used again."""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from robust_rllib.networks.dead_units import is_worth_skipping, planned_layer_backward
from robust_rllib.networks.kernels import (
    SMALL_WEIGHT,
    Activation,
    Operation,
    block_rows,
    copy_,
    planned_activation,
    planned_matmul,
    planned_through_activation,
)

Layers = list[tuple[Tensor, Tensor]]

_SCRATCH_VALUES = 2**20  # more would not stay in the cache


@functools.lru_cache(maxsize=32)
def _scratch(slot: object, dtype: torch.dtype, device: torch.device, thread: int) -> Tensor:
    """Memory that all passes share for what no later call reads, so that it is still in the cache."""
    return torch.empty(_SCRATCH_VALUES, dtype=dtype, device=device)


def _with_bias(weight: Tensor) -> Tensor:
    """With the row that follows it in memory, which in a single network is its bias."""
    *lead, fan_in, fan_out = weight.shape
    return weight.as_strided((*lead, fan_in + 1, fan_out), (*weight.stride()[:-2], fan_out, 1))


class BufferedPass:
    """`split` takes a vector like `weights` to the layers that are used. Only its own thread may call it.

    The products between two hidden layers have the type `inner`, if one is given. Without `keeps`, the activations
    are lost, and there is no backward pass.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        weights: Tensor,
        split: Callable[[Tensor], Layers],
        activation: Activation,
        rows: int,
        inner: torch.dtype | None = None,
        *,
        keeps: bool = True,
    ) -> None:
        self._weights, self._activation, self._rows, self._inner = weights.detach(), activation, rows, inner
        self._layers = layers = split(self._weights)
        self._thread, self._keeps = threading.get_ident(), keeps
        (first, first_bias), members = layers[0], layers[0][0].shape[:-2]
        block = None if members or inner else block_rows(rows, [weight for weight, _ in layers])
        self._blocks = (math.ceil(rows / block),) if block else ()
        self._lead = (*members, *self._blocks, block or rows)
        # A column of ones then lets one product apply the first layer's weight and its bias.
        self._joins_bias = first_bias.storage_offset() == first.storage_offset() + first.numel() and not members
        inputs = first.new_ones(*self._blocks, block or rows, first.shape[-2] + self._joins_bias)
        self._inputs = self._used(inputs)[:, : first.shape[-2]]
        self._values = [inputs.expand(*self._lead, -1)]
        self._operands: list[tuple[Tensor, Tensor]] = []  # of each layer's product
        self._forward: list[Operation] = []
        for depth in range(len(layers)):
            self._plan_forward(depth)
        self._outputs = self._used(self._values[-1])
        if keeps:
            self._padded_by_outputs = torch.zeros_like(self._values[-1])  # rows that fill a block add nothing
            self._by_outputs = self._used(self._padded_by_outputs)
            self._by_blocks = first.new_zeros(*self._blocks, len(weights))
            self._by_layers = split(self._by_blocks)
            self._backward: dict[tuple[bool, bool], tuple[list[Operation], Tensor, Tensor]] = {}

    def _used(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1)[: self._rows] if self._blocks else values

    def _buffer(self, shape: Sequence[int], slot: object = None, dtype: torch.dtype | None = None) -> Tensor:
        """Its own, unless a slot of the shared memory is named."""
        dtype, device, size = dtype or self._weights.dtype, self._weights.device, math.prod(shape)
        if slot is None or size > _SCRATCH_VALUES:
            return torch.empty(*shape, dtype=dtype, device=device)
        return _scratch(slot, dtype, device, self._thread)[:size].view(*shape)

    def _is_rounded(self, depth: int) -> bool:
        return bool(self._inner) and 0 < depth < len(self._layers) - 1

    def _rounded(self, plan: list[Operation], values: Tensor, slot: object) -> Tensor:
        rounded = self._buffer(values.shape, slot, self._inner)
        plan.append(partial(rounded.copy_, values))
        return rounded

    def _multiply(self, plan: list[Operation], left: Tensor, right: Tensor, out: Tensor) -> None:
        if left.dtype == out.dtype:
            plan.append(planned_matmul(left, right, out))
        else:
            product = self._buffer(out.shape, "product", left.dtype)
            plan += [planned_matmul(left, right, product), partial(out.copy_, product)]

    def _transposed(self, plan: list[Operation], weight: Tensor) -> Tensor:
        if weight.numel() > SMALL_WEIGHT or weight.mT.is_contiguous():
            return weight.mT
        transposed = self._buffer(weight.mT.shape, dtype=weight.dtype)
        plan.append(partial(transposed.copy_, weight.mT))
        return transposed

    def _plan_forward(self, depth: int) -> None:
        (weight, bias), below, plan = self._layers[depth], self._values[-1], self._forward
        hidden, joined = depth < len(self._layers) - 1, self._joins_bias and not depth
        values = self._buffer((*self._lead, weight.shape[-1]), None if self._keeps else depth % 2)
        if self._is_rounded(depth):
            below = self._rounded(plan, below, None if self._keeps else "left")
            weight = self._rounded(plan, weight, None if self._keeps else "right")
        self._multiply(plan, below, _with_bias(weight) if joined else weight, values)
        plan += planned_activation(self._activation if hidden else None, values, None if joined else bias)
        self._values.append(values)
        self._operands.append((below, weight))

    @torch.inference_mode(False)
    def _plan_backward(self, to_weights: bool, to_inputs: bool) -> tuple[list[Operation], Tensor, Tensor]:
        plan: list[Operation] = []
        by_values, ones = self._padded_by_outputs, self._weights.new_ones(1, self._lead[-1])
        for depth in reversed(range(len(self._layers))):
            (below, weight), (by_weight, by_bias) = self._operands[depth], self._by_layers[depth]
            joined = self._joins_bias and not depth
            if to_weights and not joined:
                self._multiply(plan, ones, by_values, by_bias)
            if self._is_rounded(depth):
                by_values = self._rounded(plan, by_values, "left")
            by_below = self._buffer((*self._lead, weight.shape[-2]), depth % 2)
            if self._activation == "relu" and 0 < depth < len(self._layers) - 1 and is_worth_skipping(weight):
                wanted = by_weight if to_weights else None
                plan += planned_layer_backward(below, weight, self._values[depth + 1], by_values, wanted, by_below)
            else:
                if to_weights:
                    self._multiply(plan, below.mT, by_values, _with_bias(by_weight) if joined else by_weight)
                if depth or to_inputs:
                    self._multiply(plan, by_values, self._transposed(plan, weight), by_below)
            by_values = by_below
            if depth:
                plan.append(planned_through_activation(self._activation, by_values, self._values[depth]))
        by_weights = self._by_blocks
        if self._blocks and to_weights:
            by_weights = torch.empty_like(self._weights)
            self._multiply(plan, self._weights.new_ones(1, *self._blocks), self._by_blocks, by_weights[None])
        return plan, self._used(by_values), by_weights

    def load(self, inputs: Tensor) -> None:
        self._inputs.copy_(inputs)

    def forward(self) -> Tensor:
        """Its result, like `backward`'s, is overwritten by the next call of any pass."""
        for operation in self._forward:
            operation()
        return self._outputs

    def backward(self, by_outputs: Tensor, to_weights: bool = True, to_inputs: bool = False) -> tuple[Tensor, Tensor]:
        """The gradients by each member's inputs and by the weights. One that is not asked for holds nonsense."""
        if (to_weights, to_inputs) not in self._backward:
            self._backward[to_weights, to_inputs] = self._plan_backward(to_weights, to_inputs)
        plan, by_inputs, by_weights = self._backward[to_weights, to_inputs]
        copy_(self._by_outputs, by_outputs)
        for operation in plan:
            operation()
        return by_inputs, by_weights
