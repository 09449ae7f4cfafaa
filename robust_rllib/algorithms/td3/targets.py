"""ADER's target (arXiv 2109.03443)."""

import math

import torch
from torch import Tensor


def eta(alpha: float, kappa: float, env_steps: int, eta_steps: int) -> float:
    """alpha - kappa sqrt(ln t / t), with t = 2 + env_steps / K."""
    t = 2 + env_steps / eta_steps
    return alpha - kappa * math.sqrt(math.log(t) / t)


def spread(q_values: Tensor) -> Tensor:
    """The population standard deviation of one or two critics, shape (critics, ...)."""
    return (q_values[0] - q_values[-1]).abs_().div_(2)


def penalised_value(q_values: Tensor, penalty: float) -> Tensor:
    """mean - eta x spread. At eta 1 this is the minimum of two critics; one critic is left as it is."""
    first, last = q_values[0], q_values[-1]
    lower = torch.minimum(first, last)
    return lower if penalty == 1 else lower.lerp_(torch.maximum(first, last), (1 - penalty) / 2)
