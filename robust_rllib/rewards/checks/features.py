"""How steps are described, and which count as well paid, for choosing checks and for learning from them."""

from typing import NamedTuple

import numpy as np
from scipy.stats import median_abs_deviation

from robust_rllib.rewards.transitions import Transitions
from robust_rllib.rewards.trees import extra_tree

_RELEVANCE_ROWS, _RELEVANCE_TREES = 1000, 8
#: A bonus stands apart from the usual pay by so many standard deviations, or by a gap of this share of its size.
_SPREADS, _GAP = 6, 0.25
_EVEN_RELEVANCE = 0.2  # which all features share, since the truth may depend on some that a detector ignores


def features_of(batch: Transitions, rewards: np.ndarray) -> np.ndarray:
    """The reward, the action and the observation that it led to. A detector judges where a step ended."""
    columns = (rewards.clip(-1e30, 1e30), batch.actions, batch.next_observations)
    return np.concatenate([np.reshape(each, (len(batch), -1)) for each in columns], 1, dtype=np.float32)


class Pay(NamedTuple):
    """What a step is usually paid, and above what it counts as well paid. A smooth reward has no such steps."""

    usual: float
    threshold: float

    @classmethod
    def of(cls, rewards: np.ndarray, early: np.ndarray | None = None) -> "Pay":
        """`early` are readings that seldom hold a bonus. A policy may get one on most of its steps."""
        top = rewards.max()
        start = rewards[rewards < top] if early is None else early[~np.isnan(early)]
        middle = np.quantile(start, 0.5, method="lower") if len(start) else top
        if np.isin(rewards, (0, top)).all():  # a plain detector, however often it fires
            middle = min(middle, rewards.min())
        if top <= middle or not len(below := rewards[rewards <= (middle + top) / 2]):
            return cls(float(top), float(top))
        usual, spread = np.quantile(below, 0.5, method="lower"), median_abs_deviation(below, scale="normal")
        levels = np.unique(rewards[rewards >= usual])
        before_gaps = levels[:-1][np.diff(levels) >= _GAP * (top - usual)]
        return cls(float(usual), float(before_gaps.min(initial=usual + _SPREADS * spread)))

    def excess(self, rewards: np.ndarray) -> np.ndarray:
        """What each well paid step gets beyond the usual, and 0 for the others."""
        return np.where(rewards > self.threshold, rewards - self.usual, 0)


def relevance_to_pay(features: np.ndarray, pay: Pay, rng: np.random.Generator) -> np.ndarray:
    """Each feature's share in telling which steps are well paid. That needs no check, so there are many to go on."""
    high = features[:, 0] > np.float32(pay.threshold)
    rows = np.concatenate([rng.permutation(np.flatnonzero(side))[: _RELEVANCE_ROWS // 2] for side in (high, ~high)])
    trees = [extra_tree(features[rows, 1:], high[rows], rng) for _ in range(_RELEVANCE_TREES)]
    return np.append(0, np.mean([each.feature_importances_ for each in trees], 0))


def scales_of(features: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """Factors by which each feature counts in a distance as its `relevance` says, whatever its unit."""
    spreads = features.std(0, dtype=float)
    return np.sqrt(relevance + _EVEN_RELEVANCE / len(relevance)) / np.where(spreads > 0, spreads, np.inf)
