"""What the answers to a budget of checks show. A person may give or change one after the trial has finished."""

from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from robust_rllib.rewards.checks import true_return
from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.follow_ups import raised
from robust_rllib.rewards.checks.levels import is_follow_up
from robust_rllib.rewards.checks.questions import Answers, Question, Round
from robust_rllib.rewards.checks.verdicts import Rulings, are_verdicts
from robust_rllib.store.checks import CheckStore
from robust_rllib.store.files import DamagedFile, Files
from robust_rllib.store.records import Checks, Record, TrustedUse

_LEAST_ERROR = 0.01  # of the standard deviation of the readings that were asked about
_ROUNDING = 1e-6
_BEYOND_RANGE = "an answer is too large to compute with. Change it with `robust-rllib review`"


def _is_high(questions: Sequence[Question]) -> np.ndarray:
    """1 where some step was paid nearer to the best pay than to the usual one, and else 0."""
    steps = np.nan_to_num(np.concatenate([each.episode.readings for each in questions]))
    usual = min(np.median(steps), np.median(np.nan_to_num([each.episode.readings[0] for each in questions])))
    return np.array([(each.episode.readings[each.rows] > (usual + steps.max()) / 2).any() for each in questions], float)


def _errors(questions: Sequence[Question], answers: Sequence[float], rulings: Rulings | None) -> np.ndarray:
    """Each reading less its answer. It is 0 where they agree, or where a reading is missing.

    A person, who has `rulings`, may say yes or no. That is held against whether the readings claim a success. A smooth
    reward has no levels of pay, so there a high reading counts as the claim.
    """
    if not questions:
        return np.zeros(0)
    readings = np.array([each.reading for each in questions])
    is_read = np.array([not np.isnan(each.episode.readings[each.rows]).any() for each in questions])
    if rulings and are_verdicts(answers, readings):
        if rulings.levels:
            return is_read * np.array(list(map(rulings.error, questions, answers)))
        if not np.isin(readings, (0, 1)).all():
            readings = _is_high(questions)
    errors = readings - answers
    for position, (question, answer) in enumerate(zip(questions, answers, strict=True)):
        if rulings and rulings.is_verdict(question, answer):
            errors[position] = rulings.error(question, answer) * abs(errors[position])
    spread = min(readings.std(), np.std(answers) or np.inf)  # one wild reading must not make the others look right
    return errors * (is_read & (np.abs(errors) > _LEAST_ERROR * spread + _ROUNDING * np.abs(readings).max()))


def _of_rounds(answers: Answers, names: Sequence[str]) -> dict[str, float | None]:
    return {key: value for key, value in answers.items() if key.partition("-")[0] in names or is_follow_up(key)}


def _is_a_paid_ending(question: Question) -> bool:
    """Whether it covers a termination that was paid more than any step before it, as a detector's success is."""
    episode, readings = question.episode, np.nan_to_num(question.episode.readings)
    before = readings[:-1].max() if len(episode) > 1 else 0
    return episode.terminated and question.rows.stop == len(episode) and bool(readings[-1] > before)


def _are_verdicts_on_steps(answered: Sequence[Question], given: Answers) -> bool:
    on_steps = all(each.step is not None and given[each.id] in (0, 1) for each in answered)
    return on_steps and any(each.reading not in (0, 1) for each in answered)


def use_of(checks: Checks, rounds: Sequence[Round], answers: Answers) -> TrustedUse:
    """`checks` says what training did. This fills in what `answers` show, which may be newer than that."""
    questions = [question for each in rounds for question in each.questions]
    own = {each.id: answers[each.id] for each in questions if each.id in answers}
    given = {key: value for key, value in own.items() if value is not None}
    answered = [each for each in questions if each.id in given]
    rulings = Rulings.of(rounds, answers)
    errors = _errors(answered, [given[each.id] for each in answered], None if checks.answers is None else rulings)
    final = next((each for each in rounds if each.is_final), None)
    final_ids = {each.id for each in final.questions} if final else set()
    training = [each for each in rounds if not each.is_final]
    training_ids = [*(each.id for each in questions if each.id not in final_ids), *raised(training, answers)]
    in_training = {key: value for key in training_ids if (value := answers.get(key)) is not None}
    learnt = in_training if checks.learnt is None else checks.learnt
    estimate = true_return.estimate_of(final, rounds, answers) if final else None
    are_successes = bool(given) and all(each.step is None and given[each.id] in (0, 1) for each in answered)
    shown = {
        "rounds": (names := [each.name for each in rounds]),
        "answers": None if checks.answers is None else _of_rounds(answers, names),
        "answered": len(given),
        "unanswered": len(questions) - len(own) + len(raised(rounds, answers).keys() - answers.keys()),
        "unanswered_in_training": sum(key not in answers for key in training_ids),
        "final_asked": len(final_ids),
        "final_answered": len(final_ids & given.keys()),
        "final_skipped": len(final_ids & own.keys() - given.keys()),
        "final_differing": int(np.count_nonzero(errors[[each.id in final_ids for each in answered]])),
        "changed": sum(in_training.get(key) != value for key, value in learnt.items()),
        "late": len(in_training.keys() - learnt.keys()),
        "overpaid": int(np.sum(errors > 0)),
        "overpaid_endings": int(np.sum((errors > 0) & np.array([_is_a_paid_ending(each) for each in answered], bool))),
        "estimate": estimate,
        # Where every answer is 0 and the readings are large, a success may be worth more than 1.
        "is_rate": are_successes and (not estimate or 0 <= estimate.low <= estimate.high <= 1),
        "is_count": checks.answers is not None and _are_verdicts_on_steps(answered, given),
        "alarm": alarm(rounds, answers),
        "subgoals": list(map(str, rulings.ruled(1))),
        "undecided": list(map(str, rulings.ruled(None))),
    }
    checks = Checks.model_validate(vars(checks) | shown)
    count = sum(not is_follow_up(key) for key in learnt) + checks.final_answered
    return TrustedUse(count=count, differing=np.count_nonzero(errors), checks=checks)


class LatestAnswers:
    """Brings records up to date with a person's answers. Episodes are read only when those have changed."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[str, tuple[CheckStore, float, TrustedUse]] = {}

    def __reduce__(self) -> tuple[type, tuple[Files]]:
        return LatestAnswers, (self._files,)

    def __call__(self, record: Record) -> Record:
        assert record.trusted and record.checks
        store, finished_at, use = self._known.get(record.id) or (CheckStore(self._files, record.id), 0, record.trusted)
        try:
            use = self._latest(use if finished_at == record.finished_at else record.trusted, store)
            self._known[record.id] = store, record.finished_at, use
        except (DamagedFile, ValidationError) as error:  # the policy is still good, so the record must not be lost
            why = str(error).removesuffix(".") if isinstance(error, DamagedFile) else _BEYOND_RANGE
            unsure = record.checks.model_copy(update={"estimate": None, "no_estimate": why})
            use = record.trusted.model_copy(update={"checks": unsure})
        return record.model_copy(update={"trusted": use})

    @staticmethod
    def _latest(use: TrustedUse, store: CheckStore) -> TrustedUse:
        checks = use.checks
        assert checks
        answers = _of_rounds(store.answers(), checks.rounds)
        if answers == checks.answers:
            return use
        rounds = [found for name in checks.rounds if (found := store.round(name))]
        # A store may have been copied without its questions. Then the record has the last answers that are known.
        return use_of(checks, rounds, answers) if len(rounds) == len(checks.rounds) else use
