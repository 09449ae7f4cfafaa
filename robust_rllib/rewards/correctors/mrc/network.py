"""The networks behind MRC: a small MLP for its gate, and one with a sparse trend for f."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robust_rllib.networks.kernels import as_tensor
from robust_rllib.networks.mlp import Mlp
from robust_rllib.rewards.correctors.mrc.units import UnitChange

BATCH_ROWS = 250
CPU_CHUNK_ROWS = 2000  # predicted at a time, so that they stay in the cache
_BETAS = (0.9, 0.99)
_MAX_BOOST, _BOOSTED_STEPS = 3, 300  # a new network has far to go, and a search gives it few steps


class Training(NamedTuple):
    """A learning rate, and each weight's prior exp(-ridge d^2 / 2 - lasso |d|).

    d is the distance from the initial value: decay to zero would switch the hidden units off for good.
    """

    lr: float
    ridge: float
    lasso: float = 0
    averaged_steps: int = 100


class _Part:
    """`live` takes the gradient steps, and `averaged` follows it without their jitter. Both start at zero output."""

    def __init__(self, sizes: Sequence[int], training: Training, rng: np.random.Generator, device: str) -> None:
        self._training = training
        self.live = Mlp(sizes, "relu", rng).requires_grad_(False).to(device)
        for values in self.live.layers()[-1]:
            values.zero_()
        self.averaged = copy.deepcopy(self.live)
        self._initial = self.live.weights.clone()
        self._mean, self._square = torch.zeros_like(self._initial), torch.zeros_like(self._initial)
        self._steps = 0

    def step(self, trace: list[Tensor], by_output: Tensor, rows: int) -> None:
        lr, ridge, lasso, averaged_steps = self._training
        weights, gradient = self.live.weights, self.live.backward(trace, by_output)
        distance = weights - self._initial
        gradient.add_(distance, alpha=ridge / rows).add_(distance.sign(), alpha=lasso / rows)
        # Adam, written out: at this size torch.optim's bookkeeping takes longer than the backward pass.
        self._steps += 1
        self._mean.lerp_(gradient, (1 - _BETAS[0]) / (1 - _BETAS[0] ** self._steps))
        self._square.lerp_(gradient.square_(), (1 - _BETAS[1]) / (1 - _BETAS[1] ** self._steps))
        boost = min(_MAX_BOOST, max(1, _BOOSTED_STEPS / self._steps))
        weights.addcdiv_(self._mean, self._square.sqrt().add_(1e-8), value=-lr * boost)
        self.averaged.weights.lerp_(weights, min(1, max(1 / averaged_steps, 4 / self._steps)))

    def layer(self, depth: int) -> list[tuple[Tensor, Tensor]]:
        """One layer's (weight, bias) in both copies."""
        return [net.layers()[depth] for net in (self.live, self.averaged)]

    def _vectors(self) -> list[Tensor]:
        return [self.live.weights, self.averaged.weights, self._initial, self._mean, self._square]

    def get_state(self) -> dict[str, Any]:
        vectors = [vector.cpu().numpy().copy() for vector in self._vectors()]
        return {"vectors": vectors, "steps": self._steps, "training": list(self._training)}

    def set_state(self, state: dict[str, Any]) -> None:
        for vector, saved in zip(self._vectors(), state["vectors"], strict=True):
            vector.copy_(torch.tensor(saved))
        self._steps, self._training = state["steps"], Training(*state["training"])


def _with_squares(inputs: Tensor) -> Tensor:
    """The inputs z, then (z^2 - 1) / 2, which also has zero mean."""
    return torch.cat([inputs, torch.addcmul(inputs.new_tensor(-0.5), inputs, inputs, value=0.5)], 1)


class Net:
    """A ReLU network."""

    def __init__(self, sizes: Sequence[int], training: Training, rng: np.random.Generator, device: str) -> None:
        self._device = device
        self._parts = {"net": _Part(sizes, training, rng, device)}

    def _with_inputs(self, inputs: Tensor) -> list[tuple[_Part, Tensor]]:
        """The parts whose outputs are summed, each with what it reads."""
        return [(self._parts["net"], inputs)]

    def predict(self, inputs: np.ndarray, *, live: bool = False) -> np.ndarray:
        def output(chunk: Tensor) -> Any:
            nets = ((part.live if live else part.averaged, read) for part, read in self._with_inputs(chunk))
            return sum(net.trace(read)[-1] for net, read in nets)

        return torch.cat(list(map(output, as_tensor(inputs, self._device).split(CPU_CHUNK_ROWS)))).cpu().numpy()

    def step(self, batch: np.ndarray, gradient: Callable[..., np.ndarray], rows: int) -> None:
        """One step on a batch of inputs. `gradient(outputs)` is each one's loss's, by output.

        The prior counts once against all the `rows` that batches are drawn from.
        """
        traces = {part: part.live.trace(read) for part, read in self._with_inputs(as_tensor(batch, self._device))}
        outputs = sum(trace[-1].cpu().numpy() for trace in traces.values())
        by_output = as_tensor(gradient(outputs) / len(batch), self._device)
        for part, trace in traces.items():
            part.step(trace, by_output, rows)

    def _columns(self, change: UnitChange) -> list[Tensor]:
        return [as_tensor(row[:, None], self._device) for row in (change.input_stretch, change.input_shift)]

    def absorb_input_change(self, change: UnitChange) -> None:
        """Rewrites the first layers so that inputs in the new units give the same outputs."""
        stretch, shift = self._columns(change)
        for weight, bias in self._parts["net"].layer(0):
            bias += shift.T @ weight
            weight *= stretch

    def get_state(self) -> dict[str, Any]:
        return {name: part.get_state() for name, part in self._parts.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.set_state(state[name])


class TrendNet(Net):
    """A ReLU network plus a weighted sum of the inputs and their squares.

    The sum learns from few rows and extends to states never seen before. The network learns what is left.
    """

    def __init__(
        self, sizes: Sequence[int], net: Training, trend: Training, rng: np.random.Generator, device: str
    ) -> None:
        super().__init__(sizes, net, rng, device)
        self._parts["trend"] = _Part((2 * sizes[0], sizes[-1]), trend, rng, device)

    def _with_inputs(self, inputs: Tensor) -> list[tuple[_Part, Tensor]]:
        return [*super()._with_inputs(inputs), (self._parts["trend"], _with_squares(inputs))]

    def absorb_input_change(self, change: UnitChange) -> None:
        super().absorb_input_change(change)
        stretch, shift = self._columns(change)
        for weight, bias in self._parts["trend"].layer(0):
            linear, square = weight.chunk(2)
            bias += shift.T @ linear + (stretch**2 + shift**2 - 1).T @ square / 2
            linear.add_(square * shift).mul_(stretch)
            square *= stretch**2

    def absorb_target_change(self, change: UnitChange) -> None:
        for name, shift in (("net", 0), ("trend", change.target_shift)):
            for weight, bias in self._parts[name].layer(-1):
                weight *= change.target_stretch
                bias.mul_(change.target_stretch).add_(shift)
