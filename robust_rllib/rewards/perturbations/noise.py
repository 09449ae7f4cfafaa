"""The perturbations of Chen et al. (arXiv 2401.05710, sections 3.2 and 5.1).

Each draws a fixed count of random numbers per step, so the noise does not depend on how the
steps are split between calls.
"""

from typing import Any

import numpy as np

from robust_rllib.rewards.base import Perturbation
from robust_rllib.rewards.bins import Bins


class RandomPerturbation(Perturbation):
    """A perturbation whose only state is its random stream."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def get_state(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]


def random_confusion_matrix(count: int, rate: float, rng: np.random.Generator) -> np.ndarray:
    """1 - rate on the diagonal; each row's other entries are uniform draws scaled to sum to `rate`."""
    matrix = rng.random((count, count))
    np.fill_diagonal(matrix, 0)
    matrix *= rate / matrix.sum(1, keepdims=True)
    np.fill_diagonal(matrix, 1 - rate)
    return matrix


class GCM(RandomPerturbation):
    """Moves a reward from bin i to bin j with probability matrix[i, j], keeping its offset in the bin.

    A reward outside the range shifts from the nearest bin; with `fold` it is wrapped into it first.
    """

    def __init__(self, bins: Bins, matrix: np.ndarray, *, rng: np.random.Generator, fold: bool = False) -> None:
        super().__init__(rng)
        self.bins, self.fold = bins, fold
        self._thresholds = np.cumsum(matrix, 1)[:, :-1]

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        draws = self.rng.random((len(rewards), 1))
        labels = (draws >= self._thresholds[self.bins.label(rewards)]).sum(1)
        if self.fold:
            return self.bins.points(0)[labels] + (rewards - self.bins.low) % self.bins.width
        return self.bins.move(rewards, labels)


class Gaussian(RandomPerturbation):
    """Adds zero-mean normal noise."""

    def __init__(self, sigma: float, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.sigma = sigma

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        return rewards + self.rng.normal(0, self.sigma, len(rewards))


class Uniform(RandomPerturbation):
    """With probability `rate`, replaces the reward by a uniform draw from [low, high]."""

    def __init__(self, rate: float, low: float = -1, high: float = 1, *, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.rate, self.low, self.high = rate, low, high

    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        chance, position = self.rng.random((len(rewards), 2)).T
        return np.where(chance < self.rate, self.low + position * (self.high - self.low), rewards)
