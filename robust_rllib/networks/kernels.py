"""Tensor operations, each by the library that does it faster on this CPU. Other devices stay in torch."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Literal

import numpy as np
import threadpoolctl
import torch
from torch import Tensor

from robust_rllib.policy.onnx_runtime import TANH, session_of

Activation = Literal["tanh", "relu"]
Operation = Callable[[], object]

# torch multiplies through MKL, which is tuned for Intel's processors alone; NumPy, through OpenBLAS.
_NUMPY_MULTIPLIES = "Intel" not in str(torch.cpu.get_capabilities().get("cpu_name"))
_THROUGH_TANH = torch.ops.aten.tanh_backward.grad_input.op
_THROUGH_RELU = torch.ops.aten.threshold_backward.grad_input.op
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"

# With AVX-512, OpenBLAS has quicker kernels for products of up to a million terms, whose right side is not transposed.
_SMALL_PRODUCT, _BLOCK_ROWS, _FEWEST_BLOCKS, _TILE_ROWS, _TILE_COLUMNS = 1_000_000, 128, 4, 64, 32
SMALL_WEIGHT = _SMALL_PRODUCT // _BLOCK_ROWS


def block_rows(rows: int, weights: Sequence[Tensor]) -> int | None:
    """How many rows to multiply at a time by each of these, if not all at once."""
    small = all(weight.is_cpu and weight.numel() <= SMALL_WEIGHT for weight in weights)
    small = small and _NUMPY_MULTIPLIES and _HAS_AVX512
    return _BLOCK_ROWS if small and rows >= _FEWEST_BLOCKS * _BLOCK_ROWS else None


def _tiled(left: Tensor, right: Tensor, out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Views that make a product many small ones, where that is quicker: for a wide layer's gradient by its weights."""
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    divides = not (rows % _TILE_ROWS or columns % _TILE_COLUMNS)
    becomes_small = _TILE_ROWS * depth * _TILE_COLUMNS <= _SMALL_PRODUCT < rows * depth * columns
    if not (_HAS_AVX512 and divides and becomes_small and left.stride(-2) == right.stride(-1) == 1):
        return left, right, out
    return (
        left.unflatten(-2, (1, -1, _TILE_ROWS)),
        right.unflatten(-1, (-1, _TILE_COLUMNS)).movedim(-2, -3).unsqueeze(-3),
        out.unflatten(-1, (-1, _TILE_COLUMNS)).unflatten(-3, (-1, _TILE_ROWS)).movedim(-2, -4),
    )


def is_slow_to_multiply(weight: Tensor) -> bool:
    """With AVX-512, a whole product takes less time than gathering a part of it."""
    return weight.is_cpu and weight.dtype == torch.float32 and not _HAS_AVX512


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions that multiply in that type."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(present for name, present in torch.cpu.get_capabilities().items() if "bf16" in name)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    if left.shape[-1] == 1:  # an outer product, for which BLAS is slow
        return left * right
    if _NUMPY_MULTIPLIES and left.is_cpu:
        return torch.from_numpy(np.matmul(left.numpy(), right.numpy()))
    return left @ right


def planned_matmul(left: Tensor, right: Tensor, out: Tensor) -> Operation:
    """A call that writes their product into `out`. Keep it where they are multiplied again and again."""
    if left.shape[-1] == 1:
        return partial(torch.mul, left, right, out=out)
    if left.dtype == torch.bfloat16:
        if not has_bfloat16(left.device):  # the same numbers, many times sooner than torch's own emulation
            return lambda: out.copy_(matmul(left.float(), right.float()))
    elif _NUMPY_MULTIPLIES and left.is_cpu:
        return partial(np.matmul, *(each.numpy() for each in _tiled(left, right, out)))
    if out.ndim == 3:
        return partial(torch.bmm, *(each.expand(len(out), -1, -1) for each in (left, right)), out=out)
    return partial(torch.mm, left, right, out=out)


_tanh_session = cache(partial(session_of, TANH))


def _planned_tanh(values: Tensor) -> Operation:
    """Without AVX-512, NumPy's takes eight times as long as ONNX Runtime's, and torch's ten."""
    if _HAS_AVX512:
        return partial(np.tanh, values.numpy(), out=values.numpy())
    session = _tanh_session()
    binding = session.io_binding()
    binding.values = values = values.view(-1)  # it holds only their address
    for bind, name in (binding.bind_input, "x"), (binding.bind_output, "y"):
        bind(name, "cpu", 0, np.float32, values.shape, values.data_ptr())
    return partial(session.run_with_iobinding, binding)


def planned_activation(activation: Activation | None, values: Tensor, bias: Tensor | None) -> list[Operation]:
    """Calls that add the bias and then activate, in place."""
    if activation == "relu" and bias is not None and values.is_cpu:
        return [partial(torch._add_relu_, values, bias)]
    plan: list[Operation] = [] if bias is None else [partial(values.add_, bias)]
    if activation == "tanh" and values.is_cpu and values.dtype == torch.float32 and values.numel():
        return [*plan, _planned_tanh(values)]
    return [*plan, getattr(values, f"{activation}_")] if activation else plan


def copy_(out: Tensor, values: Tensor) -> Tensor:
    """torch takes up to four times as long as NumPy to copy a transposed matrix."""
    if values.is_contiguous() or not values.is_cpu:
        return out.copy_(values)
    np.copyto(out.numpy(), values.numpy(force=True))
    return out


def transposed(matrix: Tensor) -> Tensor:
    """A contiguous copy, which autograd does not follow."""
    return copy_(matrix.new_empty(matrix.shape[::-1]), matrix.T)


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


def planned_through_activation(activation: Activation, gradient: Tensor, activated: Tensor) -> Operation:
    """A call that takes a gradient by the activation's output to the one by its input, in place."""
    if activation == "tanh":
        return partial(_THROUGH_TANH, gradient, activated, grad_input=gradient)
    return partial(_THROUGH_RELU, gradient, activated, 0, grad_input=gradient)


def as_tensor(array: np.ndarray, device: torch.device | str, dtype: type | None = np.float32) -> Tensor:
    """A `dtype` of None keeps the array's own. Read-only arrays, as Ray's object store gives, are copied."""
    array = np.asarray(array, dtype, order="C")
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(device)


def limit_threads(count: int) -> None:
    """NumPy's and torch's thread pools spin against each other when both may use every core."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count)


def make_convolutions_repeat() -> None:
    """By default a GPU sums their gradients in any order, and rounds float32 to fewer bits than a CPU does."""
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False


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
