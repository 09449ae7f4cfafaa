"""Which rewards are worth a check: those that matter, and are unlike any that has been checked."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


class Distances:
    """How far each of some points is from the nearest that has been checked."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = (points - (centre := points.mean(0))).astype(np.float32)
        self._centre, self._squares = centre, np.square(self._points).sum(1)
        self._nearest: np.ndarray | None = None

    def check(self, points: np.ndarray) -> None:
        if len(points):
            others = (points - self._centre).astype(np.float32)
            squares = (np.square(others).sum(1) - 2 * self._points @ others.T).min(1) + self._squares
            self._nearest = squares if self._nearest is None else np.minimum(self._nearest, squares)

    def best(self, weights: np.ndarray) -> int | None:
        """The point whose distance, times its weight, is greatest. None if no weight is positive."""
        squares = 1 if self._nearest is None else self._nearest.clip(0)
        return int(np.argmax(weights * (np.sqrt(squares) + 1e-6))) if (weights > 0).any() else None


def spread_out(points: np.ndarray, weights: np.ndarray, count: int, checked: np.ndarray | None = None) -> np.ndarray:
    """The positions of up to `count` points of positive weight, each the best once those before it are checked."""
    distances, weights = Distances(points), weights.astype(float)
    chosen: list[int] = []
    if checked is not None:
        distances.check(checked)
    while len(chosen) < count and (best := distances.best(weights)) is not None:
        chosen.append(best)
        distances.check(points[[best]])
        weights[best] = 0
    return np.array(chosen, int)


def in_turn(*groups: Iterable[Item]) -> Iterator[Item]:
    """The first of each group, then the second of each, and so on."""
    return (each for turn in itertools.zip_longest(*groups) for each in turn if each is not None)
