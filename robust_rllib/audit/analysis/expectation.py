"""What each reading should have been, by MRC."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.analysis.folds import Folds, Predict
from robust_rllib.rewards.auto.evidence import objection
from robust_rllib.rewards.mrc import MRC

_MOST_MEMORISED = 1.25  # the ratio of unseen rows' scatter to that of the rows trained on


@dataclass(frozen=True)
class Expectation:
    modes: np.ndarray
    #: The rows that have a reading and all their inputs.
    judged: np.ndarray
    #: The rewards' standard deviation, but for wild ones. It is never 0.
    spread: float
    #: How far off a mode may be, if the reward is counted in steps. Otherwise 0.
    grain: float
    #: Whether `auto` would take the scatter around the modes for noise on every reading.
    scatter_is_noise: bool


def expect(folds: Folds, readings: np.ndarray) -> Expectation:
    judged = folds.steps.complete & ~np.isnan(readings)
    spreads, grains, noisy, fitted_misses = [], [0.0], [], []

    def fit(rows: np.ndarray, features: np.ndarray, seed: int) -> Predict:
        model = MRC(seed=seed).fit_once(features, readings[rows])
        noisy.append(model is not None and not model.comb.sharp and not objection(model))
        if model is None:
            return lambda others, _: np.full(len(others), readings[rows[0]])
        spreads.append(model.units.reward_scale)
        grains.append(model.comb.grain * model.units.reward_scale)
        fitted_misses.append(np.median(np.abs(readings[rows] - model.modes(features))))
        return lambda _, features: model.modes(features)

    modes = np.clip(folds.predict(fit, judged), np.nanmin(readings), np.nanmax(readings))
    # On too few rows, a network's own error looks like noise. But noise is as large on the rows that it trained on.
    is_noise = all(noisy) and np.median(np.abs(readings - modes)[judged]) < _MOST_MEMORISED * np.mean(fitted_misses)
    return Expectation(modes, judged, float(np.mean(spreads)) if spreads else 1.0, max(grains), bool(is_noise))
