"""SAC's sampling and losses. `log_probs` are of actions that the policy has just sampled, with shape (rows,)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from robust_rllib.policy.policy import LOG_STD_LIMITS


def squashed_sample(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions in [-1, 1] and their log-densities, from means beside log deviations and standard normal noise."""
    means, log_std = outputs.chunk(2, 1)
    log_std = log_std.clamp(*LOG_STD_LIMITS)
    samples = means + log_std.exp() * noise
    log_slopes = 2 * (math.log(2) - samples - functional.softplus(-2 * samples))  # of tanh, without overflow
    return samples.tanh(), (-noise.square() / 2 - math.log(2 * math.pi) / 2 - log_std - log_slopes).sum(1)


def critics_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """The sum of the critics' Huber losses, from shapes (critics, rows) and (rows,)."""
    return len(q_values) * functional.huber_loss(q_values, targets.expand_as(q_values))


def actor_loss(policy_values: Tensor, log_probs: Tensor, log_temperature: Tensor) -> Tensor:
    return (log_temperature.detach().exp() * log_probs - policy_values).mean()


def temperature_loss(log_temperature: Tensor, log_probs: Tensor, target_entropy: float) -> Tensor:
    return -torch.mean(log_temperature * (log_probs.detach() + target_entropy))
