"""Discounted returns over a fragment that holds several episodes, and the targets and errors that follow from them."""

import numpy as np
import torch
from torch import Tensor

MAX_BOOTSTRAP_WEIGHT = 0.2


def discounted_sums(values: np.ndarray, ends: np.ndarray, discount: float) -> np.ndarray:
    """Each row's value plus the discounted values after it, up to the next row marked in `ends`."""
    sums, running = [], 0.0
    for value, end in zip(values[::-1].tolist(), ends[::-1].tolist(), strict=True):
        running = value if end else value + discount * running
        sums.append(running)
    return np.array(sums[::-1])


def rewards_to_go(rewards: np.ndarray, next_values: np.ndarray, ends: np.ndarray, gamma: float) -> np.ndarray:
    """Discounted returns. Where a segment ends, `next_values` stands in for the rest: 0 after termination."""
    return discounted_sums(rewards + gamma * ends * next_values, ends, gamma)


def one_step_targets(rewards: Tensor, next_values: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """A time limit is not a terminal state: only termination stops the bootstrap."""
    return torch.where(terminated, rewards, rewards.add(next_values, alpha=gamma))


def q_bias(
    q_values: np.ndarray,
    next_q_values: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    ends: np.ndarray,
    gamma: float,
) -> float | None:
    """The mean of Q minus the realised discounted return.

    Q itself completes a return that a time limit or the fragment cut short, so only steps where
    that part weighs little are counted. None if there is no such step.
    """
    counted = discounted_sums(gamma * (ends & ~terminated), ends, gamma) <= MAX_BOOTSTRAP_WEIGHT
    returns = rewards_to_go(rewards, next_q_values * ~terminated, ends, gamma)
    return float((q_values - returns)[counted].mean()) if counted.any() else None
