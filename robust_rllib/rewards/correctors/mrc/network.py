"""The networks behind MRC: a small MLP for its outlier classifier, and one with a sparse trend for f."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from robust_rllib.networks import shortcuts
from robust_rllib.networks.devices import as_tensor
from robust_rllib.networks.mlp import Mlp, load_vector, to_vector
from robust_rllib.networks.shortcuts import MOMENTS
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
    """`live` takes the gradient steps, and `averaged` follows it without their jitter. Both start at zero output.

    The parameters of each are views of one vector, since the prior and the average treat all weights alike.
    """

    @torch.inference_mode(False)
    def __init__(self, sizes: Sequence[int], training: Training, rng: np.random.Generator, device: str) -> None:
        self._training = training
        self.live = Mlp(sizes, "relu", rng).to(device)
        for values in self.live[-1].parameters():
            torch.nn.init.zeros_(values)
        self.averaged = copy.deepcopy(self.live).requires_grad_(False)
        self.parameters = [*self.live.parameters()]
        self._initial = parameters_to_vector(self.parameters).detach()
        self._weights, self._average = self._initial.clone(), self._initial.clone()
        self._tie()
        self._optimizer = shortcuts.Adam([self._weights], training.lr, _BETAS, fused=True)
        self._moments = {name: torch.zeros_like(self._weights) for name in MOMENTS}
        self._count_from(0)

    def _tie(self) -> None:
        vector_to_parameters(self._weights, self.live.parameters())
        vector_to_parameters(self._average, self.averaged.parameters())

    def _count_from(self, steps: int) -> None:
        self._steps = steps
        self._optimizer.state[self._weights] = self._moments | {"step": self._weights.new_tensor(steps)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a copy, each parameter has memory of its own."""
        vars(self).update(state)
        self._tie()

    def step(self, gradients: Sequence[Tensor], rows: int) -> None:
        """One step, given a loss's gradient by each of its `parameters`."""
        lr, ridge, lasso, averaged_steps = self._training
        gradient = torch.cat([each.flatten() for each in gradients])
        distance = self._weights - self._initial
        gradient.add_(distance, alpha=ridge / rows).add_(distance.sign(), alpha=lasso / rows)
        self._steps += 1
        self._optimizer.param_groups[0]["lr"] = lr * min(_MAX_BOOST, max(1, _BOOSTED_STEPS / self._steps))
        shortcuts.step(self._optimizer, [self._weights], [gradient])
        self._average.lerp_(self._weights, min(1, max(1 / averaged_steps, 4 / self._steps)))

    def layer(self, depth: int) -> list[tuple[Tensor, Tensor]]:
        """One layer's weight, with shape (inputs, outputs), and its bias as a row, in both copies."""
        return [(net[depth].weight.detach().T, net[depth].bias.detach()[None]) for net in (self.live, self.averaged)]

    def _by_parameter(self) -> list[list[Tensor]]:
        """All that it has learnt: five vectors, each as views with the parameters' shapes."""
        vectors = self._weights, self._average, self._initial, *self._moments.values()
        sizes = [each.numel() for each in self.parameters]
        return [[*map(Tensor.view_as, vector.split(sizes), self.parameters)] for vector in vectors]

    def get_state(self) -> dict[str, Any]:
        vectors = [to_vector(views) for views in self._by_parameter()]
        return {"vectors": vectors, "steps": self._steps, "training": list(self._training), "debiased": False}

    @torch.inference_mode(False)
    def set_state(self, state: dict[str, Any]) -> None:
        for views, vector in zip(self._by_parameter(), state["vectors"], strict=True):
            load_vector(vector, views)
        self._training = Training(*state["training"])
        self._count_from(state["steps"])
        if state.get("debiased", True):  # as formats 1 and 5 hold Adam's moments
            for moment, beta in zip(self._moments.values(), _BETAS, strict=True):
                moment.mul_(1 - beta**self._steps)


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

    @torch.no_grad()
    def predict(self, inputs: np.ndarray, *, live: bool = False) -> np.ndarray:
        def output(chunk: Tensor) -> Any:
            nets = ((part.live if live else part.averaged, read) for part, read in self._with_inputs(chunk))
            return sum(net(read) for net, read in nets)

        return torch.cat(list(map(output, as_tensor(inputs, self._device).split(CPU_CHUNK_ROWS)))).cpu().numpy()

    @torch.inference_mode(False)  # the caller may be acting, with gradients off
    def step(self, batch: np.ndarray, gradient: Callable[..., np.ndarray], rows: int) -> None:
        """One step on a batch of inputs. `gradient(outputs)` is each one's loss's, by output.

        The prior counts once against all the `rows` that batches are drawn from.
        """
        outputs = [part.live(read) for part, read in self._with_inputs(as_tensor(batch, self._device))]
        total: Tensor = sum(outputs[1:], outputs[0])
        by_output = as_tensor(gradient(total.numpy(force=True)) / len(batch), self._device)
        parts = self._parts.values()
        found = iter(torch.autograd.grad(total, [each for part in parts for each in part.parameters], by_output))
        for part in parts:
            part.step([next(found) for _ in part.parameters], rows)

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
