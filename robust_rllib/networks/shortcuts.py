"""The speed tricks. They give torch's numbers, up to rounding, and step aside for whatever they would disturb.

A trick belongs here only while it saves a tenth of a training step. docs/speed.md has what each one earns.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam as functional_adam

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# With AVX-512, OpenBLAS has quicker kernels for products of up to a million terms. A tall batch is cut to fit them.
BLOCK_ROWS, FEWEST_BLOCKS, SMALL_WEIGHT = 128, 4, 7800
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


def is_untouched(layers: Sequence[Any], linear: tuple[type, ...] = (Linear,)) -> bool:
    """Whether a perceptron's layers are as they were built. A parametrisation changes its layer's class."""
    activations = {type(layer) for layer in layers[1::2]}
    return (
        len(layers) % 2 == 1
        and (activations <= {ReLU} or activations == {Tanh})
        and all(type(layer) in linear for layer in layers[::2])
        and not any(layer.has_hooks for layer in layers)
    )


def _holds_numbers(values: Tensor) -> bool:
    """In float32 on the CPU. Compilers, tracers and `torch.func` pass stand-ins for tensors."""
    return (
        type(values) in (Tensor, nn.Parameter)
        and values.is_cpu
        and values.dtype == torch.float32
        and torch.func.debug_unwrap(values) is values
    )


def in_one_pass(net: nn.Sequential, inputs: Tensor) -> Tensor | None:
    """A perceptron's outputs, as one operation of autograd's in NumPy. None if its layers must be called in turn.

    torch multiplies through MKL, which is tuned for Intel's processors alone, and its tanh is slow on others too.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return None
    layers = [*net]
    if not (is_untouched(layers) and _holds_numbers(inputs) and inputs.ndim == 2):
        return None
    parameters: list[Any] = [each for layer in layers[::2] for each in (layer.weight, layer.bias)]
    if not all(map(_holds_numbers, parameters)) or inputs.shape[1] != parameters[0].shape[1]:
        return None
    return _Pass.apply(len(layers) > 1 and type(layers[1]) is Tanh, inputs, *parameters)


class _Whole:
    """The two kinds of product in a pass."""

    @staticmethod
    def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """rows @ matrix, laid out column by column. That spares OpenBLAS from transposing the weights."""
        return np.dot(matrix.T, rows.T).T

    @staticmethod
    def summed_over_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.dot(left.T, right)


class _InBlocks:
    """The same, for BLOCK_ROWS rows at a time."""

    @staticmethod
    def cut(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whole blocks, with shape (blocks, BLOCK_ROWS, columns), and the rows that are left."""
        whole = len(rows) - len(rows) % BLOCK_ROWS
        return rows[:whole].reshape(-1, BLOCK_ROWS, rows.shape[1]), rows[whole:]

    @classmethod
    def times(cls, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) == 1:  # an outer product, for which `matmul` is slow
            return np.dot(rows, matrix)
        product, matrix = np.empty((len(rows), matrix.shape[1]), np.float32), np.ascontiguousarray(matrix)
        for part, into in zip(cls.cut(rows), cls.cut(product), strict=True):
            np.matmul(part, matrix, out=into)
        return product

    @classmethod
    def summed_over_rows(cls, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        (left_blocks, left_rest), (right_blocks, right_rest) = cls.cut(left), cls.cut(right)
        return (left_blocks.mT @ right_blocks).sum(0) + left_rest.T @ right_rest


def _tanh_(values: Tensor) -> None:
    if HAS_AVX512:
        np.tanh(values.numpy(), out=values.numpy())
    else:  # NumPy's is then as slow as torch's
        values.mul_(2).sigmoid_().mul_(2).sub_(1)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, is_tanh: bool, inputs: Tensor, *parameters: Tensor) -> Tensor:
        weights = [each.numpy() for each in parameters[::2]]
        is_tall = len(inputs) >= FEWEST_BLOCKS * BLOCK_ROWS and max(each.size for each in weights) <= SMALL_WEIGHT
        products = _InBlocks if is_tall else _Whole
        below = [inputs.detach()]  # each layer's inputs
        for depth, weight in enumerate(weights):
            values = torch.from_numpy(products.times(below[-1].numpy(), weight.T)).add_(parameters[2 * depth + 1])
            if depth < len(weights) - 1:
                (_tanh_ if is_tanh else torch.relu_)(values)
                below.append(values)
        ctx.save_for_backward(inputs, *parameters)
        ctx.is_tanh, ctx.products, ctx.weights, ctx.below = is_tanh, products, weights, below
        return values.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sources, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or not _holds_numbers(gradient):
            return None, *_by_autograd(ctx.is_tanh, sources, needed, gradient)
        rows, ones = np.ascontiguousarray(gradient.numpy()), np.ones(len(gradient), np.float32)
        found: list[Tensor | None] = [None] * len(sources)
        for depth in reversed(range(len(ctx.weights))):
            below, weight, bias = ctx.below[depth], 2 * depth + 1, 2 * depth + 2
            if needed[weight] or needed[bias]:
                found[weight] = torch.from_numpy(ctx.products.summed_over_rows(rows, below.numpy()))
                found[bias] = torch.from_numpy(ones @ rows)
            if depth or needed[0]:
                rows = ctx.products.times(rows, ctx.weights[depth])
                gradient = torch.from_numpy(rows)
            if depth and ctx.is_tanh:
                torch.ops.aten.tanh_backward.grad_input(gradient, below, grad_input=gradient)
            elif depth:
                torch.ops.aten.threshold_backward.grad_input(gradient, below, 0, grad_input=gradient)
        found[0] = gradient if needed[0] else None
        return None, *found


def _by_autograd(
    is_tanh: bool, sources: Sequence[Tensor], needed: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """The same gradients, in a form that can be differentiated in turn, as a gradient penalty needs."""

    def outputs(values: Tensor, *parameters: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            activated = values.tanh() if is_tanh else values.relu()
            values = nn.functional.linear(activated if depth else values, weight, bias)
        return values

    found = torch.func.vjp(outputs, *sources)[1](gradient)
    return [each if is_needed else None for each, is_needed in zip(found, needed, strict=True)]


def step(optimizer: torch.optim.Optimizer) -> None:
    """`optimizer.step()`, without the bookkeeping that takes longer than a small network's update.

    It also zeroes vanishing moments. Those of a dead ReLU would stay subnormal, and such numbers are slow.
    """
    if type(optimizer) is not Adam or optimizer.has_hooks or len(optimizer.param_groups) > 1:
        optimizer.step()
        return
    (group,) = optimizer.param_groups
    moved: list[Any] = [each for each in group["params"] if each.grad is not None]
    states = [optimizer.state[each] for each in moved]
    if not (states and all(states) and moved[0].is_cpu):  # the first step makes the states
        optimizer.step()
        return
    means, squares, counts = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    keys = {name: group[name] for name in ("lr", "eps", "weight_decay", "maximize", "amsgrad", "fused")}
    keys["beta1"], keys["beta2"] = group["betas"]
    functional_adam([each.data for each in moved], [each.grad for each in moved], means, squares, [], counts, **keys)
    if counts[0].item() % STEPS_BETWEEN_SWEEPS == 0:
        for moment in *means, *squares:
            moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0)
