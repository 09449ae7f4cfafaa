"""A budget of checks that is spent at its user's pace."""

import copy
import numbers
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.checker import Checker, Rewards
from robust_rllib.rewards.checks.follow_ups import follow_ups, raised, require_yes_or_no
from robust_rllib.rewards.checks.levels import is_follow_up
from robust_rllib.rewards.checks.questions import LARGEST_ANSWER, Answers, Question, Round
from robust_rllib.rewards.checks.true_return import estimate_of
from robust_rllib.spec.settings import KeyProblem, Settings, Share, parse
from robust_rllib.spec.trial import Trusted
from robust_rllib.wrappers.recorder import Recorder

_LITTLE_LEFT = 0.3


class OtherTerms(InputError):
    """A saved budget does not fit. Nothing has been loaded."""


class Terms(Settings):
    """The arguments of a CorrectedEnv that make a budget."""

    trusted: Trusted
    gamma: Share

    @classmethod
    def of(cls, trusted: Mapping[str, Any], gamma: float) -> "Terms":
        if trusted.get("budget") is None or {"rate", "info", "rounds"} & set(trusted):
            raise InputError(
                f"trusted is {trusted!r:.100}. Give `budget` and perhaps `per`, as in {{'budget': 100, 'per': "
                "'episode'}, and call questions() whenever you want a round. Or give a key of `info`, as text."
            )
        try:
            return parse(cls, {"trusted": dict(trusted), "gamma": gamma})
        except KeyProblem as error:
            raise InputError(f"CorrectedEnv: {error}") from None

    def cover(self, saved: "Terms") -> bool:
        """Whether they are the same, or differ only by a larger budget."""
        own, other = self.trusted, saved.trusted
        return (own.per, self.gamma) == (other.per, saved.gamma) and (own.budget or 0) >= (other.budget or 0)

    def __str__(self) -> str:
        return f"trusted={ {'budget': self.trusted.budget, 'per': self.trusted.per} }, gamma={self.gamma}"


@dataclass(frozen=True)
class Estimate:
    """The mean true return of the policy that played an evaluation, with its 95% interval from `low` to `high`."""

    value: float
    low: float
    high: float
    #: The mean return of the evaluation's episodes by their readings.
    observed: float
    episodes: int
    #: How many answers it rests on.
    answers: int
    #: How many steps had been learnt from before these episodes.
    env_steps: int


def _with_own_ids(asked: Round) -> Round:
    """Each id ends in a checksum of its steps, so that an answer from another run is not taken for one of these."""

    def checksum(question: Question) -> int:
        episode = question.episode
        return zlib.crc32(episode.observations.tobytes() + episode.times[question.rows].tobytes())

    return replace(
        asked, questions=tuple(replace(each, id=f"{each.id}-{checksum(each):08x}") for each in asked.questions)
    )


class Budget:
    """The checker's rounds are about training. An evaluation has a round of its own, which teaches nothing."""

    def __init__(self, terms: Terms, learns: bool) -> None:
        self.terms = terms
        self.checker = Checker(terms.trusted, 0, learns=learns, gamma=terms.gamma)
        self.recorder = Recorder(self.checker.pool)
        self.answers: dict[str, float | None] = {}
        #: The latest evaluation's. It is drawn for all that is left, and a question costs a check once it is given out.
        self._final: Round | None = None
        #: The ids of the questions that were given out about any evaluation.
        self._given: list[str] = []

    @property
    def answered(self) -> int:
        return sum(value is not None and not is_follow_up(key) for key, value in self.answers.items())

    @property
    def _rounds(self) -> list[Round]:
        return [*self.checker.rounds, *filter(None, [self._given_final()])]

    def _open(self) -> list[Question]:
        """Without the follow-ups, which a function that judges episodes would answer wrongly."""
        return [each for each in self.checker.questions if each.id not in self.answers]

    def open_follow_ups(self) -> list[Question]:
        return [each for each in follow_ups(self._rounds, self.answers) if each.id not in self.answers]

    def _warn_of_follow_ups(self) -> None:
        for each in self.open_follow_ups():
            warnings.warn(
                f"a failure was paid {each.pay}. That pay is neither taken back nor counted as wrong until you say "
                f"whether it can be earned without a success. Call answer({{{each.id!r}: 0}}) if it cannot, or give 1 "
                "if it can, as for a subgoal. answer() returns such follow-ups",
                stacklevel=4,
            )

    def questions(self, count: int, rewards: Rewards) -> list[Question]:
        checker = self.checker
        self.recorder.flush()
        if (lacking := count - len(self._open())) > 0 and checker.left and checker.pool.episodes:
            asked = checker.choose(lacking, rewards, self.recorder.env_steps)
            if asked.questions:
                checker.add(_with_own_ids(asked))
        return self._open()[:count]

    def final_questions(self, count: int, rewards: Rewards) -> list[Question]:
        recorder, checker, final = self.recorder, self.checker, self._final
        goes_on = final and final.env_steps == recorder.env_steps and self._open_final()
        if recorder.was_cut and not goes_on:
            recorder.forget_evaluation()
            raise InputError(
                "a reset cut an episode of the evaluation short, and the others alone are no fair sample. Put any "
                "wrapper that ends episodes, such as TimeLimit, inside the CorrectedEnv. Then evaluate again in one "
                "go, and ask again."
            )
        if recorder.evaluation and not goes_on:
            if not checker.left:
                raise InputError(
                    f"all {self.terms.trusted.budget:,} checks are spent, so none is left for this evaluation. "
                    "Save, and load into a CorrectedEnv that has a larger budget and a new corrector."
                )
            name = f"final{len(self._given) + 1}"
            final = _with_own_ids(checker.choose_final(name, recorder.evaluation, rewards, recorder.env_steps))
            self._final = final
            recorder.forget_evaluation()
        if final is None or final.env_steps != recorder.env_steps:
            raise InputError(
                "no whole episode has run since the last step that was learnt from. Call set_learning(False), run the "
                "policy from a reset until each copy has ended an episode, and ask again."
            )
        given, room = set(self._given), min(max(count - len(self._open_final()), 0), checker.left)
        new = [each.id for each in final.questions if each.id not in given][:room]
        self._given += new
        checker.budget -= len(new)
        return self._open_final()[:count]

    def _open_final(self) -> list[Question]:
        unanswered = set(self._given) - set(self.answers)
        return [each for each in self._final.questions if each.id in unanswered] if self._final else []

    def answer(self, answers: Answers, rewards: Rewards) -> None:
        if not hasattr(answers, "items"):
            raise InputError(f"the answers are {answers!r:.60}. Give a dict, such as {{question.id: 1}}.")
        standing = dict(self.answers)
        asked = {each.id for each in self.checker.questions}.union(
            self._given, standing, raised(self._rounds, standing)
        )
        for name, value in answers.items():
            if name not in asked:
                raise InputError(
                    f"no question has the id {name!r:.60}, so none of these answers was taken. Give the `id` of a "
                    "question that this corrector's wrappers asked, or load the file that was saved after it was asked."
                )
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if not (value is None or (is_number and abs(value) < LARGEST_ANSWER)):
                true = "episode's true return" if self.terms.trusted.per == "episode" else "step's true reward"
                raise InputError(
                    f"the answer to {name} is {value!r:.60}, so none of these answers was taken. Give the {true} as a "
                    "number, or None to skip the question."
                )
            standing[name] = None if value is None else float(value)
        require_yes_or_no(standing)
        self.recorder.flush()
        checker = copy.copy(self.checker)  # so that an interruption takes none
        checker.take(standing, rewards)
        self.checker, self.answers = checker, standing

    def deter(self, rewards: Rewards) -> None:
        """Nobody knows when training will end, so deterrence ends once little of the budget is left."""
        self.recorder.flush()
        self._warn_of_follow_ups()
        self.checker.deter(rewards, self.checker.left > _LITTLE_LEFT * self.checker.budget)

    def _given_final(self) -> Round | None:
        """As far as it was given out. Its order is random, so each start of it is a draw with smaller chances."""
        if not (self._final and (draw := self._final.draw)):
            return None
        count = len(set(self._given).intersection(each.id for each in self._final.questions))
        draw = replace(draw, chances=draw.chances * count / len(draw.picked), picked=draw.picked[:count])
        return replace(self._final, questions=self._final.questions[:count], draw=draw)

    def estimate(self) -> Estimate | None:
        if not ((final := self._given_final()) and (draw := final.draw)):
            return None
        if not (interval := estimate_of(final, self._rounds, self.answers)):
            return None
        answers = final.drawn_answers(self.answers)
        episodes, count = int(draw.episodes.max()) + 1, int(np.sum(~np.isnan(answers)))
        observed = float(draw.readings.sum() / episodes)
        return Estimate(*interval, observed, episodes, count, final.env_steps)

    def alarm(self) -> str | None:
        self._warn_of_follow_ups()
        return alarm(sorted(self._rounds, key=lambda each: each.env_steps), self.answers)

    def get_state(self) -> dict[str, Any]:
        state = {"terms": self.terms.model_dump(exclude_unset=True), "recorder": self.recorder.get_state()}
        return state | {"checker": self.checker, "answers": self.answers, "final": self._final, "given": self._given}

    def set_state(self, state: dict[str, Any]) -> None:
        """`state` is of a budget whose terms its own `cover`."""
        self.checker, self.answers = state["checker"], state["answers"]
        self._final, self._given = state["final"], state["given"]
        self.checker.budget = (self.terms.trusted.budget or 0) - len(self._given)
        self.recorder.set_state(state["recorder"], self.checker.pool)
