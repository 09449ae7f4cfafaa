"""Rewards that were logged a row away from their transitions."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from robust_rllib.audit.analysis.cross_fitting import Expectation, Folds, expect
from robust_rllib.audit.logs.features import LoggedSteps
from robust_rllib.rewards.stats import standardised, telling_columns
from robust_rllib.spec.seeding import stream

#: By how many rows a reward comes after its transition.
SHIFTS = (0, 1, -1, 2, -2)
_SAMPLED_ROWS, _COLUMNS, _RANDOM_FEATURES = 4000, 48, 150
_FEWEST_ROWS, _MOST_TRIED = 200, 2
_PROMISING, _CONVINCING = 0.9, 0.7  # of the error as logged
_LEAST_GAIN = 0.005  # spreads: two close fits differ by luck
_SIGNIFICANCE = 5  # standard errors
_LIMIT = 1  # spreads, so that faults do not decide


def realigned(readings: np.ndarray, ends: np.ndarray, shift: int) -> np.ndarray:
    """Each row's own reading, or NaN if the log lost it."""
    if not shift:
        return readings
    step = 1 if shift > 0 else -1
    moved = np.roll(realigned(readings, ends, shift - step), -step)
    edges = ends if shift > 0 else np.roll(ends, 1)
    # A logger that shifts each episode on its own pads it. One that shifts the whole file loses a single reward.
    if not np.nan_to_num(moved[edges]).any():
        moved[edges] = np.nan
    moved[-1 if shift > 0 else 0] = np.nan
    return moved


def _quick_errors(features: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    """Of shape (targets, models, rows): a smooth model's and a tree's, on the rows that they did not train on."""
    inputs = standardised(features)
    filled = np.nan_to_num(targets)
    if inputs.shape[1] > _COLUMNS:
        inputs = inputs[:, np.unique([telling_columns(inputs, each, _COLUMNS // 2) for each in filled.T])]
    rng, width = stream(seed, "shift"), inputs.shape[1]
    bent = inputs @ rng.normal(0, width**-0.5, (width, _RANDOM_FEATURES)) + rng.normal(size=_RANDOM_FEATURES)
    design = np.column_stack([np.ones(len(inputs)), inputs, inputs**2, bent.clip(0)])
    held = np.arange(len(inputs)) % 4 == 0
    errors = []
    for target, known in zip(filled.T, ~np.isnan(targets.T), strict=True):
        training = known & ~held
        weights = training.astype(float)
        for _ in range(3):  # reweighting, towards the least absolute error
            weighted = design.T * weights
            misses = target - design @ np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ target)
            weights = training / np.maximum(np.abs(misses), 0.01)
        tree = DecisionTreeRegressor(max_depth=8, min_samples_leaf=8, max_features=0.5, random_state=0)
        steps = target[held] - tree.fit(inputs[training], target[training]).predict(inputs[held])
        errors.append(np.where(known[held], np.minimum(np.abs([misses[held], steps]), _LIMIT), np.nan))
    return np.array(errors)


def _ratio(errors: np.ndarray, logged: np.ndarray) -> float:
    """Of the total errors on the rows that both have, by the model that favours the first most."""
    rows = ~np.isnan(errors[0])
    return float(np.min((errors[:, rows].sum(1) + 1) / (logged[:, rows].sum(1) + 1)))


def _promising(steps: LoggedSteps, readings: np.ndarray, spread: float, seed: int) -> list[int]:
    """The shifts that are worth a full fit."""
    choices = np.column_stack([realigned(readings, steps.ends, shift) for shift in SHIFTS])
    rows = np.flatnonzero(steps.complete & ~np.isnan(readings))
    rows = np.sort(stream(seed, "shift rows").permutation(rows)[:_SAMPLED_ROWS])
    usable = np.sum(~np.isnan(choices[rows]), 0) >= _FEWEST_ROWS
    targets = np.clip((choices[rows][:, usable] - np.median(readings[rows])) / spread, -5, 5)
    logged, *moved = _quick_errors(steps.features(rows), targets, seed)
    ratios = {
        shift: _ratio(errors, logged)
        for shift, errors in zip(np.array(SHIFTS)[usable][1:].tolist(), moved, strict=True)
    }
    return [shift for shift in sorted(ratios, key=ratios.__getitem__)[:_MOST_TRIED] if ratios[shift] < _PROMISING]


def _errors(readings: np.ndarray, expectation: Expectation, spread: float) -> np.ndarray:
    return np.minimum(np.abs(readings - expectation.opinion.modes) / spread, _LIMIT)


def _is_better(new: np.ndarray, old: np.ndarray) -> bool:
    """On average, which a few missed goals decide; or in the mean root, where most rows count for more than faults."""
    for power in (1, 0.5):
        gains = old**power - new**power
        significant = gains.mean() > _SIGNIFICANCE * gains.std() / np.sqrt(len(gains))
        if (
            significant
            and np.mean(old - new) > _LEAST_GAIN
            and np.mean(new**power) < _CONVINCING**power * np.mean(old**power)
        ):
            return True
    return False


def best_alignment(folds: Folds, readings: np.ndarray) -> tuple[int, np.ndarray, Expectation]:
    """The shift that the log has, with the readings put back and their modes."""
    best = 0, readings, expect(folds, readings)
    spread = best[2].spread
    for shift in _promising(folds.steps, readings, spread, folds.seed):
        moved = realigned(readings, folds.steps.ends, shift)
        rival = expect(folds, moved)
        rows = best[2].judged & rival.judged
        if folds.steps.next_observations is None:  # a last row would favour whichever needs no next observation
            rows &= ~folds.steps.ends
        if rows.sum() >= _FEWEST_ROWS and _is_better(
            _errors(moved, rival, spread)[rows], _errors(*best[1:], spread)[rows]
        ):
            best = shift, moved, rival
    return best
