"""Reads the residuals' peaks: which one is the truth, and how to move a reward from another back to it."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.correctors.mrc.density import MIN_BANDWIDTH, ResidualDensity

_RADIUS = 4  # peak widths
LEVELS = 8
_DOUBT = 3  # standard errors
# The peak's width, as a share of f's spread, up to which it is put down to f's own error. That error is
# long-tailed, so a normal peak gets far less benefit of the doubt.
_OWN_ERROR, _OWN_ERROR_IF_NORMAL = 0.15, 0.05
_NORMAL_TAIL = 2.6  # 90th over 50th percentile of the size: 2.44 if normal, 3.32 if Laplace
_STAIR_SHARE, _FEWEST_STAIRS = 0.01, 3
FAR = 3  # radii: beyond the tail of f's own error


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
    levels = np.digitize(predictions, level_edges(predictions, LEVELS))
    counts = np.array([[*np.bincount(levels[rows], minlength=LEVELS), rows.sum()] for rows in on_teeth])
    totals = counts.sum(0) + 1
    errors = 0.5 / np.sqrt(totals)  # the largest standard error that a share can have
    # Where f has strayed, as on states that are new to it, few rows lie on the tall teeth. Such a level has no say.
    is_tall = counts[:, -1] > counts[:, -1].max() / 3
    on_tall = counts[is_tall].sum(0) / np.append(np.bincount(levels, minlength=LEVELS), len(levels)).clip(1)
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


@dataclass(frozen=True)
class Reading:
    """Where some rewards lie on the comb, one entry per row, in reward spreads."""

    modes: np.ndarray
    deviations: np.ndarray  # observed reward - mode
    on_tooth: np.ndarray
    hit: np.ndarray  # on the true tooth
    clear_miss: np.ndarray  # on another tooth, or far from the true one
    tooth: np.ndarray  # the offset of the nearest


@dataclass(frozen=True)
class Comb:
    """In reward spreads. `teeth` are offsets from `centre`, the residual of a true reward; the first is 0."""

    centre: float
    teeth: np.ndarray
    width: float
    radius: float
    #: Whether the peak's width is f's error, so that an observed reward is better than f, or is noise.
    sharp: bool
    #: How far from f a reward is still a hit, if it is counted in steps. See `grain_of`.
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

    def read(self, predictions: np.ndarray, targets: np.ndarray) -> Reading:
        deviations = targets - predictions - self.centre
        nearest = self.teeth[np.abs(deviations - self.teeth[:, None]).argmin(0)]
        near = np.abs(deviations) < self.grain
        on_tooth, nearest = near | (np.abs(deviations - nearest) < self.radius), np.where(near, 0, nearest)
        hit = on_tooth & (nearest == 0)
        clear_miss = ~hit & (on_tooth | (np.abs(deviations) > FAR * self.radius))
        return Reading(predictions + self.centre, deviations, on_tooth, hit, clear_miss, nearest)
