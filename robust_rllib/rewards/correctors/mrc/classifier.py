"""Classifies outliers: tells a true reward that is far from f, such as a goal's bonus or a gamble's prize, from noise.

Noise strikes any transition. So the share of outliers among the most predictable transitions is the noise's rate.
An outlier that its transition makes far likelier than that is a true reward.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.stats import binom

from robust_rllib.rewards.correctors.mrc.network import BATCH_ROWS, Net, Training
from robust_rllib.rewards.correctors.mrc.residuals import Residuals, level_edges
from robust_rllib.rewards.correctors.mrc.units import UnitChange
from robust_rllib.rewards.rowwise import chosen, clip, where

# An outlier is classed by its sign, its size and whether it is on a tooth: "2 to 4 spreads too high, on no tooth".
# One more class holds the inliers.
_OCTAVES = 2.0 ** np.arange(-2, 4)
_EDGES = np.concatenate([-_OCTAVES[::-1], [0], _OCTAVES])
_INLIER = 2 * (len(_EDGES) + 1)
CLASSES = _INLIER + 1

_NET = Training(lr=5e-3, ridge=3, lasso=4, averaged_steps=30)
_LEVELS = 16
_UNSEEN_ROWS = 0.01  # what an empty class counts as, so that its logarithm is finite
_HELD_OUT = 8  # one row in this many measures the noise rate, which rows trained on would understate
_SMALLER_SHARES, _BY_CHANCE = (0.25, 0.1, 0.04), 0.001
_CLEAN_RATE, _FEWEST_OUTLIERS = 0.005, 3  # fewer are no evidence of noise
_SIGNAL_ROWS = 8000
_LIFT = 8  # an outlier is true if its transition makes its class this many times likelier than usual
_INLIER_POWER = 2.5  # or if it makes an inlier rare: where noise leaves 80% of inliers, under 0.8^2.5 = 57%
_SPIKE_SHARE, _SPIKE_LIFT = 0.02, 3


def classes_of(residuals: Residuals) -> np.ndarray:
    sizes = _EDGES.searchsorted(residuals.deviations, "right")
    return where(residuals.inlier, _INLIER, 2 * sizes + residuals.on_tooth)


def _most_reliable(rows: np.ndarray, reliability: np.ndarray, outlier: np.ndarray) -> np.ndarray:
    """The half of the rows that is likeliest to be inliers, or a smaller share if that has clearly fewer outliers."""
    ranked = rows[np.argsort(-reliability, kind="stable")]
    best = ranked[: len(ranked) // 2]
    for share in _SMALLER_SHARES:
        fewer = ranked[: int(share * len(ranked))]
        if binom.cdf(outlier[fewer].sum(), len(fewer), outlier[best].mean()) < _BY_CHANCE:
            best = fewer
    return best


class Verdicts(NamedTuple):
    #: The outliers that noise does not explain.
    is_signal: np.ndarray
    #: Those of them that belong to just such transitions, whether or not there is any noise.
    foreseen: np.ndarray
    #: The chance that such a transition's reading is an inlier.
    reliability: np.ndarray


class OutlierClassifier:
    """Predicts a reading's class: its share at that level of f, times a lift learnt from the transition."""

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        # Only outliers have a lift. The chances sum to 1, so one for inliers would add nothing.
        self._net = Net((width, 32, _INLIER), _NET, rng)
        self._level_edges = np.zeros(_LEVELS - 1)
        self._log_shares = np.zeros((_LEVELS, CLASSES), np.float32)
        self._thresholds = np.ones((_LEVELS, CLASSES))
        self._mean_signals = np.zeros(CLASSES)
        #: The share of rewards off the true tooth, among the transitions where f is most reliable.
        self.noise_rate = 0.0

    def _chances(self, log_lifts: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Shape (classes, rows): reductions over a short last axis are not vectorised."""
        logits = self._log_shares.T.take(levels, 1)
        logits[:_INLIER] += log_lifts.T
        logits -= np.maximum.reduce(logits)
        chances = np.exp(logits, out=logits)
        chances /= np.add.reduce(chances)
        return chances

    def _levels(self, modes: Any) -> np.ndarray:
        return self._level_edges.searchsorted(modes, "right")

    def fit(
        self,
        inputs: np.ndarray,
        residuals: Residuals,
        steps: int,
        rng: np.random.Generator,
        witnesses: np.ndarray,
        *,
        sparse: bool,
    ) -> None:
        """The noise rate is measured among `witnesses`.

        `sparse` says that f is flat, so that the outliers may be all the reward there is, as clicks are.
        """
        classes, rows = classes_of(residuals), len(inputs)
        self._level_edges = level_edges(residuals.modes, _LEVELS)
        levels = self._levels(residuals.modes)
        counts = np.bincount(levels * CLASSES + classes, minlength=_LEVELS * CLASSES).reshape(_LEVELS, -1)
        overall = (counts.sum(0) + _UNSEEN_ROWS) / rows
        shares = (counts + overall) / (counts.sum(1, keepdims=True) + 1)
        self._log_shares = np.log(shares).astype(np.float32)
        # Near a level's edge the noise may be like the next level's, so the larger share counts.
        self._thresholds = _LIFT * maximum_filter1d(shares, 3, axis=0)

        held_out = np.arange(rows) % _HELD_OUT == 0
        # Rare classes are drawn more often and weighted down to match, so that a few rows can teach one.
        drawn = ~held_out / np.sqrt(overall[classes])
        drawn /= drawn.sum()

        def cross_entropy_gradient(log_lifts: np.ndarray, batch: np.ndarray) -> np.ndarray:
            gradient = self._chances(log_lifts, levels[batch])
            gradient[classes[batch], np.arange(len(batch))] -= 1
            gradient /= (drawn[batch] * rows).astype(np.float32)
            return gradient[:_INLIER].T

        for batch in rng.choice(rows, (steps, BATCH_ROWS), p=drawn):
            self._net.step(inputs.take(batch, 0), functools.partial(cross_entropy_gradient, batch=batch), rows)

        judged = np.flatnonzero(held_out & witnesses if (held_out & witnesses).sum() > 1 else held_out)
        reliability = self._chances(self._net.predict(inputs[judged]), levels[judged])[_INLIER]
        reliable = _most_reliable(judged, reliability, ~residuals.inlier)
        nothing_would_remain = sparse and reliability.min() > np.median(reliability) / 2
        fewest = max(_FEWEST_OUTLIERS, _CLEAN_RATE * len(reliable))
        is_clean = nothing_would_remain or residuals.clear_outlier[reliable].sum() < fewest
        self.noise_rate = 0.0 if is_clean else float(np.mean(~residuals.inlier[reliable]))

        some = slice(0, rows, 1 + rows // _SIGNAL_ROWS)
        sample = residuals.take(some)
        kept = np.bincount(classes[some], sample.deviations * self.judge(inputs[some], sample).is_signal, CLASSES)
        self._mean_signals = kept / np.maximum(np.bincount(classes[some], minlength=CLASSES), 1)

    def expected_signal(self, inputs: np.ndarray, modes: np.ndarray) -> np.ndarray:
        """The mean deviation that would be kept as a true reward, such as a click's chance."""
        return self._mean_signals @ self._chances(self._net.predict(inputs), self._levels(modes))

    def _is_common_spike(self, residuals: Residuals, classes: np.ndarray) -> np.ndarray:
        """Far beyond every level of f, in a class that is common at the mean reward's level."""
        targets = residuals.modes + residuals.deviations
        is_wild = abs(targets - clip(targets, self._level_edges[0], self._level_edges[-1])) > _OCTAVES[-1]
        return is_wild & (np.exp(self._log_shares[self._levels(0.0), classes]) > _SPIKE_SHARE)

    def judge(self, inputs: np.ndarray, residuals: Residuals, nearby_outliers: np.ndarray | float = 0) -> Verdicts:
        """`nearby_outliers` is a second opinion on the share of outliers among such transitions."""
        classes, levels = classes_of(residuals), self._levels(residuals.modes)
        chances = self._chances(self._net.predict(inputs), levels)
        own, thresholds, reliability = chosen(chances, classes), self._thresholds[levels, classes], chances[_INLIER]
        is_usual, is_likely = own < _SPIKE_LIFT * thresholds / _LIFT, own > thresholds

        def inliers_are_under(chance: float, spikes: np.ndarray) -> np.ndarray:
            """Where f is unreliable its outliers are kept, but that is no reason to keep these."""
            return (~(spikes & is_usual) & (reliability < chance)) | (1 - nearby_outliers < np.float64(chance))

        usual_chance, outlier = 1 - self.noise_rate, ~residuals.inlier
        few_inliers = inliers_are_under(usual_chance**_INLIER_POWER, self._is_common_spike(residuals, classes))
        is_signal = outlier & (is_likely | few_inliers) if self.noise_rate else outlier
        # A reading that is nearer than its mode to the mean reward is no spike. The mode is then the wild one.
        may_be_spike = abs(residuals.modes + residuals.deviations) > abs(residuals.modes)
        foreseen = is_likely | inliers_are_under(usual_chance / 2, may_be_spike)
        return Verdicts(is_signal, outlier & foreseen, reliability)

    def absorb(self, change: UnitChange) -> None:
        self._net.absorb_input_change(change)

    def get_state(self) -> dict[str, Any]:
        tables = [table.copy() for table in (self._level_edges, self._log_shares, self._thresholds)]
        return {
            "net": self._net.get_state(),
            "tables": tables,
            "noise_rate": self.noise_rate,
            "mean_signals": self._mean_signals.copy(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._net.set_state(state["net"])
        self._level_edges, self._log_shares, self._thresholds = (table.copy() for table in state["tables"])
        self.noise_rate, self._mean_signals = state["noise_rate"], state.get("mean_signals", np.zeros(CLASSES)).copy()
