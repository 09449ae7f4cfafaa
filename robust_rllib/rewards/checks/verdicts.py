"""What a person's yes or no says about pay. Training, the alarm and the report all read it from here.

A no says that there was no success. It does not say which pay claimed one, since a failure may still earn a subgoal's.
So the first no that meets a level of pay raises a follow-up: can that be earned without a success? A no takes back only
the levels that cannot. Any other is spared, also while its follow-up is open or skipped.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robust_rllib.rewards.checks.features import Pay
from robust_rllib.rewards.checks.follow_ups import raised
from robust_rllib.rewards.checks.levels import Level, level_of, levels_in
from robust_rllib.rewards.checks.questions import Answers, Question, Round
from robust_rllib.rewards.transitions import Transitions

_SPARING = (1, None)  # the answers to a follow-up that leave its pay alone


def are_verdicts(answers: Sequence[float] | np.ndarray, rewards: Sequence[float] | np.ndarray) -> bool:
    """Whether each answer is a yes or a no. Answers that all equal their rewards are taken at their word."""
    return bool(np.isin(answers, (0, 1)).all() and not np.allclose(answers, rewards))


def claiming(pay: Pay, rewards: np.ndarray) -> Pay:
    """The pay by which a bonus is told. Where every step is paid 1, a detector may be firing on them all."""
    return Pay(0, 0) if (rewards == 1).all() else pay


def with_levels(asked: Round, known: Sequence[Level], steps: Transitions, rewards: np.ndarray, pay: Pay) -> Round:
    """Gives it the `known` levels, and those that its questions add. They were chosen from among the `steps`."""
    assert steps.terminated is not None
    high = (rewards > pay.threshold) & (steps.rewards > pay.threshold)
    plain = steps.rewards[steps.rewards <= pay.threshold]
    usual = float(np.quantile(plain, 0.5, method="lower")) if len(plain) else pay.usual
    levels = dict.fromkeys([*known, *levels_in(steps.rewards[high], steps.terminated[high], usual)])
    met = {key for _, keys in replace(asked, levels=tuple(levels)).paid for key in keys}
    return replace(asked, levels=tuple(each for each in levels if each in known or each.id in met))


@dataclass(frozen=True)
class Rulings:
    """What the follow-ups have settled."""

    levels: tuple[Level, ...]
    #: For each level that a failure was paid: 1 if a failure can earn it, 0 if it cannot, and None if nobody has said.
    said: Mapping[Level, float | None]

    @classmethod
    def of(cls, rounds: Sequence[Round], answers: Answers) -> "Rulings":
        levels, keys = tuple(dict.fromkeys(level for each in rounds for level in each.levels)), raised(rounds, answers)
        return cls(levels, {each: answers.get(each.id) for each in levels if each.id in keys})

    def ruled(self, answer: float | None) -> list[Level]:
        return [level for level, own in self.said.items() if own == answer]

    def _holds(self, answers: Sequence[float | None], positions: np.ndarray) -> np.ndarray:
        """Whether each of the positions that `level_of` gave is that of a level with one of these answers."""
        return np.array([*(each in self.said and self.said[each] in answers for each in self.levels), False])[positions]

    def steps_ruled(self, answer: float, steps: Transitions) -> np.ndarray:
        """Whether each step is of a level that has this answer."""
        assert steps.terminated is not None
        return self._holds([answer], level_of(self.levels, steps.rewards, steps.terminated))

    def is_verdict(self, question: Question, answer: float) -> bool:
        """Among typed returns, whether it is still read as a yes or a no: as a return, it would deny spared pay."""
        return answer in (0, 1) and bool(self._holds(_SPARING, question.levels_among(self.levels)).any())

    def error(self, question: Question, verdict: float) -> float:
        """1 if it was paid for a success and had none, -1 if it had one and was not paid for it, and otherwise 0."""
        positions = question.levels_among(self.levels)
        return -float((positions < 0).all()) if verdict else float(self._holds([0], positions).any())

    def without_spared(self, question: Question) -> Question:
        """As if the levels that a failure may earn, or that nobody has ruled on, had paid no bonus."""
        episode = question.episode
        positions = level_of(self.levels, episode.readings, episode.ended)
        if not (spared := self._holds(_SPARING, positions)).any():
            return question
        usual = np.array([each.usual for each in self.levels])[positions]
        return replace(question, episode=replace(episode, readings=np.where(spared, usual, episode.readings)))


@dataclass(frozen=True)
class Verdicts:
    """Turns yeses and noes into true rewards, though steps may cost something and a success may pay 100."""

    rulings: Rulings
    pay: Pay

    def spared(self, steps: Transitions, rewards: np.ndarray) -> np.ndarray:
        """Whether each step is well paid in a way that no verdict may change."""
        return (rewards > self.pay.threshold) & ~self.rulings.steps_ruled(0, steps)

    def errors(self, steps: Transitions, rewards: np.ndarray, owners: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
        """Each verdict's true return, less the rewards of its steps. An unpaid success gets the median bonus.

        One with a subgoal's pay alone gets nothing more, since a success may pay just what that subgoal does.
        """
        excess = self.pay.excess(rewards)
        claimed = np.bincount(owners, excess * ~self.rulings.steps_ruled(1, steps))
        false = np.bincount(owners, excess * self.rulings.steps_ruled(0, steps))
        bonuses = np.where(verdicts, claimed, false)
        missed = np.median(bonuses[bonuses > 0]) if bonuses.any() else float(np.isin(rewards, (0, 1)).all())
        return np.where(verdicts, missed * (np.bincount(owners, excess) == 0), -false)
