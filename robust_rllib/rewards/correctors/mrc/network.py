"""The networks behind MRC: a small MLP for its outlier classifier, and one with a sparse trend for f.

Unlike the other networks they are in NumPy. They are so small that torch's bookkeeping would take most of each step,
and importing torch would take longer than a small audit's whole fit. A test holds them to torch's numbers.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.rewards.correctors.mrc.units import UnitChange

BATCH_ROWS = 250
CPU_CHUNK_ROWS = 2000  # predicted at a time, so that they stay in the cache
_BETAS, _EPSILON = (0.9, 0.99), 1e-8  # Adam's
_NEGLIGIBLE_MOMENT, _STEPS_BETWEEN_SWEEPS = 1e-32, 100  # a dead unit's would become subnormal, which is slow
_MAX_BOOST, _BOOSTED_STEPS = 3, 300  # a new network has far to go, and a search gives it few steps
_HALF = np.array(0.5, np.float32)  # NumPy would convert a number at every call


class Training(NamedTuple):
    """A learning rate, and each weight's prior exp(-ridge d^2 / 2 - lasso |d|).

    d is the distance from the initial value: decay to zero would switch the hidden units off for good.
    """

    lr: float
    ridge: float
    lasso: float = 0
    averaged_steps: int = 100


@cache
def _zeros(width: int) -> np.ndarray:
    """NumPy's maximum is twice as quick against a row as against one number."""
    return np.zeros(width, np.float32)


class _Part:
    """A ReLU perceptron that starts at zero output.

    `live` are the weights that take the gradient steps, and `averaged` follow them without their jitter. Each is one
    vector, since the prior and the average treat all weights alike.
    """

    def __init__(self, sizes: Sequence[int], training: Training, rng: np.random.Generator) -> None:
        self._training, self._steps = training, 0
        self._shapes = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        drawn = [rng.uniform(-1, 1, shape) / math.sqrt(shape[0] - 1) for shape in self._shapes]
        drawn[-1].fill(0)
        self._initial = np.concatenate(drawn, None, dtype=np.float32)
        self.live, self.averaged = self._initial.copy(), self._initial.copy()
        self._moments = np.zeros((2, len(self._initial)), np.float32)

    def _layers(self, vector: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's weight, with shape (inputs, outputs), and of its bias."""
        layers = []
        for rows, columns in self._shapes:
            block, vector = vector[: rows * columns].reshape(rows, columns), vector[rows * columns :]
            layers.append((block[:-1], block[-1]))
        return layers

    @cached_property
    def _views(self) -> dict[bool, list[tuple[np.ndarray, np.ndarray]]]:
        """The layers, by whether they are the live ones."""
        return {True: self._layers(self.live), False: self._layers(self.averaged)}

    def __getstate__(self) -> dict[str, Any]:
        """A view's copy would no longer follow its vector."""
        return {name: value for name, value in vars(self).items() if name != "_views"}

    def layer(self, depth: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """One layer's weight and bias, in both copies."""
        return [layers[depth] for layers in self._views.values()]

    def forward(self, inputs: np.ndarray, *, live: bool) -> list[np.ndarray]:
        """What each layer reads, and then the outputs."""
        values, latest = [inputs], inputs
        for weight, bias in self._views[live]:
            if latest is not inputs:
                np.maximum(latest, _zeros(len(weight)), out=latest)
            latest = latest.dot(weight)
            latest += bias
            values.append(latest)
        return values

    def _backward(self, values: Sequence[np.ndarray], by_output: np.ndarray) -> np.ndarray:
        gradient, ones = np.empty_like(self.live), np.ones(len(by_output), np.float32)
        layers, slopes = self._views[True], self._layers(gradient)
        for depth in reversed(range(len(layers))):
            np.dot(values[depth].T, by_output, out=slopes[depth][0])
            np.dot(ones, by_output, out=slopes[depth][1])
            if depth:
                by_output = np.dot(by_output, layers[depth][0].T)
                by_output *= values[depth] > 0
        return gradient

    def step(self, values: Sequence[np.ndarray], by_output: np.ndarray, rows: int) -> None:
        """One step of Adam, given a live pass and a loss's gradient by its outputs."""
        lr, ridge, lasso, averaged_steps = self._training
        gradient, distance = self._backward(values, by_output), self.live - self._initial
        gradient += ridge / rows * distance
        if lasso:
            gradient += lasso / rows * np.sign(distance)
        self._steps += 1
        mean, square = self._moments
        mean += (1 - _BETAS[0]) * (gradient - mean)
        square += (1 - _BETAS[1]) * (gradient * gradient - square)
        lr *= min(_MAX_BOOST, max(1, _BOOSTED_STEPS / self._steps)) / (1 - _BETAS[0] ** self._steps)
        self.live -= lr * mean / (np.sqrt(square / (1 - _BETAS[1] ** self._steps)) + _EPSILON)
        self.averaged += min(1, max(1 / averaged_steps, 4 / self._steps)) * (self.live - self.averaged)
        if self._steps % _STEPS_BETWEEN_SWEEPS == 0:
            self._moments[np.abs(self._moments) < _NEGLIGIBLE_MOMENT] = 0

    def _vectors(self) -> list[np.ndarray]:
        return [self.live, self.averaged, self._initial, *self._moments]

    def get_state(self) -> dict[str, Any]:
        vectors = [each.copy() for each in self._vectors()]
        return {"vectors": vectors, "steps": self._steps, "training": list(self._training), "debiased": False}

    def set_state(self, state: dict[str, Any]) -> None:
        for own, vector in zip(self._vectors(), state["vectors"], strict=True):
            own[:] = vector
        self._training, self._steps = Training(*state["training"]), state["steps"]
        if state.get("debiased", True):  # as formats 1 and 5 hold Adam's moments
            for moment, beta in zip(self._moments, _BETAS, strict=True):
                moment *= 1 - beta**self._steps


def _with_squares(inputs: np.ndarray) -> np.ndarray:
    """The inputs z, then (z^2 - 1) / 2, which also has zero mean."""
    return np.concatenate([inputs, _HALF * inputs * inputs - _HALF], -1)


class Net:
    """A ReLU network."""

    def __init__(self, sizes: Sequence[int], training: Training, rng: np.random.Generator) -> None:
        self._parts = {"net": _Part(sizes, training, rng)}

    def _with_inputs(self, inputs: np.ndarray) -> list[tuple[_Part, np.ndarray]]:
        """The parts whose outputs are summed, each with what it reads."""
        return [(self._parts["net"], inputs)]

    def _forward(self, inputs: np.ndarray, *, live: bool) -> tuple[Any, list[list[np.ndarray]]]:
        """The outputs, and each part's pass."""
        passes = [part.forward(read, live=live) for part, read in self._with_inputs(np.asarray(inputs, np.float32))]
        outputs = passes[0][-1]
        for values in passes[1:]:
            outputs = outputs + values[-1]
        return outputs, passes

    def predict(self, inputs: np.ndarray, *, live: bool = False) -> np.ndarray:
        if inputs.ndim == 1 or len(inputs) <= CPU_CHUNK_ROWS:
            return self._forward(inputs, live=live)[0]
        chunks = np.split(inputs, range(CPU_CHUNK_ROWS, len(inputs), CPU_CHUNK_ROWS))
        return np.concatenate([self.predict(chunk, live=live) for chunk in chunks])

    def step(self, batch: np.ndarray, gradient: Callable[..., np.ndarray], rows: int) -> None:
        """One step on a batch of inputs. `gradient(outputs)` is each one's loss's, by output.

        The prior counts once against all the `rows` that batches are drawn from.
        """
        outputs, passes = self._forward(batch, live=True)
        by_output = np.asarray(gradient(outputs) / len(batch), np.float32)
        for part, values in zip(self._parts.values(), passes, strict=True):
            part.step(values, by_output, rows)

    def _columns(self, change: UnitChange) -> list[np.ndarray]:
        return [row[:, None] for row in (change.input_stretch, change.input_shift)]

    def absorb_input_change(self, change: UnitChange) -> None:
        """Rewrites the first layers so that inputs in the new units give the same outputs."""
        stretch, shift = self._columns(change)
        for weight, bias in self._parts["net"].layer(0):
            bias += shift[:, 0] @ weight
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

    def __init__(self, sizes: Sequence[int], net: Training, trend: Training, rng: np.random.Generator) -> None:
        super().__init__(sizes, net, rng)
        self._parts["trend"] = _Part((2 * sizes[0], sizes[-1]), trend, rng)

    def _with_inputs(self, inputs: np.ndarray) -> list[tuple[_Part, np.ndarray]]:
        return [*super()._with_inputs(inputs), (self._parts["trend"], _with_squares(inputs))]

    def absorb_input_change(self, change: UnitChange) -> None:
        super().absorb_input_change(change)
        stretch, shift = self._columns(change)
        for weight, bias in self._parts["trend"].layer(0):
            linear, square = np.split(weight, 2)
            bias += shift[:, 0] @ linear + (stretch**2 + shift**2 - 1)[:, 0] @ square / 2
            linear[:] = (linear + square * shift) * stretch
            square *= stretch**2

    def absorb_target_change(self, change: UnitChange) -> None:
        for name, shift in (("net", 0), ("trend", change.target_shift)):
            for weight, bias in self._parts[name].layer(-1):
                weight *= change.target_stretch
                bias[:] = bias * change.target_stretch + shift
