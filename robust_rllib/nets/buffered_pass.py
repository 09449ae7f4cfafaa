"""A perceptron's forward and backward pass over a fixed number of rows, in memory that is used again."""

import torch
from torch import Tensor

from robust_rllib.nets.kernels import Activation, activate_, matmul_into, planned_matmul, through_activation_


class BufferedPass:
    """Holds the activations and their gradients, a unit to a row, since short rows are not vectorised.

    Each of `layers` is a weight with its bias as a last row. Every layer's input ends in a row of ones,
    so that one product applies both. `shared` lends its hidden layers' memory, which is then still in the cache.
    """

    def __init__(
        self, layers: list[Tensor], activation: Activation, rows: int, shared: "BufferedPass | None" = None
    ) -> None:
        self.layers, self.rows, self._activation = layers, rows, activation
        self._extended: list[Tensor] = [layer.new_ones(len(layer), rows) for layer in layers]
        self._by_values: list[Tensor] = [layer.new_empty(layer.shape[1], rows) for layer in layers[:-1]]
        if shared and shared.rows == rows:
            self._extended[1:], self._by_values = shared._extended[1:], shared._by_values
        self._inputs, self._last = self._extended[0][:-1].T, layers[-1].T
        self._hidden = [extended[:-1] for extended in self._extended[1:]]
        #: By the weights, in their order. The next `backward` overwrites it.
        self.gradient = layers[0].new_empty(sum(layer.numel() for layer in layers))
        pieces = self.gradient.split([layer.numel() for layer in layers])
        self._by_layers = [piece.view_as(layer) for piece, layer in zip(pieces, layers, strict=True)]
        self._below_last = layers[-1][:-1]
        depths = range(len(self._hidden))
        self._forward = [planned_matmul(layers[k].T, self._extended[k], self._hidden[k]) for k in depths]
        self._to_weights = [planned_matmul(self._extended[k], self._by_values[k].T, self._by_layers[k]) for k in depths]
        self._to_values = {
            k: planned_matmul(layers[k][:-1], self._by_values[k], self._by_values[k - 1]) for k in depths[1:]
        }

    def load(self, inputs: Tensor) -> None:
        self._inputs.copy_(inputs)

    def forward(self) -> Tensor:
        for multiply, values in zip(self._forward, self._hidden, strict=True):
            multiply()
            activate_(self._activation, values)
        outputs = torch.empty_strided((self.rows, len(self._last)), (1, self.rows), device=self._last.device)
        matmul_into(self._last, self._extended[-1], outputs.T)
        return outputs

    def backward(self, by_output: Tensor) -> Tensor:
        matmul_into(self._extended[-1], by_output, self._by_layers[-1])
        if self._hidden:
            matmul_into(self._below_last, by_output.T, self._by_values[-1])
        for depth in reversed(range(len(self._hidden))):
            through_activation_(self._activation, self._by_values[depth], self._hidden[depth])
            self._to_weights[depth]()
            if depth:
                self._to_values[depth]()
        return self.gradient
