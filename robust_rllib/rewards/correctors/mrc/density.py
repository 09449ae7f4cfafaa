"""The learned density of the residuals: a comb, a spike over a floor, a bell, or whatever the noise makes it."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

#: Residuals -> how hard each pulls the prediction towards its reward: the derivative of its loss.
Score = Callable[[np.ndarray], np.ndarray]

MIN_BANDWIDTH, MAX_BANDWIDTH = 0.01, 0.2  # in reward spreads
_CELLS = 4096
_CELLS_PER_BANDWIDTH = 3
_FLOOR = 0.02  # of the peak's height: sparse stretches of the histogram are too noisy to follow
_HALF_HEIGHT = np.sqrt(2 * np.log(2))  # where a normal density halves, in standard deviations
_TOOTH_SIGNIFICANCE = 3  # standard errors of the smoothed count
_MEDIAN_PULL = 5  # against the prior on the weights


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
