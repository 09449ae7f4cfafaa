"""How far readings lie from their modes. When that grows, the policy has moved on or the reward has changed."""

import numpy as np
from scipy.stats import binom

from robust_rllib.rewards.correctors.mrc.classifier import CLASSES, classes_of
from robust_rllib.rewards.correctors.mrc.residuals import Residuals

_LARGEST_MISS, _LEAST_GROWTH = 8, 0.002  # spreads
_GROWTH_SIGNIFICANCE = 4  # standard errors
_LEAST_SHARE = 0.05  # of the usual mean miss, which shifts between the classes as rewards rise
_FAR_MISS = 0.5  # spreads
_OUTERMOST, _CROWDED_BY_CHANCE = (8, 16, 32, 64), 0.01  # rows, and how often noise may pass for a new reward


def no_misses() -> np.ndarray:
    return np.zeros((3, CLASSES + 1))


def misses_of(residuals: Residuals) -> np.ndarray:
    """For each class of outlier, and for the inliers on each side: their count, their sizes' sum and their squares'.

    Those of two sets of rows can be added.
    """
    classes = classes_of(residuals) + (residuals.inlier & (residuals.deviations > 0))
    sizes = np.minimum(np.abs(residuals.deviations), _LARGEST_MISS)
    return np.array([np.bincount(classes, sizes**power, CLASSES + 1) for power in range(3)])


def rows_in(misses: np.ndarray) -> int:
    return int(misses[0].sum())


def have_grown(misses: np.ndarray, usual: np.ndarray) -> bool:
    """Whether any class adds more to the mean miss than it did, beyond chance. True if nothing is usual yet."""
    rows, usual_rows = rows_in(misses), rows_in(usual)
    if not (rows and usual_rows):
        return True
    _, mean, square = (misses + usual) / (rows + usual_rows)
    error = np.sqrt(np.maximum(square - mean**2, 0) * (1 / rows + 1 / usual_rows))
    growth = misses[1] / rows - usual[1] / usual_rows
    least = max(_LEAST_GROWTH, _LEAST_SHARE * usual[1].sum() / usual_rows)
    return bool(np.any(growth > np.maximum(least, _GROWTH_SIGNIFICANCE * error)))


def crowd_an_edge(features: np.ndarray, residuals: Residuals, foreseen: np.ndarray) -> bool:
    """Whether the rows with the highest or lowest values of some feature miss far more often than noise would.

    A goal that the policy has just reached shows so, though under heavy noise it hardly adds to the misses of all rows.
    """
    surprising = ~residuals.inlier & ~foreseen & (np.abs(residuals.deviations) > _FAR_MISS)
    order, counts = np.argsort(features.T), np.array(_OUTERMOST)
    edges = np.concatenate([order[:, : counts[-1]], order[:, ::-1][:, : counts[-1]]])
    most = surprising[edges].cumsum(1).max(0)[counts - 1]
    chance = binom.sf(most - 1, counts, np.mean(~residuals.inlier)).min()
    return bool(chance * len(edges) * len(counts) < _CROWDED_BY_CHANCE)
