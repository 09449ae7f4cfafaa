"""What answers teach about the steps that were not checked. docs/checks.md gives the method.

Steps that are paid more than usual are modelled apart from the rest, since a policy seeks out their errors.
"""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sklearn
from sklearn.tree import ExtraTreeRegressor

from robust_rllib.rewards.transitions import Transitions
from robust_rllib.rewards.trees import Trees
from robust_rllib.spec.seeding import draw_seed


def K(name, default):
    return type(default)(os.environ.get("K_" + name, default))


_TREES = K("TREES", 32)
_ROWS_PER_ANSWER = 12  # of an episode's steps, that the trees are fitted to
_SHARINGS = K("SHARINGS", 3)  # how often an episode's error is shared out anew among its steps
_GAIN = 0.9  # the most that may be left of the errors of answers that the trees have not seen
_RELEVANCE_ROWS, _RELEVANCE_TREES = 1000, 8
_SPREADS = 3 * 1.48  # three standard deviations, in median absolute deviations


def features_of(batch: Transitions, rewards: np.ndarray) -> np.ndarray:
    """The reward, the action and the observation that it led to. A detector judges where a step ended."""
    columns = (rewards.clip(-1e30, 1e30), batch.actions, batch.next_observations)
    return np.concatenate([np.reshape(each, (len(batch), -1)) for each in columns], 1, dtype=np.float32)


class Pay(NamedTuple):
    """What a step is usually paid, and above what it counts as well paid."""

    usual: float
    threshold: float

    @classmethod
    def of(cls, rewards: np.ndarray) -> "Pay":
        top = rewards.max()
        below = rewards[rewards < top]  # the best pay is never the usual one, however often a policy gets it
        if not len(below):
            return cls(float(top), float(top))
        usual = np.quantile(below, 0.5, method="lower")
        spread = _SPREADS * np.median(np.abs(below - usual))
        return cls(float(usual), float(usual + min(spread, (top - usual) / 2)))


def _tree(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, rng: np.random.Generator, **keys):
    with sklearn.config_context(skip_parameter_validation=True):
        return ExtraTreeRegressor(random_state=draw_seed(rng), **keys).fit(
            features, targets, weights, check_input=False
        )


def relevance_to_pay(features: np.ndarray, pay: Pay, rng: np.random.Generator) -> np.ndarray:
    """Each feature's share in telling which steps are well paid. That needs no check, so there are many to go on."""
    high = features[:, 0] > np.float32(pay.threshold)
    rows = np.concatenate([rng.permutation(np.flatnonzero(side))[: _RELEVANCE_ROWS // 2] for side in (high, ~high)])
    inputs, targets = np.ascontiguousarray(features[rows, 1:]), high[rows].astype(float)
    trees = [_tree(inputs, targets, np.ones(len(rows)), rng) for _ in range(_RELEVANCE_TREES)]
    return np.append(0, np.mean([each.feature_importances_ for each in trees], 0))


class Checked(NamedTuple):
    """The steps that the answers are about."""

    features: np.ndarray
    rewards: np.ndarray
    #: For each step, the position of its answer.
    owners: np.ndarray
    answers: np.ndarray


@dataclass(frozen=True)
class Forest:
    trees: Trees
    #: Whether it predicts the answers that it has not seen better than the rewards do as they are.
    helps: bool
    importances: np.ndarray

    def offsets(self, features: np.ndarray) -> np.ndarray:
        if not self.helps:
            return np.zeros(len(features))
        return self.trees.mean(features) if K("MEAN", 0) else self.trees.predict(features)

    def doubts(self, features: np.ndarray) -> np.ndarray:
        return self.trees.values[self.trees.leaves(features)].std(0)


def _share_out(errors: np.ndarray, owners: np.ndarray, leanings: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Offsets that sum to each answer's error, and differ as the `leanings` do, as far as their `limits` let them.

    No step gives back more than its limit, unless the error is more than all of its steps' together.
    """
    counts, most = np.bincount(owners), np.bincount(owners, limits)
    beyond = errors - errors.clip(-most, 0)
    reach = np.abs(leanings).max() + limits.max()
    low, high = np.full(len(errors), -reach), np.full(len(errors), reach)
    for _ in range(40):  # a bisection for each answer's level
        level = (low + high) / 2
        offsets = (leanings + level[owners]).clip(-limits, 0)
        too_high = np.bincount(owners, offsets) > errors
        low, high = np.where(too_high, low, level), np.where(too_high, level, high)
    return np.where(counts[owners] == 1, errors[owners], offsets + (beyond / counts)[owners])


def _forest(
    features: np.ndarray,
    owners: np.ndarray,
    errors: np.ndarray,
    limits: np.ndarray,
    relevance: np.ndarray,
    rng: np.random.Generator,
) -> Forest | None:
    """Extra trees whose offsets sum to each answer's error. None if there are no errors to explain."""
    answered, owners, counts = np.unique(owners, return_inverse=True, return_counts=True)
    if not (errors := errors[answered]).any():
        return None
    order = rng.permutation(len(owners))
    order = order[np.argsort(owners[order], kind="stable")]
    rows = order[np.arange(len(order)) - (np.cumsum(counts) - counts)[owners[order]] < _ROWS_PER_ANSWER]
    features, owners, limits = features[rows], owners[rows], limits[rows]
    errors = errors * np.minimum(counts, _ROWS_PER_ANSWER) / counts
    relevant = np.flatnonzero(relevance >= K("REL", 0.1) * relevance.max()) if relevance.any() else None
    unseen = np.zeros(len(owners))
    for _ in range(1 + _SHARINGS * (counts.max() > 1)):
        targets = _share_out(errors, owners, K("LEAN", 2.0) * unseen, limits)
        weights = rng.multinomial(len(errors), np.full(len(errors), 1 / len(errors)), _TREES)[:, owners].astype(float)
        fitted = []
        for index, own in enumerate(weights):
            inputs = features
            if relevant is not None and index < K("NARROW", 0.5) * _TREES:
                inputs = np.zeros_like(features)
                inputs[:, 0], inputs[:, relevant] = features[:, 0], features[:, relevant]
            fitted.append(_tree(inputs, targets, own, rng))
        trees = Trees.of(*fitted)
        predictions = np.ma.array(trees.values[trees.leaves(features)], mask=weights > 0)
        unseen = predictions.mean(0).filled(0)
    left = errors - np.bincount(owners, np.ma.median(predictions, 0).filled(0))
    helps = bool(np.abs(left).sum() < _GAIN * np.abs(errors).sum())
    return Forest(trees, helps, np.mean([each.feature_importances_ for each in fitted], 0))


def _keys(features: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    factors = (2 * np.arange(features.shape[1], dtype=np.uint64) + 1) ** 5 * np.uint64(0x9E3779B97F4A7C15)
    return features.view(np.uint32) @ factors


@dataclass(frozen=True)
class Offsets:
    """Turns a corrector's rewards into those that the answers speak for."""

    pay: Pay
    #: For the steps that are paid as usual, and for the well paid. None where the answers found no error.
    forests: tuple[Forest | None, Forest | None] = None, None
    #: No offset takes a reward beyond these.
    bounds: tuple[float, float] = -np.inf, np.inf
    #: The hashes of the steps whose own true reward is known, in order, and those rewards.
    known: tuple[np.ndarray, np.ndarray] = field(default_factory=lambda: (np.zeros(0, np.uint64), np.zeros(0)))
    #: What is added to the reward of an ending that is false. It is never positive.
    charge: float = 0

    @classmethod
    def fit(cls, checked: Checked, pay: Pay, relevance: np.ndarray, rng: np.random.Generator) -> "Offsets":
        features, rewards, owners, answers = checked
        errors, high = answers - np.bincount(owners, rewards), rewards > pay.threshold
        errors[np.abs(errors) <= 1e-6 * np.bincount(owners, np.abs(rewards))] = 0  # rounding
        # Answers without a well paid step show what the others are worth. Any error that is left is the well paid's.
        plain = (np.bincount(owners, high) == 0)[owners]
        usual = _forest(features[plain], owners[plain], errors, np.zeros(plain.sum()), 0 * relevance, rng)
        if usual:
            errors = errors - np.bincount(owners[~high], usual.offsets(features[~high]), len(errors))
        paid = _forest(features[high], owners[high], errors, rewards[high] - pay.usual, relevance, rng)

        alone = (np.bincount(owners) == 1)[owners]
        keys, same = np.unique(_keys(features[alone]), return_inverse=True)
        true = np.array([np.median(answers[owners[alone]][same == index]) for index in range(len(keys))])
        seen = np.concatenate([rewards, answers / np.bincount(owners), [pay.usual]])
        return cls(pay, (usual, paid), (float(seen.min()), float(seen.max())), (keys, true))

    def __call__(self, batch: Transitions, rewards: np.ndarray) -> np.ndarray:
        if not any(self.forests):
            return rewards
        features, offsets, high = features_of(batch, rewards), np.zeros(len(rewards)), rewards > self.pay.threshold
        for forest, rows in zip(self.forests, (~high, high), strict=True):
            if forest and forest.helps and rows.any():
                offsets[rows] = forest.offsets(features[rows])
        low, top = self.bounds
        corrected = (rewards + offsets).clip(np.minimum(rewards, low), np.maximum(rewards, top))
        keys, true = self.known
        if len(keys):
            places = np.searchsorted(keys, own := _keys(features)).clip(max=len(keys) - 1)
            corrected = np.where(keys[places] == own, true[places], corrected)
        return corrected

    def false_endings(self, batch: Transitions, rewards: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """Marks the terminations that were well paid, and have lost most of what that added to the usual pay."""
        assert batch.terminated is not None
        return batch.terminated & (rewards > self.pay.threshold) & (corrected < (rewards + self.pay.usual) / 2)

    def doubts(self, features: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """How far the trees disagree on each step."""
        doubts, high = np.zeros(len(rewards)), rewards > self.pay.threshold
        for forest, rows in zip(self.forests, (~high, high), strict=True):
            if forest and rows.any():
                doubts[rows] = forest.doubts(features[rows])
        return doubts
