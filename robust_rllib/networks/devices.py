"""Where networks run: arrays to a device's tensors, and the threads of a CPU."""

import numpy as np
import threadpoolctl
import torch
from torch import Tensor


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions that multiply in that type."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(present for name, present in torch.cpu.get_capabilities().items() if "bf16" in name)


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
