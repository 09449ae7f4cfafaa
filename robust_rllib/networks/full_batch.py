"""Many gradients of one perceptron on the same rows, as the reward critics take, without autograd."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from robust_rllib.networks.buffered_pass import BufferedPass
from robust_rllib.networks.mlp import Mlp

CPU_CHUNK_ROWS = 4096  # fewer pay more for each call, and more fall out of the cache


@dataclass(frozen=True)
class Loss:
    """Summed over rows. Both take the outputs of some rows, and which rows those are."""

    value: Callable[[Tensor, slice], Tensor]
    gradient: Callable[[Tensor, slice], Tensor]  # by output


class FullBatch:
    def __init__(self, net: Mlp, inputs: Tensor) -> None:
        self._net, self._inputs = net, inputs
        size = CPU_CHUNK_ROWS if inputs.is_cpu else len(inputs)
        by_rows = {rows: net.plan_pass(rows) for rows in {len(chunk) for chunk in inputs.split(size)}}
        chunks = (slice(start, start + size) for start in range(0, len(inputs), size))
        self._chunks = [(rows, by_rows[len(inputs[rows])]) for rows in chunks]
        self._loaded: slice | None = None

    def _outputs(self, rows: slice, chunk: BufferedPass) -> Tensor:
        if rows is not self._loaded:
            chunk.load(self._inputs[rows])
            self._loaded = rows
        return chunk.forward()

    def mean(self, loss: Loss) -> float:
        total = sum(loss.value(self._outputs(rows, chunk), rows) for rows, chunk in self._chunks)
        return float(total) / len(self._inputs)

    def gradient(self, loss: Loss) -> None:
        """Sets `weights.grad` to the gradient of the mean loss over all rows."""
        total = None
        for rows, chunk in self._chunks:
            part = chunk.backward(loss.gradient(self._outputs(rows, chunk), rows))[1] / len(self._inputs)
            total = part if total is None else total.add_(part)
        self._net.weights.grad = total
