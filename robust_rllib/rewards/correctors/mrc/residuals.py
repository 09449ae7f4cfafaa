"""The distribution of the residuals, which are the readings less f.

`ResidualDensity` is learnt from them, and is the likelihood that f maximises. `Comb` holds its sharp peaks, or teeth:
which of them is the truth, and how to move a reading from another back to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from robust_rllib.rewards.rowwise import for_each, where

#: Residuals -> how hard each pulls the prediction towards its reward: the derivative of its loss.
Score = Callable[[np.ndarray], np.ndarray]

MIN_BANDWIDTH, MAX_BANDWIDTH = 0.01, 0.2  # in reward spreads
_CELLS = 4096
_CELLS_PER_BANDWIDTH = 3
_FLOOR = 0.02  # of the peak's height: sparse stretches of the histogram are too noisy to follow
_HALF_HEIGHT = np.sqrt(2 * np.log(2))  # where a normal density halves, in standard deviations
_TOOTH_SIGNIFICANCE = 3  # standard errors of the smoothed count
_MEDIAN_PULL = 5  # against the prior on the weights

_RADIUS = 4  # peak widths
_TOOTH_LEVELS = 8
_DOUBT = 3  # standard errors
# The peak's width, as a share of f's spread, up to which it is put down to f's own error. That error is
# long-tailed, so a normal peak gets far less benefit of the doubt.
_OWN_ERROR, _OWN_ERROR_IF_NORMAL = 0.15, 0.05
_NORMAL_TAIL = 2.6  # 90th over 50th percentile of the size: 2.44 if normal, 3.32 if Laplace
_STAIR_SHARE, _FEWEST_STAIRS = 0.01, 3
FAR = 3  # radii: beyond the tail of f's own error


class ResidualDensity:
    """A histogram of residuals, smoothed by a normal kernel."""

    def __init__(self, residuals: np.ndarray, bandwidth: float) -> None:
        self.bandwidth, self._rows = bandwidth, len(residuals)
        self._step = bandwidth / _CELLS_PER_BANDWIDTH
        middle = np.partition(residuals, len(residuals) // 2)[len(residuals) // 2]
        self._start = float(middle) - _CELLS // 2 * self._step
        counts = np.bincount(self._cell(residuals), minlength=_CELLS).astype(float)
        counts[[0, -1]] = 0  # everything off the grid landed here
        self._counts = gaussian_filter1d(counts, _CELLS_PER_BANDWIDTH, mode="constant")
        self._peak = int(self._counts.argmax())

    @classmethod
    def annealed(cls, residuals: np.ndarray) -> "ResidualDensity":
        """With the bandwidth that a network's training would have come to."""
        density = cls(residuals, MAX_BANDWIDTH)
        while density.next_bandwidth < 0.95 * density.bandwidth:
            density = cls(residuals, density.next_bandwidth)
        return density

    def _cell(self, residuals: np.ndarray) -> np.ndarray:
        return np.clip((residuals - self._start) / self._step + 0.5, 0, _CELLS - 1).astype(np.intp)

    def _half_width(self, peak: int) -> int:
        """Cells from a peak to half its height, on the steeper side: the other may run into a neighbour."""
        lower = np.append(self._counts < self._counts[peak] / 2, True)
        return int(np.abs(np.flatnonzero(lower) - peak).min())

    @property
    def width(self) -> float:
        """The main peak's standard deviation, without the kernel's."""
        smoothed = self._half_width(self._peak) * self._step / _HALF_HEIGHT
        return float(np.sqrt(max(smoothed**2 - self.bandwidth**2, 0)))

    @property
    def next_bandwidth(self) -> float:
        """Narrows as the fit sharpens the peak, which anneals the loss."""
        return float(np.clip(max(self.width / 3, 0.8 * self.bandwidth), MIN_BANDWIDTH, MAX_BANDWIDTH))

    def score(self) -> Score:
        table = -np.gradient(np.log(self._counts + _FLOOR * self._counts[self._peak]), self._step)
        return lambda residuals: table[self._cell(residuals)]

    def losses(self, residuals: np.ndarray) -> np.ndarray:
        """Negative log-likelihoods. No residual counts as rarer than one row in the whole grid."""
        return -np.log((self._counts[self._cell(residuals)] + 1 / _CELLS) / (self._rows * self._step))

    def teeth(self) -> np.ndarray:
        """Where the main peak is, then every other peak that stands clear of its surroundings."""
        standard_error = np.sqrt(self._counts / (2 * np.sqrt(np.pi) * _CELLS_PER_BANDWIDTH))
        prominence = self._counts / 4 + _TOOTH_SIGNIFICANCE * standard_error
        peaks, _ = find_peaks(self._counts, prominence=prominence)
        others = peaks[peaks != self._peak]
        return self._start + self._step * np.array([self._peak, *others])


def kernel_score(width: float) -> Score:
    """The score of a fixed bell over a floor. A wide one fits the mean, and a narrow one the nearest mode."""

    def score(residuals: np.ndarray) -> np.ndarray:
        bell = np.exp(-0.5 * np.minimum(np.abs(residuals) / width, 10) ** 2)
        return residuals / width**2 * bell / (bell + 0.1)

    return score


def median_score(residuals: np.ndarray) -> np.ndarray:
    """The score of a sharp Laplace density. It pulls from any distance, and fits the median."""
    return _MEDIAN_PULL * np.clip(residuals / MIN_BANDWIDTH, -1, 1)


def level_edges(predictions: np.ndarray, count: int) -> np.ndarray:
    """The inner edges of `count` levels of f. They are of equal width, so that rare rewards have their own."""
    low, high = np.percentile(predictions, [0.1, 99.9])
    high = max(high, low + 1)  # a flat f varies only where it has fitted the noise
    return np.linspace(low, high, count + 1)[1:-1]


def _settle(residuals: np.ndarray, centre: float, width: float) -> float:
    """Mean shift: a peak's centre, more exactly than a histogram gives it."""
    near = residuals[np.abs(residuals - centre) < 2 * _RADIUS * width]
    for _ in range(8):
        centre = float(np.average(near, weights=np.exp(-0.5 * ((near - centre) / (2 * width)) ** 2)))
    return centre


def _distinct(teeth: list[float], gap: float) -> np.ndarray:
    """Drops a tooth within `gap` of an earlier one: a shoulder settles on the peak that it belongs to."""
    kept: list[float] = []
    for tooth in teeth:
        if all(abs(tooth - other) > gap for other in kept):
            kept.append(tooth)
    return np.array(kept)


def _true_tooth(on_teeth: np.ndarray, predictions: np.ndarray) -> int:
    """The tooth whose share is highest where it is lowest, over the levels of reward and over all rows.

    A wrong tooth can be the tallest at the usual level, but seldom at every one. `on_teeth` has shape
    (teeth, rows).
    """
    levels = np.digitize(predictions, level_edges(predictions, _TOOTH_LEVELS))
    counts = np.array([[*np.bincount(levels[rows], minlength=_TOOTH_LEVELS), rows.sum()] for rows in on_teeth])
    totals = counts.sum(0) + 1
    errors = 0.5 / np.sqrt(totals)  # the largest standard error that a share can have
    # Where f has strayed, as on states that are new to it, few rows lie on the tall teeth. Such a level has no say.
    is_tall = counts[:, -1] > counts[:, -1].max() / 3
    on_tall = counts[is_tall].sum(0) / np.append(np.bincount(levels, minlength=_TOOTH_LEVELS), len(levels)).clip(1)
    lowest = (counts / totals + _DOUBT * errors)[:, on_tall >= on_tall[-1] / 2].min(1)
    return int(np.where(is_tall, lowest, 0).argmax())


def _is_own_error(deviations: np.ndarray, width: float, reach: float, spread: float) -> bool:
    """Whether the peak of these deviations, in the order they arrived, is f's error rather than noise."""
    inside = np.abs(deviations) < reach
    pairs = inside[:-1] & inside[1:]
    earlier, later = deviations[:-1][pairs], deviations[1:][pairs]
    if earlier @ later > 0.5 * (earlier @ earlier):  # most of it lasts from step to step, as white noise does not
        return True
    median, high = np.percentile(np.abs(deviations[inside]), [50, 90])
    allowed = _OWN_ERROR_IF_NORMAL if high < _NORMAL_TAIL * median else _OWN_ERROR
    return width <= max(allowed * spread, MIN_BANDWIDTH)


def grain_of(targets: np.ndarray, modes: np.ndarray) -> float:
    """One step and a half, if the reward is a staircase such as a score. No smooth f finds the edges of its steps."""
    values, counts = np.unique(targets, return_counts=True)
    common = counts > _STAIR_SHARE * len(targets)
    stairs = values[common]
    if len(stairs) < _FEWEST_STAIRS or counts[common].sum() < len(targets) / 2:
        return 0
    occupied = np.bincount(np.abs(modes - stairs[:, None]).argmin(0)) > _STAIR_SHARE * len(targets)
    return 1.5 * float(np.median(np.diff(stairs))) if occupied.sum() >= _FEWEST_STAIRS else 0


class Residuals(NamedTuple):
    """Where some rewards lie on the comb, one entry per row, in reward spreads."""

    modes: np.ndarray
    deviations: np.ndarray  # observed reward - mode
    on_tooth: np.ndarray
    inlier: np.ndarray  # on the true tooth
    clear_outlier: np.ndarray  # on another tooth, or far from the true one
    tooth: np.ndarray  # the offset of the nearest

    def take(self, rows: np.ndarray | slice) -> "Residuals":
        return Residuals(*(column[rows] for column in self))


@dataclass(frozen=True)
class Comb:
    """In reward spreads. `teeth` are offsets from `centre`, the residual of a true reward; the first is 0."""

    centre: float
    teeth: np.ndarray
    width: float
    radius: float
    #: Whether the peak's width is f's error, so that an observed reward is better than f, or is noise.
    sharp: bool
    #: How far from f a reward is still an inlier, if it is counted in steps. See `grain_of`.
    grain: float = 0

    @classmethod
    def of(cls, density: ResidualDensity, predictions: np.ndarray, residuals: np.ndarray) -> "Comb":
        width = max(density.width, MIN_BANDWIDTH)
        blurred = max(width, density.bandwidth)
        teeth = _distinct([_settle(residuals, tooth, blurred) for tooth in density.teeth()], 3 * blurred)
        radius = float(min(_RADIUS * width, np.diff(np.sort(teeth)).min(initial=np.inf) / 2))
        on_teeth = np.array([np.abs(residuals - tooth) < radius for tooth in teeth])
        true = _true_tooth(on_teeth, predictions)
        centre = float(teeth[true])
        sharp = _is_own_error(residuals - centre, width, _RADIUS * blurred, float(predictions.std()))
        return cls(centre, np.roll(teeth, -true) - centre, width, radius, sharp)

    def locate(self, predictions: np.ndarray, targets: np.ndarray) -> Residuals:
        deviations = targets - predictions - self.centre
        if len(self.teeth) == 1:
            nearest = for_each(deviations, self.teeth[0])
        else:
            nearest = self.teeth[np.abs(np.subtract.outer(self.teeth, deviations)).argmin(0)]
        near = abs(deviations) < self.grain
        on_tooth, nearest = near | (abs(deviations - nearest) < self.radius), where(near, 0, nearest)
        inlier = on_tooth & (nearest == 0)
        clear_outlier = ~inlier & (on_tooth | (abs(deviations) > FAR * self.radius))
        return Residuals(predictions + self.centre, deviations, on_tooth, inlier, clear_outlier, nearest)
