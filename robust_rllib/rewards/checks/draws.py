"""Checks that are drawn at random with known chances, so that an estimate from them is valid."""

from dataclasses import dataclass

import numpy as np

_EVEN_SHARE = 0.2  # of the chances, where the rest follow `favour`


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


def draw(
    episodes: np.ndarray,
    readings: np.ndarray,
    guesses: np.ndarray,
    count: int,
    rng: np.random.Generator,
    favour: np.ndarray | None = None,
) -> Draw:
    """Picks `count` different units, or all if there are fewer.

    Without `favour`, the chances are those that suit an estimate. With it, most of the chance goes to the units in
    proportion to it.
    """
    weights = np.full(len(guesses), 1 / len(guesses))
    if favour is not None and favour.any():
        weights = _EVEN_SHARE * weights + (1 - _EVEN_SHARE) * favour / favour.sum()
    count = min(count, len(guesses))
    chances = count * weights
    while (chances > 1 + 1e-9).any():
        sure = chances >= 1
        chances = np.where(sure, 1, (count - sure.sum()) * weights / (weights[~sure].sum() or 1))
    order = rng.permutation(len(guesses))
    picked = order[np.searchsorted(np.cumsum(chances[order]), rng.random() + np.arange(count)).clip(max=len(order) - 1)]
    return Draw(episodes, readings, guesses, chances, rng.permutation(picked))
