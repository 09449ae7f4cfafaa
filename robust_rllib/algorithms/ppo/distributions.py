"""The chances of PPO's choices, from its network's outputs of shape (rows, outputs)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_IMPOSSIBLE = -1e30  # finite, so that a chance of zero times its logarithm is zero


def gaussian_log_prob(means: Tensor, log_std: Tensor, choices: Tensor) -> Tensor:
    errors = means - choices
    return (errors * errors) @ (-0.5 * (-2 * log_std).exp()) - (log_std + _LOG_ROOT_TWO_PI).sum()


def gaussian_entropy(log_std: Tensor) -> Tensor:
    return (log_std + _LOG_ROOT_TWO_PI + 0.5).sum()


def log_chances(logits: Tensor, counts: Sequence[int], allowed: Tensor | None) -> Tensor:
    """Of every value of every entry, side by side. An entry has `counts` values, and is independent of the others."""
    if allowed is not None:
        logits = logits.masked_fill(~allowed, _IMPOSSIBLE)
    # Transposed, since a reduction over a short last axis is not vectorised.
    return torch.cat([entry.log_softmax(0) for entry in logits.T.split(list(counts))]).T


def categorical_log_prob(chances: Tensor, counts: Sequence[int], choices: Tensor) -> Tensor:
    """`chances` are `log_chances`."""
    sizes = torch.tensor(counts, device=choices.device)
    return chances.gather(1, choices.reshape(len(choices), -1) + sizes.cumsum(0) - sizes).sum(1)


def categorical_entropy(chances: Tensor) -> Tensor:
    return -(chances.exp() * chances).sum(1)
