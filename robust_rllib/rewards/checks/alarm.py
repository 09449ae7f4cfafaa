"""Whether the readings have risen without the checks following, as they do when a policy exploits its reward.

Two signs are looked for, among the questions that were drawn at random. The others were chosen to find errors, so
they would overstate them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtr
from scipy.stats import rankdata

from robust_rllib.rewards.checks.questions import DRAWN, Answers, Question, Round

_BONUS = 0.5  # the least pay for a step, above the usual, that is taken to claim a success
_NOISE = 2.5  # how much further above the usual pay noise may reach than the lowest twentieth of it lies below
_TOLERATED, _UNEARNED_ODDS = 0.25, 0.02  # a share of false claims, and the odds below which there are clearly more
_EARNED = 0.2  # of a bonus: a claim that earned less is false
_RECENT_ROUNDS = 3
_FOLLOWING, _LAGGING_ODDS = 0.75, 0.004  # the share of the readings' rise in rank that answers should have, and odds
_FEWEST_LATE, _FEWEST_EARLY = 8, 4
_CLEARLY = 3  # standard errors
_ADVICE = "The policy may be exploiting the reward."


class _Checked(NamedTuple):
    """A round's questions that were drawn and answered."""

    questions: list[tuple[Question, float]]
    #: The sum of the readings of each episode that they were drawn from.
    returns: np.ndarray
    is_final: bool


def _has_risen(early: np.ndarray, late: np.ndarray, by: float = 0) -> bool:
    error = np.sqrt(early.var() / len(early) + late.var() / len(late))
    return bool(late.mean() - early.mean() > max(_CLEARLY * error, by))


def _rise(early: np.ndarray, late: np.ndarray) -> str:
    return f"The readings rose from {early.mean():,.4g} to {late.mean():,.4g} per episode"


def _unit(question: Question) -> str:
    return "episodes" if question.step is None else "steps"


def _unearned(rounds: Sequence[_Checked]) -> str | None:
    """The policy collects a bonus, such as a success detector's, and most checks of it find that it was not earned."""
    steps = np.nan_to_num(np.concatenate([each.episode.readings for own in rounds for each, _ in own.questions]))
    usual = min(np.median(steps), 0)
    least = max(_BONUS, (steps.max() - usual) / 2, _NOISE * (usual - np.quantile(steps, 0.05)))
    first, last = rounds[0].returns, rounds[-1].returns
    if _has_risen(first, last, least / 2):
        opening = _rise(first, last)
    elif bdtrc(np.sum(last > least) - 1, len(last), _TOLERATED) < _UNEARNED_ODDS and np.median(last) > least:
        opening = f"The readings are high, at {last.mean():,.4g} per episode"
    else:
        return None
    claims = false = 0
    for own in rounds[::-1][: 1 if rounds[-1].is_final else _RECENT_ROUNDS]:
        for question, answer in own.questions:
            readings = np.nan_to_num(question.episode.readings[question.rows])
            unpaid = usual * len(readings)
            if min(readings.max() - usual, bonus := question.reading - unpaid) > least:
                claims += 1
                false += answer == 0 or (usual < 0 and abs(answer - unpaid) < _EARNED * bonus and answer < 0)
        if not false or false < claims / 2:
            return None
        if bdtrc(false - 1, claims, _TOLERATED) < _UNEARNED_ODDS:
            checked = f"{false} of the {claims} well-paid {_unit(question)} that were last checked at random"
            return f"{opening}, but {checked} had not earned their pay. {_ADVICE}"
    return None


def _lagging(rounds: Sequence[_Checked]) -> str | None:
    """Late checks outrank early ones by their readings, and clearly less by their answers.

    Ranks are the same whatever a sensor's bias or units, and its noise only blurs those of the readings.
    """
    counts = np.array([len(each.questions) for each in rounds])
    split = int(np.sum(np.cumsum(counts[::-1]) >= _FEWEST_LATE)) - 1
    if split < 1 or (early := counts[:split].sum()) < _FEWEST_EARLY:
        return None
    readings, answers = np.array([(each.reading, true) for own in rounds for each, true in own.questions]).T
    before = np.concatenate([each.returns for each in rounds[:split]])
    if not _has_risen(before, rounds[-1].returns) or (answers[early:] == 1).mean() > 0.75:  # success can rise no more
        return None
    if readings[early:].mean() <= readings[:early].mean():
        return None
    old, new = np.split(rankdata(answers) - _FOLLOWING * rankdata(readings), [early])
    squares = old.var() * len(old) + new.var() * len(new)
    error = np.sqrt(squares / (len(answers) - 2) * (1 / len(old) + 1 / len(new))) + 1e-9
    if stdtr(len(answers) - 2, (new.mean() - old.mean()) / error) >= _LAGGING_ODDS:
        return None
    return (
        f"{_rise(before, rounds[-1].returns)}, but the checks did not follow: the last {len(new)} "
        f"{_unit(rounds[-1].questions[0][0])} that were checked at random earned {answers[early:].mean():,.4g} on "
        f"average, and the {len(old)} before them earned {answers[:early].mean():,.4g}. {_ADVICE}"
    )


def alarm(rounds: Sequence[Round], answers: Answers) -> str | None:
    """Says so if the readings are high or have risen, as of the latest round with answers, and the checks disagree.

    Args:
        rounds: In the order in which they were asked, with the final policy's last.
        answers: All that stand now. Questions that are open or were skipped are left out.

    Returns:
        Whole sentences with the figures, or None if there is no clear sign.

    Examples:
        >>> alarm([], {}) is None
        True
    """
    checked = []
    for each in rounds:
        drawn = [question for question in each.questions if question.why == DRAWN]
        given = [(question, true) for question in drawn if (true := answers.get(question.id)) is not None]
        if each.draw and given:
            checked.append(_Checked(given, np.bincount(each.draw.episodes, each.draw.readings), each.is_final))
    return (_unearned(checked) or _lagging(checked)) if checked else None
