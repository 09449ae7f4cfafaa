"""The true return, estimated from a random sample of true rewards.

Any guess at the rewards will do, if it was made without the sample: its mean error there takes out its bias. This is
the difference estimator of survey sampling, also known as prediction-powered inference. `estimate` applies it to a
draw of checks, and `estimate_return` to running sums over training. Both get their interval from `_interval`.

An interval allows for errors that the sample has missed, but not for a true reward far beyond zero, every reading and
every answer. Readings narrow it only where there are more episodes than checks. With single steps it can be wider than
that of random checks alone, and it assumes that no episode earns more than the best was paid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from robust_rllib.rewards.checks.draws import Draw
from robust_rllib.rewards.checks.questions import Answers, Round
from robust_rllib.rewards.checks.verdicts import Rulings

LEVEL = 0.95
_MISSED = 3.3  # a sample that should hold this many errors of some kind holds none about one time in 27
_LEAN = 0.8  # of a score interval's shift towards the long tail. All of it would leave the other end too short
_UNEQUAL = 1.5  # changes whose sizes differ as an exponential's do add up to this much more than if all were alike
_LUCK = 3  # degrees of freedom that a slope is charged: the best of several fits looks better than it is
_MANY = 100  # checks
_FEWEST_FOR_A_SLOPE, _FEWEST_FOR_A_SKEW, _FEWEST_CHECKED_CHANGES = 8, 15, 5


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class _Spread(NamedTuple):
    """Of an estimate, as its sample shows it."""

    variance: float
    third_moment: float
    freedom: float
    #: For a success rate, whose variance follows from its value: how many checks at random would give this one.
    binary: float = 0


class _Room(NamedTuple):
    """How far errors that the sample has missed could move an estimate in one direction."""

    #: If every unit were wrong in that direction.
    total: float = 0
    #: What one such error would do to the estimate, if it were checked.
    each: float = 0
    #: From readings of a size that no check has met, and that may all be right.
    untested: float = 0


def _interval(value: float, spread: _Spread, down: _Room, up: _Room) -> Interval:
    """A score interval, which leans towards the errors' long tail, and reaches at least as far as missed errors do."""
    tail = (1 + LEVEL) / 2
    square = float(ndtri(tail) if spread.binary else stdtrit(spread.freedom, tail)) ** 2
    shrink = 1 + square / spread.binary if spread.binary else 1
    shift = square * spread.third_moment / spread.variance / 2 / shrink if spread.variance > 0 else 0
    half = math.sqrt(square * spread.variance / shrink + shift**2)
    below, above = (
        max(seen + room.untested, min(seen + room.total, _MISSED * room.each))
        for seen, room in ((half - _LEAN * shift, down), (half + _LEAN * shift, up))
    )
    return Interval(float(value), float(value - below), float(value + above))


def _plausible(answers: np.ndarray, readings: np.ndarray) -> tuple[float, float]:
    """The range of an answer that is unknown. Where all are the same, only the readings suggest what else it may be."""
    if not np.ptp(answers):
        answers = np.concatenate([answers, readings, [0]])
    return (float(answers.min()), float(answers.max())) if answers.any() else (0, 1)


def _widened(low: float, high: float, earlier: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """A few answers that lie close together do not rule out a failure that none of them met.

    So an unknown answer may be 0. It may also be off by as much as an `earlier` one was, as far as that one went.
    """
    lower = (max(answer, low + answer - reading) for answer, reading in earlier)
    higher = (min(answer, high + answer - reading) for answer, reading in earlier)
    return min([low, 0, *lower]), max([high, *higher])


def _are_successes(draw: Draw, answers: np.ndarray, pays_failures: bool) -> bool:
    """Whether every answer would be 0 or 1, and not just those that were given."""
    if not np.isin(answers[~np.isnan(answers)], (0, 1)).all():
        return False
    beyond = (draw.readings < 0) | (draw.readings > 1)
    if pays_failures or not beyond.any():
        return True
    # A bonus of another size may be what a success is worth, until some answer is 1.
    is_bonus = not np.nansum(answers) and not np.ptp(draw.readings[draw.readings != 0])
    return bool(beyond[draw.picked[~np.isnan(answers)]].any()) and not is_bonus


class _Fit(NamedTuple):
    """Each unit's answer, as a line through the checked ones predicts it."""

    #: Level beyond the guesses that were checked.
    predictions: np.ndarray
    #: What the line would add if it went on.
    beyond: np.ndarray
    value: float
    spread: _Spread


def _fit(draw: Draw, answers: np.ndarray, guesses: np.ndarray, successes: bool) -> _Fit:
    """The slope comes from the answers, so guesses may be in any units, and count for nothing if they tell nothing."""
    weights, checked = 1 / draw.chances[draw.picked], guesses[draw.picked]
    centre, level = np.average(checked, weights=weights), np.average(answers, weights=weights)
    slope, leverages = 1.0, np.zeros(len(answers))
    if np.ptp(checked):
        pulls = weights * (checked - centre) / (weights @ (checked - centre) ** 2)
        slope, leverages = pulls @ (answers - level), pulls * (checked - centre) + _LUCK / len(answers)
    tested = guesses.clip(checked.min(), checked.max())
    predictions = level + slope * (tested - centre)
    if not successes:
        leverages = leverages + weights / weights.sum()
    # Episodes are independent, so the spread of their estimated returns holds both the pool's error and the checks'.
    parts = predictions.copy()
    parts[draw.picked] += weights * (answers - predictions[draw.picked]) / np.sqrt(1 - leverages.clip(max=0.75))
    returns = np.bincount(draw.episodes, parts)
    deviations, count = (returns - returns.mean()) / len(returns), weights.sum() ** 2 / (weights @ weights)
    variance, freedom = deviations @ deviations, max(min(count, len(returns)) - 1, 1)
    value, binary = predictions.sum() / len(returns), 0
    if len(parts) > len(returns):
        variance *= len(returns) / (len(returns) - 1)
    elif successes and variance:
        # Few answers of 0 or 1 allow only a few intervals, whose coverage would dip to 93% at some rates.
        variance *= 1 + max(_LUCK / count - _LUCK / _MANY, 0)
        binary = max(count, value * (1 - value) / variance)
    third_moment = np.sum(deviations**3) if binary or len(returns) >= _FEWEST_FOR_A_SKEW else 0
    return _Fit(predictions, slope * (guesses - tested), value, _Spread(variance, third_moment, freedom, binary))


def _answered(draw: Draw, answers: np.ndarray, low: float, high: float, successes: bool) -> Interval:
    """With every answer known, and any other unit's taken to lie between `low` and `high`."""
    predictors = (draw.guesses, rankdata(draw.guesses), draw.readings) if len(answers) >= _FEWEST_FOR_A_SLOPE else ()
    fits = [_fit(draw, answers, each, successes) for each in (np.zeros(len(draw.guesses)), *predictors)]
    best, episodes = min(fits, key=lambda each: each.spread.variance), draw.episodes.max() + 1
    rooms = []
    for sign, end in ((-1, low), (1, high)):
        room = (sign * (end - best.predictions)).clip(0)
        beyond = [np.minimum(sign * each.beyond, room if successes else np.inf).clip(0) for each in fits]
        # These are few, so the policy may well have more of them than these episodes do.
        untested = max(each.sum() + _MISSED * np.linalg.norm(each) for each in beyond)
        each = room @ (room / draw.chances) / (room.sum() or 1)
        rooms.append(_Room(room.sum() / episodes, each / episodes, untested / episodes))
    if len(draw.episodes) > episodes:
        # A few steps cannot rule out a reward on many others. No episode is taken to earn more than the best was paid.
        paid = [np.bincount(draw.episodes, each).max() for each in (draw.readings, best.predictions)]
        most = max(*paid, high if successes else -np.inf)
        rooms[1] = rooms[1]._replace(total=min(rooms[1].total, max(most - best.value, 0)))
    return _interval(best.value, best.spread, *rooms)


def estimate(
    draw: Draw, answers: np.ndarray, pays_failures: bool = False, earlier: Sequence[tuple[float, float]] = ()
) -> Interval | None:
    """The mean true return of the policy that played the episodes of a draw, with its 95% interval.

    Args:
        draw: Which steps or episodes were picked, and with what chances.
        answers: The true reward or return of each of `draw.picked`, with NaN for one that is open or was skipped.
            Each end of the interval assumes the worst of those.
        pays_failures: Whether a failure can rightly be paid. Answers of 0 and 1 then count successes, and not pay.
        earlier: The answer and the reading of each other check. They show what errors the draw may have missed.

    Returns:
        None with fewer than two answers or episodes, or if over half of the answers are missing. Where the answers
        are successes and failures, it is a success rate, and lies between 0 and 1.

    Examples:
        >>> from robust_rllib.rewards.checks.draws import draw
        >>> paid = np.ones(200)
        >>> drawn = draw(np.arange(200), paid, paid, 25, np.random.default_rng(0))
        >>> [round(each, 2) for each in estimate(drawn, np.zeros(25))]
        [0.0, 0.0, 0.13]
    """
    known, episodes = ~np.isnan(answers), draw.episodes.max() + 1
    if known.sum() < max(2, len(answers) / 2) or episodes < 2:
        return None
    successes = _are_successes(draw, answers, pays_failures)
    low, high = (0, 1) if successes else _widened(*_plausible(answers[known], draw.readings), earlier)
    if known.all():
        found = _answered(draw, answers, low, high, successes)
    else:
        given = Draw(draw.episodes, draw.readings, draw.guesses, draw.chances * known.mean(), draw.picked[known])
        # A missing answer may also be just what its reading says, or nothing at all.
        readings = draw.readings[draw.picked] * (not successes)
        worst, best = (
            _answered(draw, np.where(known, answers, pick(pick(readings, 0), end)), low, high, successes)
            for pick, end in ((np.minimum, low), (np.maximum, high))
        )
        value = sorted([worst.value, _answered(given, answers[known], low, high, successes).value, best.value])[1]
        found = Interval(value, min(worst.low, best.low), max(worst.high, best.high))
    if not successes:
        return found
    # Steps add up to a success rate if no episode is paid twice, unless the checks found more than that allows.
    is_rate = (
        len(draw.episodes) == episodes or max(np.bincount(draw.episodes, draw.readings).max(), found.value) < 1.001
    )
    return Interval(*np.clip(found, 0, 1 if is_rate else np.inf).tolist())


def estimate_of(final: Round, rounds: Sequence[Round], answers: Answers) -> Interval | None:
    """`estimate` for the `final` round's draw, with what all the `rounds` and their `answers` show."""
    if not final.draw:
        return None
    others = (question for each in rounds if each.name != final.name for question in each.questions)
    earlier = [(answer, each.reading) for each in others if (answer := answers.get(each.id)) is not None]
    return estimate(final.draw, final.drawn_answers(answers), bool(Rulings.of(rounds, answers).ruled(1)), earlier)


class Tally(NamedTuple):
    """Sums over steps, so that tallies add. Those with a default are unknown in the checkpoints of earlier releases."""

    steps: float
    guessed: float
    trusted: float
    error: float
    squared_error: float
    #: Trusted steps on which the guess departs from the observed reward.
    checked_changes: float
    cubed_error: float = math.nan
    squared_guess: float = math.nan
    #: The squares and cubes of how far the observed reward lies below the guess, and then above it.
    squared_below: float = math.nan
    cubed_below: float = math.nan
    squared_above: float = math.nan
    cubed_above: float = math.nan


class Extremes(NamedTuple):
    """Of the guessed and trusted rewards, of the observed ones, and of the trusted ones alone."""

    low: float
    high: float
    observed_low: float
    observed_high: float
    trusted_low: float = math.nan
    trusted_high: float = math.nan


def tallies(observed: np.ndarray, guessed: np.ndarray, trusted: np.ndarray, least_change: float) -> np.ndarray:
    """A `Tally` for each step, as rows."""
    guessed = guessed.astype(float)
    known, errors, changes = ~np.isnan(trusted), np.nan_to_num(trusted - guessed), np.nan_to_num(observed - guessed)
    changed, below, above = known & (np.abs(changes) > least_change), (-changes).clip(0), changes.clip(0)
    columns = [np.ones_like(guessed), guessed, known, errors, errors**2, changed, errors**2 * errors, guessed**2]
    return np.stack([*columns, below**2, below**2 * below, above**2, above**2 * above], 1)


def extremes(observed: np.ndarray, guessed: np.ndarray, trusted: np.ndarray) -> Extremes:
    groups = np.append(guessed, trusted), np.append(guessed, observed), trusted
    return Extremes(*(float(pick.reduce(each)) for each in groups for pick in (np.fmin, np.fmax)))


def mean_return(tally: Tally, episodes: float) -> float:
    return (tally.guessed + tally.steps * tally.error / tally.trusted) / episodes


def _tallied(tally: Tally, divisor: float, down: _Room, up: _Room, least_spread: float = 0) -> Interval:
    """The rooms are those of a step's mean reward. The errors' standard deviation is at least `least_spread`."""
    count, mean, unchecked = tally.trusted, tally.error / tally.trusted, 1 - tally.trusted / tally.steps
    squares = tally.squared_error - count * mean**2
    squares *= squares > 1e-9 * tally.squared_error  # rounding
    cubes = np.nan_to_num(tally.cubed_error - 3 * mean * squares - count * mean**3)
    variance, cubes = max(squares / (count - 1), least_spread**2), cubes * (not least_spread)
    spread = _Spread(unchecked * variance / count, unchecked**2 * cubes / count**3, count - 1)
    down, up = (
        room._replace(each=room.each * unchecked, untested=room.untested * bool(unchecked)) for room in (down, up)
    )
    found = _interval(mean_return(tally, tally.steps), spread, down, up)
    return Interval(*(float(each * tally.steps / divisor) for each in found))


def estimate_mean(tally: Tally, divisor: float, span: float) -> Interval:
    """The sum over all steps, divided. `span` is the largest error that a guess could plausibly have."""
    room = _Room(span, span / tally.trusted)
    if math.isnan(tally.cubed_error):  # the long tail may be on either side
        room = _Room(untested=_MISSED * room.each * (1 - tally.trusted / tally.steps))
    return _tallied(tally, divisor, room, room)


def estimate_return(tally: Tally, episodes: int, seen: Sequence[Extremes]) -> Interval | None:
    """The mean over these whole episodes, with its interval. None with fewer than two trusted rewards."""
    if tally.trusted < 2:
        return None
    ends = np.array([Extremes(*each) for each in seen])
    if math.isnan(tally.cubed_error):
        believed = 2 if tally.checked_changes >= _FEWEST_CHECKED_CHANGES else 4
        return estimate_mean(tally, episodes, np.ptp(ends[:, :believed]))
    answers = ends[:, 4:][~np.isnan(ends[:, 4:])]
    low, high = _plausible(answers if len(answers) else ends[:, :2].ravel(), ends[:, :4].ravel())
    mean, guess = mean_return(tally, tally.steps), tally.guessed / tally.steps
    variance, rooms = max(tally.squared_guess / tally.steps - guess**2, 0), []
    changes = (tally.squared_below, tally.cubed_below), (tally.squared_above, tally.cubed_above)
    for room, (squares, cubes) in zip((max(mean - low, 0), max(high - mean, 0)), changes, strict=True):
        # The corrector's largest changes, as if all were of one size. Until some are checked, they may all be wrong.
        size, count = (cubes / squares, squares * (squares / cubes) ** 2) if cubes else (0, 0)
        untested = _UNEQUAL * size * count / tally.steps * (count * tally.trusted / tally.steps < _MISSED)
        rooms.append(_Room(room, (room + variance / room) / tally.trusted if room else 0, untested))
    # Guesses that vary more than rewards in that range can must have errors, whether or not the sample shows them.
    return _tallied(tally, episodes, rooms[0], rooms[1], max(math.sqrt(variance) - (high - low) / 2, 0))
