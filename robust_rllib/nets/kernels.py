"""Tensor operations, each by the library that does it faster on this CPU. Other devices stay in torch."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import threadpoolctl
import torch
from torch import Tensor

Activation = Literal["tanh", "relu"]

# torch multiplies through MKL, which is tuned for Intel's processors alone; NumPy, through OpenBLAS.
_NUMPY_MULTIPLIES = "Intel" not in str(torch.cpu.get_capabilities().get("cpu_name"))
_THROUGH_TANH, _THROUGH_RELU = torch.ops.aten.tanh_backward.grad_input, torch.ops.aten.threshold_backward.grad_input


def matmul(left: Tensor, right: Tensor) -> Tensor:
    if left.shape[-1] == 1:  # an outer product, for which BLAS is slow
        return left * right
    if _NUMPY_MULTIPLIES and left.is_cpu:
        return torch.from_numpy(np.matmul(left.numpy(), right.numpy()))
    return left @ right


def planned_matmul(left: Tensor, right: Tensor, out: Tensor) -> Callable[[], object]:
    """A call that writes their product into `out`. Keep it where they are multiplied again and again."""
    if left.shape[-1] == 1:
        return functools.partial(torch.mul, left, right, out=out)
    if _NUMPY_MULTIPLIES and left.is_cpu:
        return functools.partial(np.matmul, left.numpy(), right.numpy(), out=out.numpy())
    return functools.partial(torch.matmul, left, right, out=out)


def squared_norm(values: Tensor) -> float:
    if _NUMPY_MULTIPLIES and values.is_cpu:
        array = values.numpy(force=True)
        return float(np.vdot(array, array))
    return float(torch.dot(values.flatten(), values.flatten()))


def tanh_(values: Tensor) -> Tensor:
    if not values.is_cpu:
        return values.tanh_()
    array = values.numpy()
    np.tanh(array, out=array)
    return values


def activate_(activation: Activation, values: Tensor) -> Tensor:
    return tanh_(values) if activation == "tanh" else values.relu_()


def through_activation_(activation: Activation, gradient: Tensor, activated: Tensor) -> Tensor:
    """Takes a gradient by the activation's output to the one by its input."""
    if activation == "tanh":
        return _THROUGH_TANH(gradient, activated, grad_input=gradient)
    return _THROUGH_RELU(gradient, activated, 0, grad_input=gradient)


def as_tensor(array: np.ndarray, device: torch.device | str, dtype: type | None = np.float32) -> Tensor:
    """A `dtype` of None keeps the array's own. Read-only arrays, as Ray's object store gives, are copied."""
    return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(device)


def limit_threads(count: int) -> None:
    """NumPy's and torch's thread pools spin against each other when both may use every core."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For a library call, which must leave its caller's settings as they were."""
    before = torch.get_num_threads()
    try:
        with threadpoolctl.threadpool_limits(1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(before)
