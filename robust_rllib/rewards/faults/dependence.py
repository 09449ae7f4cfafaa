"""Tests whether something depends on the transition. A fault strikes any transition, and luck favours some."""

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor

from robust_rllib.rewards.faults.detector import Task
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.stats import standardised, telling_columns

#: Fewer events than this could not show a dependence, so they cannot show its absence either.
FEWEST_EVENTS = 30
_SURE, _SURE_OF_ACTIONS = 1e-5, 2e-4
_STRETCHES = 0.25  # how much likelier than by chance an event is just after one of its kind
_FOREST_ROWS, _FOREST_COLUMNS, _FOREST_TARGETS = 8000, 16, 2


def chance_allowed(events: int) -> float:
    """How often a test may take a fault for luck. Few events can give only a hint, so a hint is then enough."""
    return float(np.clip(40 / max(events, 1) ** 2, _SURE, 0.02))


def scores(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The correlation of each centred input with each centred target, in standard errors. Shape (inputs, targets).

    Of two estimates of the error, the larger counts. One fails if an input is seldom set, the other if a few rows
    hold most of a target.
    """
    squares, target_squares = inputs**2, targets**2
    variances = np.maximum(squares.T @ target_squares, np.outer(squares.sum(0), target_squares.mean(0)))
    return inputs.T @ targets / np.sqrt(np.maximum(variances, 1e-30))


def is_significant(scores: np.ndarray, chance: float, least: float = 0) -> bool:
    """Whether the largest of so many is beyond chance, and beyond `least`."""
    return bool(np.size(scores) and np.abs(scores).max() > max(least, norm.isf(chance / (2 * np.size(scores)))))


def centred_among_alike(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column less its mean in the row's group."""
    if not groups.any():
        return values - values.mean(0, float).astype(values.dtype)
    means = np.array([np.bincount(groups, column) for column in values.T]) / np.maximum(np.bincount(groups), 1)
    return values - means.T[groups].astype(values.dtype)


def forest_of(inputs: np.ndarray, targets: np.ndarray) -> tuple[ExtraTreesRegressor, np.ndarray]:
    """Extra trees for the targets' mean, and the columns that they read. `targets` has shape (rows, targets)."""
    rows = slice(0, None, len(inputs) // (_FOREST_ROWS + 1) + 1)
    columns = telling_columns(standardised(inputs[rows]), targets[rows, 0], _FOREST_COLUMNS)
    forest = ExtraTreesRegressor(12, min_samples_leaf=40, max_features=0.5, random_state=0)
    return forest.fit(inputs[rows][:, columns], targets[rows] if targets.shape[1] > 1 else targets[rows, 0]), columns


def are_confined(features: np.ndarray, events: np.ndarray) -> bool:
    """Whether the events lie in a narrower range of some feature than chance allows. A handful can show that."""
    inputs, count = standardised(features), int(events.sum())
    inputs = np.hstack([inputs, inputs**2])
    narrowest = np.mean((inputs >= inputs[events].min(0)) & (inputs <= inputs[events].max(0)), 0).min()
    return bool(inputs.shape[1] * count * narrowest ** (count - 1) < chance_allowed(count) / 2)


def come_in_stretches(kinds: np.ndarray) -> bool:
    """Whether an event tends to follow one of its own kind. `kinds` has a number for each row, and 0 for no event."""
    events = kinds != 0
    if events.sum() < FEWEST_EVENTS:
        return False
    counts = np.unique(kinds[events], return_counts=True)[1]
    by_chance = counts @ counts / counts.sum() / len(kinds)
    return bool(np.mean((kinds == np.roll(kinds, 1))[events]) > by_chance + _STRETCHES)


def depends(
    readings: Readings, targets: list[np.ndarray], task: Task, groups: np.ndarray | None = None, least: float = 0
) -> bool:
    """Whether the mean of any target varies with the transition, among rows of one group.

    Each input and its square is tried, which needs the fewest events, and the actions most keenly. Then trees predict
    the first two targets on rows that they did not train on, which finds what depends on several inputs at once.
    A correlation below `least` is passed over, unless it is with an action.
    """
    groups = np.zeros(len(readings), int) if groups is None else groups
    inputs = standardised(np.column_stack([readings.features, readings.modes]))
    centred = centred_among_alike(np.column_stack(targets).astype(float), groups)
    centred = (centred / np.maximum(centred.std(0), 1e-30)).astype(np.float32)
    # Three tests share each target's chance. The first target has half of the whole, and the others the rest.
    chances = [
        chance_allowed(int(np.count_nonzero(each))) / 6 / (len(targets) if at else 1) for at, each in enumerate(targets)
    ]
    plain, squared = (scores(centred_among_alike(each, groups), centred).T for each in (inputs, inputs**2))
    for of_plain, of_squared, chance in zip(plain, squared, chances, strict=True):
        if is_significant(of_plain[task.actions], max(chance, _SURE_OF_ACTIONS)):
            return True
        if is_significant(np.append(of_plain, of_squared), chance, least * np.sqrt(len(inputs))):
            return True
    forest, columns = forest_of(inputs[::2], centred[::2, :_FOREST_TARGETS])
    held = centred[1::2, :_FOREST_TARGETS]
    predictions = centred_among_alike(forest.predict(inputs[1::2, columns]).reshape(held.shape), groups[1::2])
    found = np.diag(scores(predictions, held)).clip(0)
    return is_significant(found, 2 * chances[0], least * np.sqrt(len(held)))
