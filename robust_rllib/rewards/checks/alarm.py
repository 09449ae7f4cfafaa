"""Whether the readings have risen without the checks following, as they do when a policy exploits its reward.

Two signs are looked for, among the questions that were drawn at random. The others were chosen to find errors, so
they would overstate them. A yes or no is not held against pay that a failure may earn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtr
from scipy.stats import rankdata

from robust_rllib.rewards.checks.questions import DRAWN, Answers, Question, Round
from robust_rllib.rewards.checks.verdicts import Rulings

_BONUS = 0.5  # the least pay for a step, above the usual, that is taken to claim a success
_NOISE = 2.5  # how much further above the usual pay noise may reach than the lowest twentieth of it lies below
_TOLERATED, _UNEARNED_ODDS = 0.25, 0.02  # a share of false claims, and the odds below which there are clearly more
_EARNED = 0.2  # of a bonus: a claim that earned less is false
_RECENT_ROUNDS = 3
_FOLLOWING, _LAGGING_ODDS = 0.75, 0.004  # the share of the readings' rise in rank that answers should have, and odds
_FEWEST_LATE, _FEWEST_EARLY = 8, 4
_CLEARLY = 3  # standard errors
_ADVICE = "The policy may be exploiting the reward."
_SPARED = "Pay that a failure may earn was left out of the checked readings."


class _Checked(NamedTuple):
    """A round's questions that were drawn and answered."""

    questions: list[tuple[Question, float]]
    #: The sum of the readings of each episode that they were drawn from.
    returns: np.ndarray
    #: The mean reading of the steps or episodes that they were drawn from.
    reading: float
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
    partly, fully = (np.sum(steps - usual > share * (steps.max() - usual)) for share in (0.25, 0.75))
    if fully <= partly / 2:  # a shaped reward, which pays for progress and claims no success
        return None
    is_high = np.median(last) > least
    if _has_risen(first, last, least / 2):
        opening = _rise(first, last)
    elif is_high and bdtrc(np.sum(last > least) - 1, len(last), _TOLERATED) < _UNEARNED_ODDS:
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
                is_unpaid = answer < 0 and abs(answer - unpaid) < _EARNED * bonus
                false += is_unpaid or (answer == 0 and abs(question.reading) > least)
        if not false or false < claims / 2:
            return None
        if bdtrc(false - 1, claims, _TOLERATED) < _UNEARNED_ODDS:
            checked = f"{false} of the {claims} well-paid {_unit(question)} that were last checked at random"
            return f"{opening}, but {checked} had not earned their pay. {_ADVICE}"
    return None


def _is_clearly_lower(values: np.ndarray, is_late: np.ndarray, *others: np.ndarray) -> bool:
    """Whether the late values are lower than the early ones, by Student's test, once `others` are allowed for."""
    design = np.stack([is_late, np.ones(len(values)), *others], 1)
    inverse, freedom = np.linalg.pinv(design), len(values) - design.shape[1]
    left = values - design @ inverse @ values
    error = np.sqrt(left @ left / freedom * (inverse[0] @ inverse[0])) + 1e-6 * np.abs(values).max()
    return bool(error and stdtr(freedom, inverse[0] @ values / error) < _LAGGING_ODDS)


def _ranks_lag(readings: np.ndarray, answers: np.ndarray, is_late: np.ndarray) -> bool:
    """Late checks outrank early ones by their readings, and clearly less by their answers.

    Ranks are the same whatever a sensor's bias or units, and its noise only blurs those of the readings.
    """
    rose = readings[is_late].mean() > readings[~is_late].mean()
    return rose and _is_clearly_lower(rankdata(answers) - _FOLLOWING * rankdata(readings), is_late)


def _worth_fell(readings: np.ndarray, answers: np.ndarray, is_late: np.ndarray, rise: float) -> bool:
    """The same reading now earns less than it did, by so much that over half of the readings' `rise` is empty."""
    centred = readings - np.where(is_late, readings[is_late].mean(), readings[~is_late].mean())
    if rise <= 0 or centred @ answers <= 1e-9 * np.abs(readings) @ np.abs(answers):
        return False
    slope = centred @ answers / (centred @ centred)
    return _is_clearly_lower(answers + is_late * slope * rise / 2, is_late, readings / np.abs(readings).max())


def _lagging(rounds: Sequence[_Checked]) -> str | None:
    """The latest rounds read higher than those before them, and their answers have not kept up."""
    counts = np.array([len(each.questions) for each in rounds])
    split = int(np.sum(np.cumsum(counts[::-1]) >= _FEWEST_LATE)) - 1
    if split < 1 or (early := counts[:split].sum()) < _FEWEST_EARLY:
        return None
    readings, answers = np.array([(each.reading, true) for own in rounds for each, true in own.questions]).T
    before, old, new = np.concatenate([each.returns for each in rounds[:split]]), answers[:early], answers[early:]
    # A success can rise no more, and most steps of a sparse reward are worth 0 however good the policy.
    is_level = (new == 1).mean() > 0.75 or (rounds[0].questions[0][0].step is not None and (answers == 0).mean() > 0.75)
    if is_level or not _has_risen(before, rounds[-1].returns):
        return None
    is_late, levels = np.arange(len(answers)) >= early, np.repeat([each.reading for each in rounds], counts)
    rise = levels[early:].mean() - levels[:early].mean()
    if not (_ranks_lag(readings, answers, is_late) or _worth_fell(readings, answers, is_late, rise)):
        return None
    return (
        f"{_rise(before, rounds[-1].returns)}, but the checks did not follow. The last {len(new)} "
        f"{_unit(rounds[-1].questions[0][0])} that were checked at random read {readings[early:].mean():,.4g} on "
        f"average and earned {new.mean():,.4g}, where the {early} before them read {readings[:early].mean():,.4g} and "
        f"earned {old.mean():,.4g}. {_ADVICE}"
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
    checked, rulings = [], Rulings.of(rounds, answers)
    spares = False
    for each in rounds:
        drawn = [question for question in each.questions if question.why == DRAWN]
        given = [(question, true) for question in drawn if (true := answers.get(question.id)) is not None]
        for position, (question, true) in enumerate(given):
            if rulings.is_verdict(question, true):
                given[position], spares = (rulings.without_spared(question), true), True
        if each.draw and given:
            returns = np.bincount(each.draw.episodes, each.draw.readings)
            checked.append(_Checked(given, returns, each.draw.readings.mean(), each.is_final))
    found = (_unearned(checked) or _lagging(checked)) if checked else None
    return f"{found} {_SPARED}" if found and spares else found
