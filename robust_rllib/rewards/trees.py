"""Regression trees as plain arrays, so that a checkpoint does not depend on scikit-learn's version."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import ExtraTreeRegressor

from robust_rllib.rewards.rowwise import for_each, some
from robust_rllib.spec.seeding import draw_seed

_FOREST_TREES = 24


@dataclass(frozen=True)
class Trees:
    """The nodes of one or more trees. A leaf is its own child."""

    roots: np.ndarray
    children: np.ndarray  # of shape (2, nodes)
    columns: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    @classmethod
    def zero(cls) -> "Trees":
        return cls(np.zeros(1, int), np.zeros((2, 1), int), np.zeros(1, int), np.zeros(1), np.zeros(1))

    @classmethod
    def of(cls, *fitted: Any, columns: np.ndarray | None = None) -> "Trees":
        """From scikit-learn's, which may have been fitted to only these `columns` of the features."""
        trees = [each.tree_ for each in fitted]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([[tree.children_left, tree.children_right] for tree in trees], 1)
        read = np.concatenate([tree.feature for tree in trees]).clip(0)
        return cls(
            roots,
            np.where(children < 0, np.arange(sum(sizes)), children + np.repeat(roots, sizes)),
            read if columns is None else columns[read],
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value[:, 0, 0] for tree in trees]),
        )

    @cached_property
    def _is_zero(self) -> bool:
        return not self.values.any()

    def _descend(self, node: int, row: list[float]) -> int:
        """For one row, a loop is quicker than arrays are."""
        child, column, threshold = self.children.item, self.columns.item, self.thresholds.item
        while (reached := child(int(row[column(node)] > threshold(node)), node)) != node:
            node = reached
        return node

    def leaves(self, features: np.ndarray) -> np.ndarray:
        """Of shape (trees, rows), or (trees,) for a lone row."""
        if features.ndim == 1:
            row = features.tolist()
            return np.array([self._descend(root, row) for root in self.roots.tolist()])
        if len(features) == 1:
            return self.leaves(features[0])[:, None]
        nodes = np.repeat(self.roots, len(features))
        moving, at, rows = np.arange(len(nodes)), nodes.copy(), np.tile(np.arange(len(features)), len(self.roots))
        while len(moving):
            above = features[rows, self.columns[at]] > self.thresholds[at]
            nodes[moving] = reached = self.children.take(at + above * len(self.values))
            going = np.flatnonzero(reached != at)
            moving, at, rows = moving[going], reached[going], rows[going]
        return nodes.reshape(len(self.roots), len(features))

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The trees' median, which is exact wherever most of them are."""
        if self._is_zero:
            return for_each(features.T[0], 0.0)
        values, trees = self.values[self.leaves(features)], len(self.roots)
        if trees == 1:
            return values[0]
        values.sort(0)
        return (values[(trees - 1) // 2] + values[trees // 2]) / 2

    def predict_for(self, marked: np.ndarray, features: np.ndarray) -> np.ndarray:
        """For the marked rows. The others get 0."""
        if self._is_zero or not some(marked):
            return for_each(marked, 0.0)
        if features.ndim == 1:
            return self.predict(features)
        predictions = np.zeros(len(marked))
        predictions[marked] = self.predict(features[marked])
        return predictions

    def mean(self, features: np.ndarray) -> np.ndarray:
        if self._is_zero:
            return for_each(features.T[0], 0.0)
        return self.values[self.leaves(features)].sum(0) / len(self.roots)


def extra_trees(features: np.ndarray, targets: np.ndarray, seed: int) -> tuple[Trees, np.ndarray]:
    """A forest, and each row's prediction by the trees that were not grown on it."""
    fitted = ExtraTreesRegressor(_FOREST_TREES, bootstrap=True, random_state=seed).fit(features, targets)
    forest = Trees.of(*fitted.estimators_)
    predictions = np.ma.array(forest.values[forest.leaves(features)])
    for tree, rows in enumerate(fitted.estimators_samples_):
        predictions[tree, rows] = np.ma.masked
    return forest, np.ma.median(predictions, 0).filled(0)


def extra_tree(features: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> ExtraTreeRegressor:
    """On a few rows, scikit-learn's checks would take several times as long as the fit."""
    with sklearn.config_context(skip_parameter_validation=True):
        tree = ExtraTreeRegressor(random_state=draw_seed(rng))
        return tree.fit(np.ascontiguousarray(features, np.float32), targets.astype(float), check_input=False)
