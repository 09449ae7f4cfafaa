"""What the checked rows show by themselves, whatever the detectors found."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, kstest

from robust_rllib.rewards.checks.sample import FEWEST_ROWS
from robust_rllib.rewards.checks.true_return import LEVEL, Interval

FEWEST_MEASURED = 20
_ROUNDING = 0.01  # spreads: people type a reward with few digits
_IMPLAUSIBLE = 1e-6


@dataclass(frozen=True)
class Checks:
    """A reading is wrong if it is missing, or further than `tolerance` from its true reward."""

    tolerance: float
    random_rows: int
    random_wrong: int
    #: Chosen as suspect, or in a way that is not known.
    other_rows: int
    other_wrong: int
    #: Of the whole log's readings. None without enough random rows.
    wrong_share: Interval | None

    @classmethod
    def of(cls, readings: np.ndarray, trusted: np.ndarray, drawn: np.ndarray, spread: float) -> "Checks":
        """`drawn` are the rows that were drawn at random, among which a few may not have been checked."""
        tolerance, checked = _ROUNDING * spread, ~np.isnan(trusted)
        wrong = checked & ~(np.abs(readings - trusted) <= tolerance)
        rows, found, share = int(checked[drawn].sum()), int(wrong[drawn].sum()), None
        if rows >= FEWEST_MEASURED:
            # Clopper and Pearson's interval. A row may be skipped for a reason, so each end assumes the worst of it.
            low = binomtest(found, len(drawn)).proportion_ci(LEVEL).low
            high = binomtest(found + len(drawn) - rows, len(drawn)).proportion_ci(LEVEL).high
            share = Interval(found / rows, float(low), float(high))
        return cls(tolerance, rows, found, int(checked.sum()) - rows, int(wrong.sum()) - found, share)


def are_on_last_rows(trusted: np.ndarray, ends: np.ndarray) -> bool:
    """Whether too few trusted rewards are on other rows to learn of those. A last reward is often unlike the rest."""
    last = ends[~np.isnan(trusted)]
    return bool(np.sum(~last) < min(FEWEST_ROWS, last.sum()) and not ends.all())


def why_not_random(sample: np.ndarray, ends: np.ndarray) -> str | None:
    """How these rows differ from any that chance would draw."""
    for place, marked in ("last", ends), ("first", np.roll(ends, 1)):
        if binomtest(count := int(marked[sample].sum()), len(sample), marked.mean()).pvalue < _IMPLAUSIBLE:
            return f"{count:,} of the {len(sample):,} fall on an episode's {place} row"
    if kstest((sample + 0.5) / len(ends), "uniform").pvalue < _IMPLAUSIBLE:
        return "they crowd into a part of the log"
    return None
