"""Estimates with 95% intervals that hold for few seeds: differences of means, and aggregates across tasks.

The aggregates are those of Agarwal et al. (NeurIPS 2021). Their percentile bootstrap is too narrow, because a resample
of two seeds never strays beyond those two. So leaving out each seed in turn (the jackknife) gives each task's part of
the variance, and the interval is built from those parts. A seed goes with its trials in all of its task's settings,
because they share initial weights and random streams.

Methods and tasks are taken as independent, and intervals are not adjusted for their number. No interval can reveal a
rare failure that none of a few seeds has met.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from robust_rllib.reporting.text import number, with_interval

LEVEL = 0.95
UPPER_TAIL = (1 + LEVEL) / 2
TIE_MARGIN = 0.05
RESAMPLES = 2000
_BLOCK_VALUES = 2_000_000  # weights held at once
_ROUNDING = 1e-12

#: For each task, for each of its settings, the score of each seed.
Scores = Sequence[Sequence[Mapping[int, float]]]
#: Takes weights of shape (rows, trials), whose rows sum to 1, and gives a result for each row.
Statistic = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """There is no interval where the data cannot give one: a single seed, or seeds that all agree."""

    value: float
    low: float | None = None
    high: float | None = None

    def text(self, sign: str = "") -> str:
        if self.low is None or self.high is None:
            return f"{number(self.value, sign)} [no interval]"
        return with_interval(self.value, self.low, self.high, sign)

    def columns(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def margin_of(variances: np.ndarray, freedoms: np.ndarray) -> float:
    """Half the interval of a sum of independent estimates. For one estimate it is Student's.

    Welch's freedom, 1 / sum(share^2 / freedom), believes each estimate's share of the variance. But with few seeds the
    widest often looks narrow by luck, and then the interval is too short. So an estimate with less freedom counts for
    more, and the power is 1.5, halfway to granting the sum no more freedom than one of its parts has.
    benchmarks/intervals/report_coverage.py measures the result.
    """
    shares = variances * stdtrit(freedoms, UPPER_TAIL)
    return student_margin(variances.sum(), 1 / np.sum((shares / shares.sum()) ** 1.5 / freedoms))


def student_margin(variance: float, freedom: float) -> float:
    return float(stdtrit(freedom, UPPER_TAIL)) * math.sqrt(variance)


def mean_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The first mean less the second. The interval is Welch's where that holds its level, and wider elsewhere."""
    difference = float(np.mean(first) - np.mean(second))
    seeds = np.array([len(first), len(second)])
    if seeds.min() < 2 or not (np.ptp(first) or np.ptp(second)):
        return Estimate(difference)
    variances = np.array([np.var(first, ddof=1), np.var(second, ddof=1)]) / seeds
    if not variances.any():  # they are too small to square
        return Estimate(difference)
    if seeds.min() > 2 and seeds.max() <= 1.5 * seeds.min():
        margin = student_margin(variances.sum(), 1 / np.sum((variances / variances.sum()) ** 2 / (seeds - 1)))
    else:
        margin = margin_of(variances, seeds - 1)
    return Estimate(difference, difference - margin, difference + margin)


def wins_or_ties(means: Sequence[float]) -> list[bool]:
    """Which of one setting's means reach best - 0.05 |best| (Chen et al., arXiv 2401.05710, section 5.2)."""
    best = max(means)
    return [mean >= best - TIE_MARGIN * abs(best) for mean in means]


@dataclass(frozen=True)
class Aggregate:
    """A statistic, with each task's part of its variance. A task's freedom is 0 where a cell has one seed."""

    value: float
    variances: np.ndarray
    freedoms: np.ndarray

    def estimate(self) -> Estimate:
        if not (self.freedoms.all() and self.variances.any()):
            return Estimate(self.value)
        margin = margin_of(self.variances, self.freedoms)
        return Estimate(self.value, self.value - margin, self.value + margin)

    def __sub__(self, other: "Aggregate") -> "Aggregate":
        return Aggregate(
            self.value - other.value,
            np.append(self.variances, other.variances),
            np.append(self.freedoms, other.freedoms),
        )


@dataclass(frozen=True)
class Share:
    """A share of trials, or of pairs of them. It is bounded, so no task can hide a wide spread in it."""

    value: float
    variance: float
    seeds: int  # of all tasks together, or 0 where a cell has one seed
    bias: float = 0  # how far above `value` the truth may tend to lie, or below it if negative

    def estimate(self) -> Estimate:
        """Seeds that all agree do not make a share certain, so each end also allows for seeds unlike any seen."""
        if not self.seeds:
            return Estimate(self.value)
        unseen = 1 - (1 - LEVEL) ** (1 / self.seeds)  # the largest share that so many seeds could well have missed
        margin = math.hypot(ndtri(UPPER_TAIL) * math.sqrt(self.variance), unseen)
        low, high = self.value + min(self.bias, 0) - margin, self.value + max(self.bias, 0) + margin
        return Estimate(self.value, max(0, low), min(1, high))


class Bootstrap:
    """One method's trials. Every setting weighs the same, however many of its seeds have finished.

    `normalised` says that each task was scaled by its lowest and highest trial, which may be among these.
    """

    def __init__(
        self, scores: Scores, rng: np.random.Generator, resamples: int = RESAMPLES, *, normalised: bool = False
    ) -> None:
        columns: list[int] = []  # a column for each seed of each task
        seed_counts: list[int] = []
        for task in scores:
            seeds = {seed: index for index, seed in enumerate(sorted(set().union(*task)), sum(seed_counts))}
            columns += [seeds[seed] for cell in task for seed in cell]
            seed_counts.append(len(seeds))
        self._columns, self._seed_counts = np.array(columns), np.array(seed_counts)
        self._cells = [np.array(list(cell.values()), float) for task in scores for cell in task]
        self._sizes = np.array([len(cell) for cell in self._cells])
        self.scores = np.concatenate(self._cells)
        self._weights = np.repeat(1 / self._sizes / len(self._sizes), self._sizes)
        self._freedoms = np.array([_freedom([len(cell) for cell in task]) for task in scores])
        self._trial_counts = np.array([sum(map(len, task)) for task in scores])
        self._seeds = sum(seed_counts) if self._freedoms.all() else 0
        self._normalised = normalised
        #: How often each resample draws each seed.
        self._draws = np.hstack([_draws(count, resamples, rng) for count in seed_counts], dtype=np.int32)

    def _blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rows, 1 + len(rows) * len(self.scores) // _BLOCK_VALUES)

    def _jackknife(self, statistic: Statistic) -> np.ndarray:
        """Each task's part of the statistic's variance, along the last axis."""
        values = []
        for left_out in self._blocks(np.arange(self._seed_counts.sum())):
            kept = self._columns != left_out[:, None]
            sizes = np.add.reduceat(kept, self._sizes.cumsum() - self._sizes, axis=1).clip(1)
            values.append(statistic(kept / np.repeat(sizes * len(self._sizes), self._sizes, axis=1)))
        # Within a task, the jackknife's variance is (n - 1) / n times the sum of squared deviations.
        counts, by_seed = self._seed_counts, np.concatenate(values).T
        starts = counts.cumsum() - counts
        deviations = by_seed - np.repeat(np.add.reduceat(by_seed, starts, -1) / counts, counts, -1)
        return np.add.reduceat(deviations**2, starts, -1) * (counts - 1) / counts

    def _resampled_variance(self, statistic: Statistic) -> float:
        weights = (draws[:, self._columns] * self._weights for draws in self._blocks(self._draws))
        values = np.concatenate([statistic(each / each.sum(1, keepdims=True)) for each in weights])
        # Resampling n values understates their variance by (n - 1) / n. The task with the fewest may be the widest.
        fewest = self._seed_counts.min()
        return float(values.var() * fewest / max(1, fewest - 1))

    def _aggregate(self, value: float, variances: np.ndarray) -> Aggregate:
        is_rounding = variances <= (_ROUNDING * np.abs(self.scores).max()) ** 2
        return Aggregate(float(value), np.where(is_rounding, 0, variances), self._freedoms)

    def mean(self) -> Aggregate:
        variances = self._jackknife(lambda weights: weights @ self.scores)
        if self._normalised:
            # Seeds that agree by luck give a short range, which magnifies their error. The factor is from simulation.
            variances *= 1 + 2 / (self._trial_counts + 3)
        return self._aggregate(self._weights @ self.scores, variances)

    def interquartile_mean(self) -> Aggregate:
        """With equal seeds in every setting, this is `scipy.stats.trim_mean(scores, 0.25)`."""
        order = np.argsort(self.scores)
        cut = len(order) // 4 / len(order)

        def middle(weights: np.ndarray) -> np.ndarray:
            inside = np.diff(weights[:, order].cumsum(1).clip(cut, 1 - cut), prepend=cut)
            return inside @ self.scores[order] / (1 - 2 * cut)

        # Leaving out one seed seldom brings a trimmed score into the middle. Resamples do, so they set a floor.
        variances, floor = self._jackknife(middle), self._resampled_variance(middle)
        if floor > variances.sum():
            parts = variances if variances.any() else np.ones_like(variances)
            variances = floor * (parts / parts.sum())
        return self._aggregate(middle(self._weights[None])[0], variances)

    def profile(self, thresholds: np.ndarray) -> list[Share]:
        """The share of trials that score above each threshold."""
        above = (self.scores[:, None] > thresholds).astype(float)
        variances = self._jackknife(lambda weights: weights @ above).sum(1)
        # No trial lies beyond a range that the trials set, but one more would, at each end, once in n + 1.
        beyond = float(np.mean(1 / (self._trial_counts + 1))) if self._normalised else 0
        return [
            Share(share, variance, self._seeds, beyond * (1 - 2 * share))
            for share, variance in zip((self._weights @ above).clip(0, 1).tolist(), variances.tolist(), strict=True)
        ]

    def improvement_on(self, other: "Bootstrap") -> Share:
        """The chance that a trial of this method beats one of the other's in the same setting. A tie counts half."""
        outcomes = [
            (np.sign(ours[:, None] - theirs) + 1) / 2 for ours, theirs in zip(self._cells, other._cells, strict=True)
        ]
        wins, losses = (np.concatenate([cell.mean(axis) for cell in outcomes]) for axis in (1, 0))
        parts = self._jackknife(lambda weights: weights @ wins) + other._jackknife(lambda weights: weights @ losses)
        chance = np.mean([cell.mean() for cell in outcomes])
        return Share(float(chance), float(parts.sum()), min(self._seeds, other._seeds))


def _draws(seeds: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    drawn = rng.integers(seeds, size=(resamples, seeds)) + seeds * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)


def _freedom(sizes: list[int]) -> float:
    """A task's seeds less one. Where its cells differ in size, each counts by its part in the variance, 1 / size."""
    if min(sizes) < 2:
        return 0
    return sum(1 / size for size in sizes) / sum(1 / size / (size - 1) for size in sizes)
