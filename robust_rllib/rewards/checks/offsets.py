"""What answers teach about the steps that were not checked.

Steps that are paid more than usual are modelled apart from the rest, since a policy seeks out their errors.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from robust_rllib.rewards.checks.features import Pay, features_of, relevance_to_pay, scales_of
from robust_rllib.rewards.checks.forest import Forest
from robust_rllib.rewards.checks.verdicts import Verdicts
from robust_rllib.rewards.transitions import Transitions

_DETERRENT = 0.4  # of a false step's pay beyond the usual
_REACH, _COVERED = 1.5, 0.95  # a neighbourhood reaches that many times as far as holds that share of the steps
_COVER_ROWS = 3000
_ROUNDING = 1e-6
_SYSTEMATIC = 0.5  # errors belong to their steps if trees that see no reward leave under this share of them


class Checked(NamedTuple):
    """The steps that the answers are about."""

    steps: Transitions
    rewards: np.ndarray
    #: For each step, the position of its answer.
    owners: np.ndarray
    answers: np.ndarray

    def doubts_spared_pay(self, verdicts: Verdicts, is_verdict: np.ndarray) -> bool:
        """Whether a typed return differs from rewards that hold such pay. Only that can find it false."""
        differs = ~is_verdict & ~np.isclose(self.answers, np.bincount(self.owners, self.rewards))
        return bool((verdicts.spared(self.steps, self.rewards) & differs[self.owners]).any())

    def with_verdicts_as_rewards(self, verdicts: Verdicts, is_verdict: np.ndarray, spares: bool) -> "Checked":
        """Spared steps are left out, so that they neither share an error nor pass for a confirmed success.

        Unless it `spares` them all, those of a typed return stay.
        """
        typed = self.answers - np.bincount(self.owners, self.rewards)
        errors = np.where(is_verdict, verdicts.errors(*self[:3], self.answers == 1), typed)
        rows = np.flatnonzero(~(verdicts.spared(self.steps, self.rewards) & (is_verdict[self.owners] | spares)))
        answered, owners = np.unique(self.owners[rows], return_inverse=True)
        answers = np.bincount(owners, self.rewards[rows]) + errors[answered]
        return Checked(self.steps.take(rows), self.rewards[rows], owners, answers)


@dataclass(frozen=True)
class Neighbourhood:
    """The steps that are about as near to a checked one as nearly all of some `others` are."""

    scales: np.ndarray
    points: np.ndarray
    radius: float

    @classmethod
    def of(cls, checked: np.ndarray, owners: np.ndarray, others: np.ndarray, scales: np.ndarray) -> "Neighbourhood":
        """The others may all have been checked, so it also reaches as far as answers usually lie from each other."""
        points, some = checked * scales, slice(-_COVER_ROWS, None)
        covering = np.quantile(cdist(others[some] * scales, points).min(1), _COVERED)
        apart = np.where(owners[some, None] == owners, np.inf, cdist(points[some], points)).min(1)
        return cls(scales, points, _REACH * float(max(covering, np.quantile(apart, 0.5, method="lower"))))

    def holds(self, features: np.ndarray) -> np.ndarray:
        return cdist(features * self.scales, self.points).min(1) <= self.radius


@dataclass(frozen=True)
class Offsets:
    """Turns a corrector's rewards into those that the answers speak for."""

    pay: Pay
    #: For the steps that are paid as usual, and for the well paid. None where the answers found no error.
    forests: tuple[Forest | None, Forest | None]
    #: No offset takes a reward beyond these.
    bounds: tuple[float, float]
    #: The true rewards that are known, by their steps' features.
    known: dict[bytes, float]
    #: Until answers show what a true success is like, a well paid step outside this may be one, and keeps its pay.
    judged: Neighbourhood | None
    #: What going on in failure would be worth, from the step after an ending. None if pay does not end episodes.
    failing: float | None = None
    #: Whether false pay that ends no episode is charged for too, to drive a policy out of an exploit.
    deters: bool = False
    #: Where the answers are a person's yes or no. Some steps are then spared.
    verdicts: Verdicts | None = None

    @classmethod
    def fit(
        cls, checked: Checked, pay: Pay, steps: Transitions, rewards: np.ndarray, rng: np.random.Generator
    ) -> "Offsets":
        """`steps` and their `rewards` are a sample of those that were not checked."""
        _, own, owners, answers = checked
        features, others = features_of(checked.steps, own), features_of(steps, rewards)
        relevance, excess, counts = relevance_to_pay(others, pay, rng), pay.excess(own), np.bincount(owners)
        errors, high = answers - np.bincount(owners, own), excess > 0
        errors[np.abs(errors) <= _ROUNDING * np.bincount(owners, np.abs(own))] = 0
        seen = np.concatenate([own, answers / counts, [pay.usual]])
        low, top = float(seen.min()), float(seen.max())
        unranked = np.zeros_like(relevance)

        def room(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return low - own[rows], top - own[rows]

        def forest(rows: np.ndarray, relevance: np.ndarray) -> Forest | None:
            return Forest.fit(features[rows], owners[rows], errors, room(rows), excess[rows], relevance, rng)

        def are_systematic(rows: np.ndarray) -> bool:
            """Noise and drift show only in the reading itself. Trees that took them out would put the few answers in
            place of every reward, and so erase any rare one that no check has met."""
            blind, (own_rng,) = features[rows] * (np.arange(features.shape[1]) > 0), rng.spawn(1)
            found = Forest.fit(blind, owners[rows], errors, room(rows), excess[rows], unranked, own_rng, _SYSTEMATIC)
            return bool(found and found.helps)

        # Answers without a well paid step show what the others are worth. Any error that is left is the well paid's.
        ordinary = (np.bincount(owners, high) == 0)[owners]
        usual = forest(ordinary, unranked)
        if usual and usual.helps and not are_systematic(ordinary):
            usual = replace(usual, helps=False)
        if usual and usual.helps:
            errors -= np.bincount(owners[~high], usual.trees.predict(features[~high]), len(errors))
        paid, judged = forest(high, relevance), None
        if paid and paid.helps and not paid.confirms and (well_paid := rewards > pay.threshold).any():
            judged = Neighbourhood.of(features[high], owners[high], others[well_paid], scales_of(others, relevance))

        alike: dict[bytes, list[float]] = {}
        for row in np.flatnonzero((counts == 1)[owners] & bool(usual or paid)):
            alike.setdefault(features[row].tobytes(), []).append(answers[owners[row]])
        return cls(pay, (usual, paid), (low, top), {key: float(np.median(alike[key])) for key in alike}, judged)

    def __call__(self, steps: Transitions, rewards: np.ndarray) -> np.ndarray:
        """The estimates of the true rewards."""
        if not any(self.forests):
            return rewards
        features, offsets, high = features_of(steps, rewards), np.zeros(len(rewards)), rewards > self.pay.threshold
        usual, paid = self.forests
        # A policy would farm the faint pay that a mean spreads over plain steps. Among the well paid, it is a guide.
        if usual and usual.helps and not high.all():
            offsets[~high] = usual.trees.predict(features[~high])
        if paid and paid.helps and high.any():
            offsets[high] = paid.trees.mean(features[high]) * (self.judged.holds(features[high]) if self.judged else 1)
        low, top = self.bounds
        corrected = (rewards + offsets).clip(np.minimum(rewards, low), np.maximum(rewards, top))
        if self.known:
            known = (self.known.get(row.tobytes(), each) for row, each in zip(features, corrected, strict=True))
            corrected = np.fromiter(known, float)
        return np.where(self.spared(steps, rewards), rewards, corrected)

    def spared(self, steps: Transitions, rewards: np.ndarray) -> np.ndarray:
        """Whether each step keeps its pay whatever the trees say."""
        return self.verdicts.spared(steps, rewards) if self.verdicts else np.zeros(len(rewards), bool)

    def charges(self, steps: Transitions, rewards: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """What is added to the `corrected` rewards for training alone, so that false pay gains a policy nothing."""
        # Where steps usually cost something, an answer of 0 to a positive reading is a refusal too.
        excess = np.minimum(self.pay.excess(rewards), np.where(rewards > 0, rewards, np.inf))
        # From 0, for a step that keeps half of its excess or more, to the whole excess, for one that keeps none.
        false = (2 * (rewards - corrected) - excess).clip(0, excess)
        if self.failing is None or steps.terminated is None:
            return -_DETERRENT * false * self.deters
        return self.failing * (steps.terminated & (false > 0)) - _DETERRENT * false * (steps.terminated | self.deters)

    def importances(self) -> np.ndarray | float:
        """What each feature tells of the errors."""
        return sum(each.importances for each in self.forests if each and each.helps)

    def doubts(self, features: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """How far the trees disagree on each step."""
        doubts, high = np.zeros(len(rewards)), rewards > self.pay.threshold
        for forest, rows in zip(self.forests, (~high, high), strict=True):
            if forest and rows.any():
                doubts[rows] = forest.doubts(features[rows])
        return doubts


def with_answers(offsets: Offsets | None, steps: Transitions, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimates of the true rewards, and the charges. A policy is trained on their sum."""
    if offsets is None:
        return rewards, np.zeros(len(rewards))
    corrected = offsets(steps, rewards)
    return corrected, offsets.charges(steps, rewards, corrected)
