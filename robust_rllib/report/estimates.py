"""Estimates with intervals, and the comparisons that need only each cell's values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from robust_rllib.report.text import number, with_interval

LEVEL = 0.95
UPPER_TAIL = (1 + LEVEL) / 2
TIE_MARGIN = 0.05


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
