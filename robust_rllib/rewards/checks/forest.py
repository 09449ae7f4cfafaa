"""Trees that predict the error of each step's reward, from answers that may each be about many steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.rewards.trees import Trees, extra_tree

_FOLDS, _REPEATS = 8, 2  # each tree leaves out one fold of the answers, and is tested on it
_ROWS_PER_ANSWER = 12  # of an episode's steps, that the trees are fitted to
_SHARINGS = 4  # how often an episode's error is shared out anew among its steps
_CONTRAST = 2  # on the trees' differences between an episode's steps, which their averaging has flattened
#: Trees are grown on the features with each of these shares of the greatest relevance, or more. The best two sets stay.
_RELEVANCES, _KEPT = (0.1, 0, 0.25, 0.5), 2
_BLIND = 10  # a set whose loss is so many times the best one's lacks what tells the errors, and does not stay
_GAIN = 0.9  # the most that the trees may leave of the errors that they have not seen


def share_out(errors: np.ndarray, owners: np.ndarray, leanings: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """An offset for each step. Those with one owner sum to its error, and differ as their `leanings` do.

    Each lies between 0 and minus its limit. Whatever part of an error does not fit within that is spread evenly.
    """
    reach = np.abs(leanings).max() + limits.max()
    low, high = np.full(len(errors), -reach), np.full(len(errors), reach)
    for _ in range(40):  # a bisection for each owner's level
        level = (low + high) / 2
        offsets = (leanings + level[owners]).clip(-limits, 0)
        too_high = np.bincount(owners, offsets) > errors
        low, high = np.where(too_high, low, level), np.where(too_high, level, high)
    counts, beyond = np.bincount(owners), errors - np.bincount(owners, offsets)
    return np.where(counts[owners] == 1, errors[owners], offsets + (beyond / counts)[owners])


def _some_of_each(owners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order, counts = np.lexsort((rng.random(len(owners)), owners)), np.bincount(owners)
    return order[np.arange(len(order)) - (np.cumsum(counts) - counts)[owners[order]] < _ROWS_PER_ANSWER]


def _left_out(answers: int, rng: np.random.Generator) -> np.ndarray:
    """Of shape (trees, answers). A lone answer is left out of none."""
    folds = np.array([rng.permutation(answers) % _FOLDS for _ in range(_REPEATS)])
    return (folds[:, None] == np.arange(_FOLDS)[:, None]).reshape(-1, answers) & (answers > 1)


class _Grown(NamedTuple):
    trees: list[Any]
    #: Of shape (trees, steps). A tree's prediction for a step that it was grown on is masked.
    unseen: np.ma.MaskedArray
    targets: np.ndarray


@dataclass(frozen=True)
class Forest:
    trees: Trees
    #: Whether it predicts the answers that it has not seen better than the rewards do as they are.
    helps: bool
    #: Whether some step was found to deserve most of its pay, and the other answers had predicted that.
    confirms: bool
    #: Each feature's share in its splits.
    importances: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        owners: np.ndarray,
        errors: np.ndarray,
        room: tuple[np.ndarray, np.ndarray],
        excess: np.ndarray,
        relevance: np.ndarray,
        rng: np.random.Generator,
        most_left: float = _GAIN,
    ) -> "Forest | None":
        """None if there is no error to explain.

        Args:
            features: A row for each step.
            owners: For each step, the position of its answer among the `errors`.
            errors: Each answer, less the rewards of its steps.
            room: Each step's least and greatest offset, so that one wild answer cannot outweigh many.
            excess: What each step was paid beyond the usual. An overpayment is taken from that first.
            relevance: For each feature, what it tells of the pay.
            rng: For the trees.
            most_left: The share of the unseen errors that the trees may leave, if they are to count as helping.
        """
        answered, owners, counts = np.unique(owners, return_inverse=True, return_counts=True)
        if not (errors := errors[answered]).any():
            return None
        rows = _some_of_each(owners, rng)
        features, owners, excess, low, high = (each[rows] for each in (features, owners, excess, *room))
        errors = errors * np.bincount(owners) / counts

        def grow(least: float) -> _Grown:
            narrowed, leanings = features * (relevance >= least * relevance.max()), np.zeros(len(owners))
            narrowed[:, 0] = features[:, 0]  # the reward
            for _ in range(1 + _SHARINGS * (counts.max() > 1)):
                targets = share_out(errors, owners, leanings, excess).clip(low, high)
                left_out = _left_out(len(errors), rng)[:, owners]
                fitted = [extra_tree(narrowed[~out], targets[~out], rng) for out in left_out]
                trees = Trees.of(*fitted)
                unseen = np.ma.array(trees.values[trees.leaves(features)], mask=~left_out)
                leanings = _CONTRAST * unseen.mean(0).filled(0)
            return _Grown(fitted, unseen, targets)

        def loss(grown: _Grown) -> float:
            return np.square(np.bincount(owners, grown.targets - grown.unseen.mean(0).filled(0))).sum()

        best = sorted(map(grow, _RELEVANCES if relevance.any() else (0,) * _KEPT), key=loss)[:_KEPT]
        best = [each for each in best if loss(each) <= _BLIND * loss(best[0])]
        fitted = [tree for each in best for tree in each.trees]
        unseen, targets = np.ma.concatenate([each.unseen for each in best]), best[0].targets
        left = np.bincount(owners, targets - np.ma.median(unseen, 0).filled(0))
        return cls(
            Trees.of(*fitted),
            helps=bool(np.abs(left).sum() < most_left * np.abs(np.bincount(owners, targets)).sum()),
            confirms=bool((np.minimum(unseen.mean(0).filled(0), targets) > -excess / 2).any()),
            importances=np.mean([each.feature_importances_ for each in fitted], 0),
        )

    def doubts(self, features: np.ndarray) -> np.ndarray:
        """How far the trees disagree on each row."""
        return self.trees.values[self.trees.leaves(features)].std(0)
