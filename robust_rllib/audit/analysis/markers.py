"""Numbers that loggers write in place of a missing reading."""

from collections.abc import Sequence

import numpy as np

_NINES = [9999, 99999, 999999, 9999999, 999.9, 999.99, 9999.9, 9999.99, 6999, 7999]
_LIMITS = [2**bits + step for bits in (15, 16, 31, 32, 63, 64) for step in (-1, 0)]
#: 99 and 999 are left out, being a round bonus less a step's cost.
USUAL_MARKERS = np.array([-999, *(sign * value for value in (*_NINES, *_LIMITS) for sign in (1, -1))], float)
_OVERFLOW = 1e30
_APART = 3  # widths of the other values' bulk
_AT_THE_END = 0.9


def markers_among(values: np.ndarray, candidates: Sequence[float] | np.ndarray, ends: np.ndarray | None) -> np.ndarray:
    """Marks overflows, and each candidate that stands apart from the other values.

    With `ends`, one that nearly always comes with an episode's end is taken for a real penalty.
    """
    marked = np.abs(values) >= _OVERFLOW
    with np.errstate(over="ignore"):
        rounded, candidates = values.astype(np.float32), np.asarray(candidates, np.float32)  # as a logger may have
    suspected = np.isin(rounded, candidates)
    others = values[~(suspected | marked | np.isnan(values))]
    if not (suspected.any() and len(others)):
        return marked
    low, high = np.quantile(others, [0.05, 0.95])
    for value in np.unique(rounded[suspected]).tolist():
        rows = rounded == value
        apart = max(low - value, value - high) > _APART * (high - low)
        alone = np.sum(np.abs(others - value) < 0.01 * abs(value)) < rows.sum() / 3
        is_penalty = ends is not None and ends[rows].mean() >= _AT_THE_END and ends.mean() < 0.5
        if apart and alone and not is_penalty:
            marked |= rows
    return marked
