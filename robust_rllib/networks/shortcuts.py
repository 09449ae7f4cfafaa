"""The speed tricks. They give torch's numbers, up to rounding, and step aside for whatever they would disturb.

A trick belongs here only while it saves a tenth of some training step. `python -m benchmarks.speed.speed --without
TRICK` measures that. A network with a hook or a parametrisation runs layer by layer, without them.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam as functional_adam

#: The running means in an optimiser's state, by torch's names.
MOMENTS = ("exp_avg", "exp_avg_sq")
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# The terms in a block's product, at most; and how tall a batch must be to be cut into blocks.
SMALL_PRODUCT, FEWEST_BLOCKS, FEWEST_BLOCK_ROWS = 1_000_000, 4, 64
# With fewer weights, or a larger share of live units, gathering those costs more than it saves.
FEWEST_WEIGHTS, LARGEST_LIVE_SHARE = 128 * 128, 0.8
# Too small to move a weight, and too large to decay to a subnormal number between two sweeps.
NEGLIGIBLE_MOMENT, STEPS_BETWEEN_SWEEPS = 1e-32, 100


def _noted(register: Callable[..., Any]) -> Callable[..., Any]:
    """torch has no public way to ask whether something has hooks, so the classes below note it."""

    @functools.wraps(register)
    def note_and_register(owner: Any, *arguments: Any, **keywords: Any) -> Any:
        owner.has_hooks = True
        return register(owner, *arguments, **keywords)

    return note_and_register


class NotesHooks(nn.Module):
    has_hooks = False
    register_forward_pre_hook = _noted(nn.Module.register_forward_pre_hook)
    register_forward_hook = _noted(nn.Module.register_forward_hook)
    register_full_backward_pre_hook = _noted(nn.Module.register_full_backward_pre_hook)
    register_full_backward_hook = _noted(nn.Module.register_full_backward_hook)
    register_backward_hook = _noted(nn.Module.register_backward_hook)


class Linear(NotesHooks, nn.Linear):
    pass


class ReLU(NotesHooks, nn.ReLU):
    pass


class Tanh(NotesHooks, nn.Tanh):
    pass


class Adam(torch.optim.Adam):
    has_hooks = False
    register_step_pre_hook = _noted(torch.optim.Adam.register_step_pre_hook)
    register_step_post_hook = _noted(torch.optim.Adam.register_step_post_hook)


def is_untouched(layers: Sequence[Any], *also: type) -> bool:
    """Whether a perceptron's layers are as they were built. A parametrisation changes its layer's class.

    `also` are other classes that may stand for `Linear`.
    """
    kinds: Any = tuple(map(type, layers))
    return _is_a_perceptron(kinds, also) and not any(layer.has_hooks for layer in layers)


@functools.lru_cache
def _is_a_perceptron(kinds: tuple[type, ...], also: tuple[type, ...]) -> bool:
    activations = set(kinds[1::2])
    alike = activations <= {ReLU} or activations == {Tanh}
    return len(kinds) % 2 == 1 and alike and set(kinds[::2]) <= {Linear, *also}


def in_one_pass(net: nn.Sequential, inputs: Tensor) -> Tensor | None:
    """A perceptron's outputs, as one operation of autograd's in NumPy. None if its layers must be called in turn.

    torch multiplies through MKL, which is tuned for Intel's processors alone, and its tanh is slow on others too.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return None
    layers = [*net]
    if not (is_untouched(layers) and type(inputs) is Tensor and inputs.is_cpu and inputs.ndim == 2):
        return None
    parameters: list[Any] = []
    for layer in layers[::2]:
        parameters += layer.weight, layer.bias
    if {*map(type, parameters)} != {nn.Parameter} or not inputs.dtype == parameters[0].dtype == torch.float32:
        return None
    if inputs.shape[1] != layers[0].in_features:
        return None
    try:
        if torch.is_grad_enabled():
            return _Operation.apply(layers, inputs, *parameters)
        return _Pass(layers, parameters).forward(inputs)
    except RuntimeError:  # within `torch.func`, tensors have no memory for NumPy to read
        return None


class _Products:
    """The two kinds of product in a pass. `rows`, `left` and `right` have a row per example."""

    def times(self, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """rows @ matrix, laid out column by column. That spares OpenBLAS from transposing the weights."""
        return np.dot(matrix.T, rows.T).T

    def summed_over_rows(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.dot(left.T, right)


class _InBlocks(_Products):
    """With AVX-512, OpenBLAS has quicker kernels for products of up to a million terms. A tall batch is cut to fit."""

    def __init__(self, blocks: int) -> None:
        self._blocks = blocks

    def _cut(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self._blocks, -1, rows.shape[1])

    def times(self, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) == 1:  # an outer product, for which `matmul` is slow
            return np.dot(rows, matrix)
        return (self._cut(rows) @ np.ascontiguousarray(matrix)).reshape(len(rows), -1)

    def summed_over_rows(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (self._cut(left).mT @ self._cut(right)).sum(0)


@functools.lru_cache
def _products(rows: int, most_weights: int) -> _Products:
    """In the largest equal blocks that are small enough, if there are any."""
    sizes = range(min(SMALL_PRODUCT // most_weights, rows // FEWEST_BLOCKS), FEWEST_BLOCK_ROWS, -1)
    size = next((size for size in sizes if rows % size == 0), None)
    return _InBlocks(rows // size) if size else _Products()


def _tanh_(values: Tensor) -> None:
    if HAS_AVX512:
        np.tanh(values.numpy(), out=values.numpy())
    else:  # NumPy's is then as slow as torch's
        values.mul_(2).sigmoid_().mul_(2).sub_(1)


class _Pass:
    """One batch through a perceptron, and its gradient back."""

    def __init__(self, layers: Sequence[nn.Module], parameters: Sequence[Tensor]) -> None:
        self.is_tanh = len(layers) > 1 and type(layers[1]) is Tanh
        self._weights, self._biases = [each.numpy() for each in parameters[::2]], parameters[1::2]

    def forward(self, inputs: Tensor) -> Tensor:
        rows, values = inputs.numpy(), inputs
        self._products = _products(len(rows), max([each.size for each in self._weights]))
        self._read: list[tuple[np.ndarray, Tensor]] = []  # each layer's inputs, in both forms
        for weight, bias in zip(self._weights, self._biases, strict=True):
            if self._read:
                _tanh_(values) if self.is_tanh else values.relu_()
            self._read.append((rows, values))
            rows = self._products.times(rows, weight.T)
            values = torch.from_numpy(rows).add_(bias)
        return values.contiguous()

    def backward(self, gradient: Tensor, to_inputs: bool, to_parameters: bool) -> list[Tensor | None]:
        """The gradients by the inputs, and then by each layer's weight and bias."""
        rows = np.ascontiguousarray(gradient.numpy())
        ones, found = np.ones(len(rows), np.float32), list[Tensor | None]()
        for depth in reversed(range(len(self._weights))):
            below, activated = self._read[depth]
            weight, live = self._weights[depth], self._live_units(depth, ones)
            kept = rows if live is None else rows.T[live].T
            if to_parameters:
                by_weight = self._products.summed_over_rows(kept, below)
                if live is not None:
                    by_live, by_weight = by_weight, np.zeros_like(weight)
                    by_weight[live] = by_live
                found += torch.from_numpy(ones @ rows), torch.from_numpy(by_weight)
            else:
                found += None, None
            if depth or to_inputs:
                rows = self._products.times(kept, weight if live is None else weight[live])
                gradient = torch.from_numpy(rows)
            if depth and self.is_tanh:
                torch.ops.aten.tanh_backward.grad_input(gradient, activated, grad_input=gradient)
            elif depth:
                torch.ops.aten.threshold_backward.grad_input(gradient, activated, 0, grad_input=gradient)
        return [gradient if to_inputs else None, *reversed(found)]

    def _live_units(self, depth: int, ones: np.ndarray) -> np.ndarray | None:
        """The ReLUs that some row switched on, if they are few. The others' gradients are exactly zero."""
        weight = self._weights[depth]
        if self.is_tanh or depth == len(self._weights) - 1 or weight.size < FEWEST_WEIGHTS:
            return None
        (live,) = (ones @ self._read[depth + 1][0]).nonzero()
        return live if len(live) <= LARGEST_LIVE_SHARE * len(weight) else None


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layers: Sequence[nn.Module], inputs: Tensor, *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, *parameters)
        ctx.one_pass = _Pass(layers, parameters)
        return ctx.one_pass.forward(inputs.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sources, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if not torch.is_grad_enabled():
            with contextlib.suppress(RuntimeError):  # a vectorised Jacobian's gradient has no memory either
                return None, *ctx.one_pass.backward(gradient, needed[0], any(needed[1:]))
        return None, *_by_autograd(ctx.one_pass.is_tanh, sources, needed, gradient)


def _by_autograd(
    is_tanh: bool, sources: Sequence[Tensor], needed: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """The same gradients, in a form that can be differentiated in turn, as a gradient penalty needs."""
    with torch.enable_grad():
        sources = [each.view_as(each) for each in sources]  # or a path from the weights to the inputs would count twice
        values = sources[0]
        for depth, (weight, bias) in enumerate(zip(sources[1::2], sources[2::2], strict=True)):
            activated = values.tanh() if is_tanh else values.relu()
            values = nn.functional.linear(activated if depth else values, weight, bias)
    wanted = [*itertools.compress(sources, needed)]
    found = iter(torch.autograd.grad(values, wanted, gradient, create_graph=torch.is_grad_enabled()))
    return [next(found) if is_needed else None for is_needed in needed]


def step(optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
    """A step of these parameters along these gradients. `optimizer.step()`'s bookkeeping outlasts a small update.

    It also zeroes vanishing moments. Those of a dead ReLU would stay subnormal, and such numbers are slow.
    """
    # Fused Adam reads a gradient's memory in order, whatever its strides.
    gradients = [
        gradient if gradient.stride() == each.stride() else torch.empty_like(each).copy_(gradient)
        for each, gradient in zip(parameters, gradients, strict=True)
    ]
    states = [optimizer.state.get(each, {}) for each in parameters]  # the first step makes them
    is_untouched = type(optimizer) is Adam and not optimizer.has_hooks and len(optimizer.param_groups) == 1
    if not (is_untouched and all(states) and parameters[0].is_cpu):
        plain_step(optimizer, parameters, gradients)
        return
    (group,) = optimizer.param_groups
    keys = {name: group[name] for name in ("lr", "eps", "weight_decay", "maximize", "amsgrad", "fused")}
    keys["beta1"], keys["beta2"] = group["betas"]
    means, squares, counts = [[state[name] for state in states] for name in (*MOMENTS, "step")]
    with torch.no_grad():
        functional_adam([*parameters], gradients, means, squares, [], counts, **keys)
    if counts[0].item() % STEPS_BETWEEN_SWEEPS == 0:
        for moment in *means, *squares:
            moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0)


def plain_step(optimizer: torch.optim.Optimizer, parameters: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
    optimizer.zero_grad()
    for each, gradient in zip(parameters, gradients, strict=True):
        each.grad = gradient
    optimizer.step()
    optimizer.zero_grad()
