"""MRC's trees, which find the small regions and the steps that a network cannot fit."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array
from scipy.stats import chi2
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from robust_rllib.rewards.correctors.mrc.units import INPUT_LIMIT
from robust_rllib.rewards.stats import telling_columns
from robust_rllib.rewards.trees import Trees

_JUDGED_ROWS, _MAX_VALUES = 1000, 32
_COMMON_VALUES, _BY_CHANCE = 8, 0.0005
_EXACT_SHARE = 0.2  # of a leaf: a reading that repeats this often is its mode
_STEP_ROWS, _STEP_COLUMNS, _STEP_DEPTH, _STEP_SIGNIFICANCE = 16_000, 16, 6, 4.5
_STEP_INLIERS = 0.25  # of the overall share of inliers: a leaf with fewer is a step that the network has not fitted
_PATCH_TREES, _PATCH_ROWS = 9, 10


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct row's first index, each row's group, and each group's size."""
    seen: dict[bytes, int] = {}
    first_alike = [seen.setdefault(row.tobytes(), index) for index, row in enumerate(rows)]
    return np.unique(first_alike, return_inverse=True, return_counts=True)


def is_discrete(features: np.ndarray) -> bool:
    """Whether every feature takes few values, and at least a tenth of the rows are repeats."""
    sample = features[:: max(1, len(features) // _JUDGED_ROWS)]
    values = 1 + np.count_nonzero(np.diff(np.sort(sample, 0), axis=0), 0)
    repeat = (len(_distinct_rows(rows)[0]) < 0.9 * len(rows) for rows in (sample, features))  # the sample may show it
    return bool(values.max() <= _MAX_VALUES and any(repeat))


def _typical(targets: np.ndarray) -> float:
    values, counts = np.unique(targets, return_counts=True)
    return float(values[counts.argmax()] if counts.max() > max(1, _EXACT_SHARE * len(targets)) else np.median(targets))


def split_repeats(features: np.ndarray, targets: np.ndarray) -> Trees:
    """Splits discrete transitions wherever they differ by more than their repeats do.

    They may differ in their mean target, or in how often they give each of the commonest. Wide noise hides the first.
    """
    firsts, groups, sizes = _distinct_rows(features)
    values, counts = np.unique(targets, return_counts=True)
    common = [values[each] for each in np.argsort(-counts, kind="stable")[:_COMMON_VALUES] if counts[each] > 1]
    measures = np.array([np.clip(targets, -INPUT_LIMIT, INPUT_LIMIT), *(targets == value for value in common)])
    means = np.array([np.bincount(groups, each) / sizes for each in measures])
    variances = np.sum((measures - means[:, groups]) ** 2, 1) / (len(targets) - len(firsts))
    # In standard errors, so that a split's gain is chi-squared if it is luck.
    standard = means.T / np.sqrt(np.maximum(variances, 1e-9))
    least_gain = chi2.isf(_BY_CHANCE, len(measures)) / len(measures) / len(targets)
    sparse = csc_array(features[firsts])  # one-hot columns fit many times faster so
    fitted = DecisionTreeRegressor(min_impurity_decrease=least_gain, random_state=0)
    return Trees.of(fitted.fit(sparse, standard, sizes))


def split_outliers(features: np.ndarray, inputs: np.ndarray, outlier: np.ndarray) -> Trees:
    """Splits off the regions that have more outliers, such as where an episode ends."""
    features, inputs, outlier = features[:_STEP_ROWS], inputs[:_STEP_ROWS], outlier[:_STEP_ROWS]
    chosen = telling_columns(inputs, outlier, _STEP_COLUMNS)
    least_gain = _STEP_SIGNIFICANCE**2 * outlier.var() / len(outlier)
    fitted = DecisionTreeRegressor(
        max_depth=_STEP_DEPTH, min_impurity_decrease=least_gain, min_samples_leaf=5, random_state=0
    )
    return Trees.of(fitted.fit(features[:, chosen], outlier), columns=chosen)


def outlier_shares(features: np.ndarray, inputs: np.ndarray, outlier: np.ndarray) -> Trees:
    """A forest that gives the share of outliers near a transition. It finds a goal from a few dozen visits."""
    features, inputs, outlier = features[:_STEP_ROWS], inputs[:_STEP_ROWS], outlier[:_STEP_ROWS]
    chosen = telling_columns(inputs, outlier, _STEP_COLUMNS)
    fitted = ExtraTreesRegressor(_PATCH_TREES, min_samples_leaf=_PATCH_ROWS, max_features=0.5, random_state=0)
    return Trees.of(*fitted.fit(features[:, chosen], outlier).estimators_, columns=chosen)


def with_modes(tree: Trees, features: np.ndarray, residuals: np.ndarray, inlier: np.ndarray | None = None) -> Trees:
    """Gives each leaf its typical residual; or 0, if it has a fair share of rows that are an `inlier` without one."""
    leaves, values = tree.leaves(features)[0], np.zeros(len(tree.values))
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        if inlier is None or inlier[rows].mean() < _STEP_INLIERS * inlier.mean():
            values[leaf] = _typical(residuals[rows])
    return replace(tree, values=values)
