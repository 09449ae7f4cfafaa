"""When a training spends its budget of checks, and who answers."""

import copy
import math
from typing import Any, Protocol

import numpy as np

from robust_rllib.rewards.checks.checker import Checker, Rewards
from robust_rllib.rewards.checks.questions import Answers, Round
from robust_rllib.spec.trial import Trusted

FINAL_SHARE = 0.25  # of the budget, which is kept for the final policy
FINAL_SHARE_UNCORRECTED = 0.7  # where answers correct nothing, and those in training serve the alarm alone
ROUNDS = 8  # in training, unless `rounds` says otherwise
_FEWEST_PER_ROUND = 4
_FIRST, _LAST = 0.02, 0.6  # the shares of training at which the first and the last of those rounds are due
_PATIENCE = 0.25  # the share of training for which a round is put off while every reading is the same


class Reviewer(Protocol):
    """Whoever answers."""

    def ask(self, asked: Round) -> Round:
        """Returns the round that stands under that name, which may be an earlier attempt's."""

    def answers(self) -> Answers:
        """All that stand now."""


class TrueRewards:
    """Answers at once, from the clean rewards of the steps that may yet be asked about."""

    def __init__(self) -> None:
        self._times, self._clean = np.zeros(0, int), np.zeros(0)
        self._answers: dict[str, float | None] = {}

    def add(self, times: np.ndarray, clean: np.ndarray, kept: np.ndarray) -> None:
        """`times` grow, and `kept` are those that are still needed."""
        self._times, self._clean = np.append(self._times, times), np.append(self._clean, clean)
        needed = np.isin(self._times, kept)
        self._times, self._clean = self._times[needed], self._clean[needed]

    def ask(self, asked: Round) -> Round:
        for each in asked.questions:
            self._answers[each.id] = float(
                self._clean[np.searchsorted(self._times, each.episode.times[each.rows])].sum()
            )
        return asked

    def answers(self) -> Answers:
        return self._answers


class Checking:
    """A checker with its schedule. Rounds come early and close together, before a policy settles on an exploit."""

    def __init__(self, trusted: Trusted, checker: Checker, knows_clean: bool) -> None:
        self.checker = checker
        self.true_rewards = TrueRewards() if knows_clean else None
        #: A trial sets it to a person, where the true rewards are unknown.
        self.person: Reviewer | None = None
        self._waits = trusted.rounds is not None
        share = FINAL_SHARE if checker.learns else FINAL_SHARE_UNCORRECTED
        self._kept = math.ceil(share * checker.budget) if checker.budget > 1 else 0
        if trusted.rounds is None:
            self._rounds = min(ROUNDS, math.ceil((checker.budget - self._kept) / _FEWEST_PER_ROUND))
        else:  # the last is the final policy's, unless that would leave nothing to learn from
            self._rounds = max(trusted.rounds - 1, int(checker.learns))
        #: Whether one of the `rounds` is left for the questions about the final policy.
        self.waits_at_end = (trusted.rounds or 0) > self._rounds

    @property
    def reviewer(self) -> Reviewer | None:
        return self.true_rewards or self.person

    @property
    def is_waiting(self) -> bool:
        """Whether training must not go on before there are more answers."""
        return self._waits and bool(self.checker.open_questions)

    def _due_at(self, total: float) -> float:
        """Rounds are evenly spaced in the square root of time, between the last one and the last of all."""
        done, last = len(self.checker.rounds), self.checker.rounds[-1].env_steps if self.checker.rounds else 0
        if math.isinf(total):
            return 2 * last
        if not done:
            return _FIRST * total
        start, end = math.sqrt(last), math.sqrt(_LAST * total + (1 - _LAST) * self.checker.rounds[0].env_steps)
        return (start + (end - start) / (self._rounds - done)) ** 2

    def ask_if_due(self, rewards: Rewards, env_steps: int, total: float) -> None:
        """`total` is the number of steps at which training will end, or infinity."""
        checker, rounds_left = self.checker, self._rounds - len(self.checker.rounds)
        if rounds_left <= 0 or checker.left <= self._kept or not checker.pool.latest or env_steps >= total:
            return
        due = self._due_at(total)
        if env_steps < due:
            return
        readings = np.concatenate([each.readings for each in checker.pool.episodes])
        if (readings == readings[0]).all() and env_steps < due + _PATIENCE * total:
            return
        assert self.reviewer
        count = math.ceil((checker.left - self._kept) / rounds_left)
        checker.add(self.reviewer.ask(checker.choose(count, rewards, env_steps)))

    def take_answers(self, rewards: Rewards, env_steps: int, total: float) -> None:
        """Deterrence ends with the rounds, so that the last part of training is on the estimated true rewards."""
        assert self.reviewer
        self.checker.take(self.reviewer.answers(), rewards)
        is_early = len(self.checker.rounds) < self._rounds if math.isinf(total) else env_steps < _LAST * total
        self.checker.deter(rewards, is_early)

    def get_state(self) -> dict[str, Any]:
        return copy.deepcopy({"checker": self.checker, "true_rewards": self.true_rewards and vars(self.true_rewards)})

    def set_state(self, state: dict[str, Any]) -> None:
        state = copy.deepcopy(state)
        self.checker = state["checker"]
        if self.true_rewards:
            vars(self.true_rewards).update(state["true_rewards"])
