"""The multilayer perceptron behind every algorithm and reward critic."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from robust_rllib.networks.shortcuts import Linear, NotesHooks, ReLU, Tanh, in_one_pass, is_untouched

Activation = Literal["tanh", "relu"]


class BFloat16Linear(Linear):
    """Rounds its product to bfloat16. Its weights and its output stay in float32."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input.bfloat16(), self.weight.bfloat16()).float().add_(self.bias)


class Mlp(NotesHooks, nn.Sequential):
    """`nn.Linear` layers from `sizes[0]` inputs to `sizes[-1]` outputs, with the activation between them.

    With `bfloat16`, the products between two hidden layers have that type. The first and the last layer are never
    rounded to it, since it holds under three digits of an observation or a value.
    """

    def __init__(
        self, sizes: Sequence[int], activation: Activation, rng: np.random.Generator, bfloat16: bool = False
    ) -> None:
        super().__init__()
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            if depth:
                self.append(Tanh() if activation == "tanh" else ReLU())
            is_inner = 0 < depth < len(sizes) - 2
            self.append(_seeded(BFloat16Linear if bfloat16 and is_inner else Linear, inputs, outputs, rng))

    def __getitem__(self, index: Any) -> Any:
        """A slice, such as all but the last layer, is a plain `nn.Sequential`."""
        return nn.Sequential(*[*self][index]) if isinstance(index, slice) else super().__getitem__(index)

    def forward(self, *columns: Tensor) -> Tensor:
        """Reads `columns` side by side, such as observations and actions."""
        inputs = columns[0] if len(columns) == 1 else torch.cat(columns, -1)
        outputs = in_one_pass(self, inputs)
        return super().forward(inputs) if outputs is None else outputs

    def is_as_built(self) -> bool:
        """False once it has a hook, a parametrisation or another layer."""
        return not self.has_hooks and is_untouched([*self], BFloat16Linear)

    def linear_layers(self) -> list[nn.Linear]:
        return [layer for layer in self if isinstance(layer, nn.Linear)]

    def arrays(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight, with shape (inputs, outputs), and its bias, for a `Policy` to act with."""
        return [(layer.weight.numpy(force=True).T, layer.bias.numpy(force=True)) for layer in self.linear_layers()]


def _seeded(kind: type[nn.Linear], inputs: int, outputs: int, rng: np.random.Generator) -> nn.Linear:
    """With torch's usual spread of weights, drawn from `rng`. torch's own generator is left as it was."""
    with torch.random.fork_rng([]), torch.no_grad():
        layer = kind(inputs, outputs)
        for values in layer.weight.T, layer.bias:
            values.copy_(torch.from_numpy(rng.uniform(-1, 1, values.shape) / math.sqrt(inputs)))
    return layer


def to_vector(tensors: Sequence[Tensor]) -> np.ndarray:
    """A perceptron's parameters, or their moments, as a corrector's state holds them: in one vector.

    A weight lies there input by input, which is the transpose of torch's layout.
    """
    return np.concatenate([each.numpy(force=True).T.ravel() for each in tensors])


def load_vector(vector: np.ndarray, tensors: Sequence[Tensor]) -> None:
    """Undoes `to_vector`, into tensors of the same shapes."""
    for piece, each in zip(torch.tensor(vector).split([each.numel() for each in tensors]), tensors, strict=True):
        each.detach().t().copy_(piece.view(each.shape[::-1]))
