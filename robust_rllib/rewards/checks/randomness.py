"""Whether trusted rewards fall on the steps as those of a random sample would."""

import numpy as np
from scipy.special import bdtr, bdtrc
from scipy.stats import kstest

_BY_CHANCE = 1e-6  # the odds, for each kind of step, that a random sample is taken for an uneven one
_DOUBLINGS = 16  # of a step's number in its episode
#: The kinds of step on which a random sample has its share.
KINDS = (
    "episodes' last steps",
    "episodes' first steps",
    *(f"steps {2**power + 1:,} to {2 ** (power + 1):,} of an episode" for power in range(1, _DOUBLINGS)),
    "steps with a high reading",
    "steps with an unusual or missing reading",
    "steps that follow a trusted one",
)


def is_too_many(hits: float, count: float, share: float) -> bool:
    """For a random sample of `count` steps, where `share` of all steps are hits."""
    return bool(bdtrc(int(hits) - 1, int(count), min(share, 1)) < _BY_CHANCE)


def placing(trusted: np.ndarray, readings: np.ndarray, steps: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each of `KINDS`, how many trusted rewards fell there, and how many would be expected to. Placings add.

    The rows are consecutive steps, and `steps` numbers them within their episodes, from 0.
    """
    known, read = ~np.isnan(trusted), readings[~np.isnan(readings)]
    centre, spread = (read.mean(), read.std()) if len(read) else (0, 0)
    doubling = np.frexp(steps)[1] - 1
    kinds = np.array(
        [
            ends,
            steps == 0,
            *(doubling == power for power in range(1, _DOUBLINGS)),
            readings > centre,
            ~(np.abs(readings - centre) <= 2 * spread),
            np.append(False, known[:-1]),
        ]
    )
    return np.array([kinds[:, known].sum(1), kinds.mean(1) * known.sum()])


def unevenness(kind: str, hits: float, expected: float, count: float) -> str:
    """Empty if a random sample could well have that many of its `count` trusted rewards there."""
    if not count:
        return ""
    share = min(expected / count, 1)
    # Checking every so many steps gives too few in a row, which does an estimate no harm.
    too_few = kind != KINDS[-1] and bdtr(int(hits), int(count), share) < _BY_CHANCE
    if too_few or is_too_many(hits, count, share):
        return f"{hits / count:.0%} of them fell on {kind}, where {share:.0%} would by chance"
    return ""


def first_unevenness(counts: np.ndarray, total: float) -> str:
    """Of the first of `KINDS` that has any. `counts` is the `placing` of `total` trusted rewards."""
    found = (unevenness(kind, hits, expected, total) for kind, hits, expected in zip(KINDS, *counts, strict=True))
    return next(filter(None, found), "")


def why_not_random(trusted: np.ndarray, readings: np.ndarray, ends: np.ndarray) -> str:
    """How the trusted rewards of a whole log differ from any that chance would draw. Empty if they do not."""
    rows, known = np.arange(len(ends)), np.flatnonzero(~np.isnan(trusted))
    steps = rows - np.maximum.accumulate(np.where(np.roll(ends, 1), rows, 0))
    if found := first_unevenness(placing(trusted, readings, steps, ends), len(known)):
        return found
    crowded = len(known) and kstest((known + 0.5) / len(rows), "uniform").pvalue < _BY_CHANCE
    return "they crowd into a part of the log" if crowded else ""
