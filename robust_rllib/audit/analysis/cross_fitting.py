"""What each reading should have been, by a model that did not train on its row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.logs.features import LoggedSteps
from robust_rllib.errors import InputError
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.faults.readings import Opinion, Readings
from robust_rllib.rewards.faults.sensor_faults import markers_among
from robust_rllib.rewards.transitions import Rows
from robust_rllib.spec.seeding import draw_seed, stream

MAX_TRAINING_ROWS = 32_000
_FEW_ROWS, _FEWEST_TRAINING_ROWS = 8000, 20
_BLOCKS, _MAX_BLOCK_ROWS = 48, 500
_MAX_FEATURES = 24_000_000  # in one training set

Predict = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
#: Takes some rows, their features and a seed. What it returns is given other rows and their features.
Fit = Callable[[np.ndarray, np.ndarray, int], Predict]
_MOST_MEMORISED = 1.25  # the ratio of unseen rows' scatter to that of the rows trained on
_PEAK = 2  # a peak holds so many times the readings that lie between one and two radii from their modes
_WIDE_RADIUS = 6  # median misses, which is four standard deviations of normal errors


class Folds:
    """Of whole blocks of rows. A row's neighbours share its faults, and would give them away."""

    def __init__(self, steps: LoggedSteps, seed: int) -> None:
        self.steps, self.seed = steps, seed
        self.count = 4 if len(steps) < _FEW_ROWS else 2
        self._blocks = np.arange(len(steps)) // min(max(len(steps) // _BLOCKS, 1), _MAX_BLOCK_ROWS)
        rng = stream(seed, "folds")
        # Each stretch of the log has a block in every fold, in an order that no daily cycle can match.
        rounds = np.tile(np.arange(self.count), (self._blocks[-1] // self.count + 1, 1))
        self._fold = rng.permuted(rounds, axis=1).ravel()[self._blocks]
        self._priority = rng.permutation(rounds.size)[self._blocks]

    def sample(self, usable: np.ndarray, limit: int) -> np.ndarray:
        """At most `limit` of the `usable` rows, in whole blocks and in order."""
        rows = np.flatnonzero(usable)
        kept = np.argsort(self._priority[rows], kind="stable")[: min(limit, _MAX_FEATURES // self.steps.width)]
        return rows[np.sort(kept)]

    def predict(self, fit: Fit, usable: np.ndarray) -> list[np.ndarray]:
        """Columns with a value for every row, from fits to some of the `usable` ones."""
        columns: list[np.ndarray] = []
        rng = stream(self.seed, "fits")
        for fold in range(self.count):
            training = self.sample((self._fold != fold) & usable, MAX_TRAINING_ROWS)
            if len(training) < _FEWEST_TRAINING_ROWS:
                raise InputError(
                    "the rows that have a reward and every input lie in a short stretch of the log. Audit that alone."
                )
            predict = fit(training, self.steps.features(training), draw_seed(rng))
            for rows, features in self.steps.pieces(np.flatnonzero(self._fold == fold)):
                predicted = predict(rows, features)
                columns = columns or [np.zeros(len(self.steps), each.dtype) for each in predicted]
                for column, values in zip(columns, predicted, strict=True):
                    column[rows] = values
        return columns


@dataclass(frozen=True)
class Expectation:
    """Each row's reading beside the opinion of an MRC that did not train on it."""

    steps: LoggedSteps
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


def _are_too_narrow(radii: np.ndarray, misses: np.ndarray) -> bool:
    """Whether some folds' radii are small beside the usual miss, though their readings form no peak within them."""
    narrow = (radii > 0) & (radii < _WIDE_RADIUS / 2 * np.median(misses))
    distances = misses[narrow] / radii[narrow]
    return bool(np.sum(distances < 1) < _PEAK * np.sum((distances >= 1) & (distances < 2)))


def _widened(opinion: Opinion, readings: np.ndarray, radius: float) -> Opinion:
    """Takes every reading within `radius` of its mode for an inlier."""
    near = ~opinion.missing & (np.abs(readings - opinion.modes) < radius)
    return opinion._replace(
        corrected=np.where(near, readings, opinion.corrected),
        is_signal=opinion.is_signal & ~near,
        inlier=opinion.inlier | near,
        foreseen=opinion.foreseen & ~near,
        tooth=np.where(near, 0, opinion.tooth),
        radius=np.maximum(opinion.radius, radius),
    )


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
    # A network can pass right through many of a few rows. If the rows that it has not seen form no such sharp peak,
    # its own errors on them would be taken for spikes.
    if len(steps) < _FEW_ROWS and _are_too_narrow(opinion.radius[usable], misses):
        opinion = _widened(opinion, readings, _WIDE_RADIUS * float(np.median(misses)))
    return Expectation(steps, readings, opinion, float(np.mean(spreads)) if spreads else 1.0)
