"""Errors that last."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

_WINDOW, _LEAST_WINDOW = 301, 101
_LEAST_OFFSET = 0.15  # spreads
_SIGNIFICANCE = 6  # standard errors of a running median


@dataclass(frozen=True)
class Drift:
    #: The running median of the errors. It is 0 throughout unless some of it is significant.
    offsets: np.ndarray
    #: The offset beyond which a row counts as drifted.
    limit: float

    @classmethod
    def of(cls, errors: np.ndarray, usable: np.ndarray, spread: float) -> "Drift":
        rows = np.flatnonzero(usable)
        window = min(max(len(rows) // 20 | 1, _LEAST_WINDOW), _WINDOW)
        if len(rows) < 2 * window:
            return cls(np.zeros(len(errors)), np.inf)
        running = median_filter(errors[rows], window, mode="mirror")
        scatter = 1.48 * np.median(np.abs(errors[rows] - running))
        limit = max(_LEAST_OFFSET * spread, _SIGNIFICANCE * 1.25 * scatter / np.sqrt(window))
        if np.sum(np.abs(running) > limit) < window:
            return cls(np.zeros(len(errors)), np.inf)
        return cls(np.interp(np.arange(len(errors)), rows, running), float(limit))
