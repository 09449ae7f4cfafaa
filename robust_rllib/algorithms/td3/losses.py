"""TD3's losses (Fujimoto et al., 2018)."""

from torch import Tensor
from torch.nn.functional import mse_loss


def critics_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """The sum of the critics' mean squared errors, from shapes (critics, rows) and (rows,)."""
    return len(q_values) * mse_loss(q_values, targets.expand_as(q_values))


def actor_loss(policy_values: Tensor) -> Tensor:
    return -policy_values.mean()
