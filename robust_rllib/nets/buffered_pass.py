"""A perceptron's forward and backward pass over a fixed number of rows, in memory that is used again."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from robust_rllib.nets.kernels import Activation, activate_, planned_matmul, through_activation_


class BufferedPass:
    """Holds the activations and their gradients, a unit to a row, since short rows are not vectorised.

    Each of `layers` is a weight with its bias as a last row. Every layer's input ends in a row of ones,
    so that one product applies both. `shared` lends its hidden layers' memory, which is then still in the cache.
    """

    def __init__(
        self, layers: list[Tensor], activation: Activation, rows: int, shared: "BufferedPass | None" = None
    ) -> None:
        self.layers, self.rows = layers, rows
        self._extended: list[Tensor] = [layer.new_ones(len(layer), rows) for layer in layers]
        self._by_values: list[Tensor] = [layer.new_empty(layer.shape[1], rows) for layer in layers]
        if shared and shared.rows == rows:
            self._extended[1:], self._by_values = shared._extended[1:], shared._by_values
        extended, by_values = self._extended, self._by_values
        self._values = [*(each[:-1] for each in extended[1:]), torch.empty_like(by_values[-1])]
        self._inputs, self._outputs, self._by_outputs = extended[0][:-1].T, self._values[-1].T, by_values[-1].T
        self._gradient = layers[0].new_empty(sum(layer.numel() for layer in layers))
        by_layers = self._gradient.split([layer.numel() for layer in layers])

        self._forward: list[Callable[[], object]] = []
        self._backward: list[Callable[[], object]] = []
        for depth, layer in enumerate(layers):
            if depth:
                below, by_below = self._values[depth - 1], by_values[depth - 1]
                self._forward.append(partial(activate_, activation, below))
                self._backward[:0] = [
                    planned_matmul(layer[:-1], by_values[depth], by_below),
                    partial(through_activation_, activation, by_below, below),
                ]
            self._forward.append(planned_matmul(layer.T, extended[depth], self._values[depth]))
            self._backward.insert(
                0, planned_matmul(extended[depth], by_values[depth].T, by_layers[depth].view_as(layer))
            )

    def load(self, inputs: Tensor) -> None:
        self._inputs.copy_(inputs)

    def forward(self) -> Tensor:
        """Its result, like `backward`'s, is overwritten by the next call."""
        for operation in self._forward:
            operation()
        return self._outputs

    def backward(self, by_outputs: Tensor) -> Tensor:
        """The gradient by the weights, in their order."""
        self._by_outputs.copy_(by_outputs)
        for operation in self._backward:
            operation()
        return self._gradient
