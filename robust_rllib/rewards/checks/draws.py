"""Checks that are drawn at random with known chances, so that an estimate from them is valid."""

from dataclasses import dataclass

import numpy as np

_EVEN_SHARE = 0.2  # of the chances, where the rest follow `favour`
_SPREADS = 3 * 1.48  # three standard deviations, in median absolute deviations


@dataclass(frozen=True, eq=False)
class Draw:
    """A unit is what one answer is about: a step or an episode. All arrays but `picked` have an entry for each."""

    #: The episode that each unit belongs to, numbered from 0.
    episodes: np.ndarray
    readings: np.ndarray
    #: What each answer was expected to be, before any of them was known.
    guesses: np.ndarray
    #: Each unit's chance of being picked.
    chances: np.ndarray
    #: The positions of the units that were picked, in a random order.
    picked: np.ndarray


def _prominence(rewards: np.ndarray) -> np.ndarray:
    """Shares that are even, except that rewards far from the usual one get up to half of the whole."""
    distances = np.abs(rewards - np.median(rewards))
    weights = (distances.mean() or 1) + distances * (distances > _SPREADS * np.median(distances))
    return weights / weights.sum()


def draw(
    episodes: np.ndarray,
    readings: np.ndarray,
    guesses: np.ndarray,
    count: int,
    rng: np.random.Generator,
    favour: np.ndarray | None = None,
) -> Draw:
    """Picks `count` different units, or all if there are fewer, spread evenly from the lowest guess to the highest.

    Args:
        episodes: The episode of each unit, numbered from 0.
        readings: Each unit's reading, with 0 for a missing one.
        guesses: What each unit's answer is expected to be.
        count: How many to pick.
        rng: The source of chance.
        favour: Most of the chance goes to the units in proportion to this. Without it the chances suit an estimate:
            they are equal for episodes, and higher for the few steps that hold most of a sparse reward.

    Examples:
        >>> readings = np.array([0.0, 1.0, 0.0, 1.0])
        >>> drawn = draw(np.arange(4), readings, readings, 2, np.random.default_rng(0))
        >>> drawn.chances.tolist(), sorted(readings[drawn.picked].tolist())
        ([0.5, 0.5, 0.5, 0.5], [0.0, 1.0])
    """
    weights = np.full(len(guesses), 1 / len(guesses))
    if favour is not None and favour.any():
        weights = _EVEN_SHARE * weights + (1 - _EVEN_SHARE) * favour / favour.sum()
    elif len(episodes) > episodes.max() + 1:
        weights = np.maximum(_prominence(readings), _prominence(guesses))
    count = min(count, len(guesses))
    chances = count * weights / weights.sum()
    while (chances > 1 + 1e-9).any():
        sure = chances >= 1
        chances = np.where(sure, 1, (count - sure.sum()) * weights / (weights[~sure].sum() or 1))
    order = np.lexsort((rng.random(len(guesses)), readings, guesses))
    picked = order[np.searchsorted(np.cumsum(chances[order]), rng.random() + np.arange(count)).clip(max=len(order) - 1)]
    return Draw(episodes, readings, guesses, chances, rng.permutation(picked))
