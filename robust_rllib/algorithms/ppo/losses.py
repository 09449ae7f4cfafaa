"""PPO's losses, and the measures of its progress. Every argument has shape (rows,)."""

import torch
from torch import Tensor


def clipped_surrogate(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Schulman et al. (2017), equation 7, negated. A ratio is of an action's new chance to its old one."""
    # The clipped term is the lesser only at the bound that the advantage pushes towards. This form takes half as long.
    return -(log_ratios.exp() * advantages).clamp(max=advantages.add(advantages.abs(), alpha=clip)).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.mse_loss(values, targets)


def approximate_kl(log_ratios: Tensor, *, few_rows: bool) -> Tensor:
    """From the old policy. Spinning Up's estimate is too noisy on few rows, so those add a term whose mean is zero."""
    return (log_ratios.expm1() - log_ratios).mean() if few_rows else -log_ratios.mean()


def clip_fraction(log_ratios: Tensor, clip: float) -> Tensor:
    return (log_ratios.expm1().abs() > clip).float().mean()
