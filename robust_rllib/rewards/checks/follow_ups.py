"""The questions that a no raises: can that pay be earned without a success? `verdicts` applies their answers.

A no is stored as 0, and so is a typed return of 0. Every 0 therefore raises follow-ups, whatever the other answers are.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.levels import is_follow_up
from robust_rllib.rewards.checks.questions import FOLLOW_UP, Answers, Question, Round


class Asked(Protocol):
    """A round, with or without its episodes."""

    @property
    def paid(self) -> Sequence[tuple[str, Sequence[str]]]:
        """As `Round.paid`."""


def require_yes_or_no(answers: Answers) -> None:
    for key, value in answers.items():
        if is_follow_up(key) and value not in (0, 1, None):
            raise InputError(
                f"the answer to {key} is {value:g}, but it asks whether some pay can be earned without a success. "
                "Give 1 for yes or 0 for no, or skip it."
            )


def raised(rounds: Sequence[Asked], answers: Answers) -> dict[str, str]:
    """The id of each follow-up, with that of the question whose no first raised it."""
    found: dict[str, str] = {}
    for each in rounds:
        for key, levels in each.paid:
            for level in levels if answers.get(key) == 0 else ():
                found.setdefault(level, key)
    return found


def follow_up(asked: Round, question: Question, key: str) -> Question:
    """The one of that id, which one of the round's questions raised. It shows a step that was paid so."""
    position = [each.id for each in asked.levels].index(key)
    step = question.rows.start + int(np.argmax(question.levels_among(asked.levels) == position))
    near = question.episode.around(step)
    return Question(key, near, step + question.episode.offset - near.offset, FOLLOW_UP, asked.levels[position])


def follow_ups(rounds: Sequence[Round], answers: Answers) -> list[Question]:
    """All that the answers have raised, open or not."""
    questions = {question.id: (each, question) for each in rounds for question in each.questions}
    return [follow_up(*questions[raiser], key) for key, raiser in raised(rounds, answers).items()]
