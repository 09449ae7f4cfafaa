"""DQN's loss (Mnih et al., 2015)."""

import torch
from torch import Tensor


def best_values(q_values: Tensor, allowed: Tensor | None) -> Tensor:
    """From shape (rows, actions). An episode's last state may allow no action, and then all count."""
    if allowed is not None:
        q_values = q_values.masked_fill(~allowed & allowed.any(1, keepdim=True), -torch.inf)
    return q_values.amax(1)


def q_loss(values: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.huber_loss(values, targets)
