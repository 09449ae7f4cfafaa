"""What each reading should have been, by an MRC that did not train on it."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.analysis.folds import Folds, Predict
from robust_rllib.audit.analysis.steps import Steps
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.correctors.mrc.memory import Rows
from robust_rllib.rewards.correctors.mrc.model import Opinion
from robust_rllib.rewards.faults.markers import markers_among
from robust_rllib.rewards.faults.readings import Readings

_MOST_MEMORISED = 1.25  # the ratio of unseen rows' scatter to that of the rows trained on


@dataclass(frozen=True)
class Expectation:
    steps: Steps
    #: NaN where one is missing.
    readings: np.ndarray
    opinion: Opinion
    #: The rewards' standard deviation, but for wild ones. It is never 0.
    spread: float

    @property
    def judged(self) -> np.ndarray:
        """The rows that have a reading and all their inputs."""
        return self.steps.complete & ~self.opinion.missing

    def of_rows(self, rows: np.ndarray, features: np.ndarray) -> Readings:
        previous, opinion = np.where(rows > 0, self.readings[rows - 1], np.nan), self.opinion.take(rows)
        return Readings(features, self.readings[rows], previous, self.steps.ends[rows], opinion)


def expect(folds: Folds, readings: np.ndarray) -> Expectation:
    steps, spreads, fitted_misses = folds.steps, [], []
    usable = steps.complete & ~np.isnan(readings) & ~markers_among(readings)

    def remembered(rows: np.ndarray, features: np.ndarray) -> Rows:
        return Rows.bare(features, readings[rows])._replace(ends=steps.ends[rows])

    def fit(rows: np.ndarray, features: np.ndarray, seed: int) -> Predict:
        critic = MRC(seed=seed)
        if model := critic.fit_once(remembered(rows, features)):
            spreads.append(model.units.reward_scale)
            fitted_misses.append(np.median(np.abs(readings[rows] - model.modes(features))))
        return lambda others, features: critic.opinion(remembered(others, features))

    opinion = Opinion(*folds.predict(fit, usable))
    modes = np.clip(opinion.modes, readings[usable].min(), readings[usable].max())
    misses = np.abs(readings - modes)[usable]
    # On too few rows, a network's own error looks like noise. But noise is as large on the rows that it trained on.
    # And where the fit is no better than one number for all rows, the scatter is all the reward there is.
    is_noise = (
        not opinion.sharp.any()
        and np.median(misses) < _MOST_MEMORISED * np.mean(fitted_misses)
        and misses.mean() < np.abs(readings[usable] - np.median(readings[usable])).mean()
    )
    opinion = opinion._replace(modes=modes, sharp=np.full(len(steps), not is_noise))
    return Expectation(steps, readings, opinion, float(np.mean(spreads)) if spreads else 1.0)
