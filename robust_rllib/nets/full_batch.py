"""Many gradients of one perceptron on the same rows, as the reward critics take, without autograd."""

from collections.abc import Callable

import torch
from torch import Tensor

from robust_rllib.nets.buffered_pass import BufferedPass
from robust_rllib.nets.mlp import Mlp

#: (outputs of some rows, which rows) -> (their summed loss, its gradient by output)
Loss = Callable[[Tensor, slice], tuple[Tensor, Tensor]]

CPU_CHUNK_ROWS = 2000  # fewer pay more for each call, and more fall out of the cache


class FullBatch:
    def __init__(self, net: Mlp, inputs: Tensor) -> None:
        self._net, self._count = net, len(inputs)
        size = CPU_CHUNK_ROWS if inputs.is_cpu else len(inputs)
        self._rows = [slice(start, start + size) for start in range(0, len(inputs), size)]
        self._chunks: list[BufferedPass] = []
        for rows in self._rows:
            first = self._chunks[0] if self._chunks else None
            self._chunks.append(BufferedPass(net.with_biases(), net.activation, len(inputs[rows]), first))
            self._chunks[-1].load(inputs[rows])

    def gradient(self, loss: Loss) -> Tensor:
        """Sets `weights.grad` to the gradient of the mean loss over all rows, and returns that mean."""
        total, gradient = self._net.weights.new_zeros(()), torch.zeros_like(self._net.weights)
        for rows, chunk in zip(self._rows, self._chunks, strict=True):
            value, by_output = loss(chunk.forward(), rows)
            total += value
            gradient += chunk.backward(by_output)
        self._net.weights.grad = gradient.div_(self._count)
        return total / self._count
