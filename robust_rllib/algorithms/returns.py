"""Discounted sums over a fragment that holds several episodes."""

import numpy as np
import torch
from torch import Tensor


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
