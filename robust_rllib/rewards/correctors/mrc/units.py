"""Centres and scales that make MRC indifferent to a task's own."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.rowwise import clip

INPUT_LIMIT = 8  # standard deviations
_LOWEST_INPUT, _HIGHEST_INPUT = (np.array(each, np.float32) for each in (-INPUT_LIMIT, INPUT_LIMIT))
_MAX_STRETCH = 4
_SAMPLED_ROWS = 1000
_WILD_DISTANCE = 10  # times the width of the bulk
_TARGET_LIMIT = 1e6  # keeps the arithmetic finite
_LEAST_SCALE, _MAX_REWARD_CHANGE = 1e-150, 1e9  # beyond these a square underflows, and float32 may overflow


def _tame_range(values: np.ndarray, outer: float) -> tuple[np.ndarray, np.ndarray]:
    """How far each column may go beyond its bulk, which leaves out the `outer` share at either end."""
    low, high = np.quantile(values[:: max(1, len(values) // _SAMPLED_ROWS)], [outer, 1 - outer], 0)
    reach = np.where(high > low, _WILD_DISTANCE * (high - low), np.inf)
    return low - reach, high + reach


@dataclass(frozen=True)
class Units:
    feature_mean: np.ndarray
    feature_scale: np.ndarray
    reward_mean: float
    reward_scale: float

    @classmethod
    def of(cls, features: np.ndarray, rewards: np.ndarray, modes: np.ndarray | None = None) -> "Units":
        """The rewards must not all be equal. Those far beyond both their bulk and f's `modes` count as spikes."""
        low, high = (bound.astype(np.float32) for bound in _tame_range(features, 0.05))
        centred = np.clip(features, low, high)
        mean = centred.mean(0, np.float64).astype(np.float32)
        centred -= mean
        scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(features))
        # A few wild readings must not set the scale, unless they are all that varies.
        tamed = np.clip(rewards, *np.percentile(rewards, [1, 99]))
        if modes is not None:
            low, high = _tame_range(rewards, 0.25)
            lowest, highest = np.percentile(modes, [1, 99])
            tamed = np.clip(tamed, min(low, lowest), max(high, highest))
        return cls(
            mean,
            np.where(scale > 0, scale, 1),
            float(tamed.mean()),
            max(float((tamed if np.ptp(tamed) else rewards).std()), _LEAST_SCALE),
        )

    def inputs(self, features: np.ndarray) -> np.ndarray:
        standard = features - self.feature_mean
        standard /= self.feature_scale
        return np.minimum(np.maximum(standard, _LOWEST_INPUT, out=standard), _HIGHEST_INPUT, out=standard)

    def targets(self, rewards: np.ndarray) -> np.ndarray:
        standard = (rewards - np.float64(self.reward_mean)) / self.reward_scale
        return clip(standard, -_TARGET_LIMIT, _TARGET_LIMIT)

    def rewards(self, targets: np.ndarray) -> np.ndarray:
        return self.reward_mean + np.float64(self.reward_scale) * targets

    def change_from(self, old: "Units") -> "UnitChange":
        # A feature that was all but constant taught the networks nothing worth magnifying.
        stretch = self.feature_scale / old.feature_scale
        shift = (self.feature_mean - old.feature_mean) / old.feature_scale
        moved = (old.reward_mean - self.reward_mean) / self.reward_scale
        return UnitChange(
            np.minimum(stretch, _MAX_STRETCH),
            np.clip(shift, -INPUT_LIMIT, INPUT_LIMIT),
            min(old.reward_scale / self.reward_scale, _MAX_REWARD_CHANGE),
            float(np.clip(moved, -_MAX_REWARD_CHANGE, _MAX_REWARD_CHANGE)),
        )


@dataclass(frozen=True)
class UnitChange:
    """old input = input_stretch x new input + input_shift; new target = target_stretch x old target + target_shift."""

    input_stretch: np.ndarray
    input_shift: np.ndarray
    target_stretch: float
    target_shift: float
