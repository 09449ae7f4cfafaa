"""Chooses a way to correct by its errors on the trusted rewards.

A method is a starting point, such as the repaired readings, plus an offset that is learnt from those rewards.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.trees import Trees, extra_trees

AS_READ, REPAIRED, MRC, MODE = "the readings", "the repaired readings", "MRC", "MRC's mode"
NOTHING = "trees that ignore the readings"
#: Those five names are in checkpoints. These are for a reader.
_IN_WORDS = {
    AS_READ: AS_READ,
    REPAIRED: REPAIRED,
    MRC: "the readings with their outliers replaced",
    MODE: "the most likely rewards",
    NOTHING: "a prediction from the state and the action alone",
}
_WINDOWS = (3, 15, 2001)  # trusted rewards in a running median; the last makes it a constant
_MARGIN = 0.25  # of a range's width
_FEWEST_ALIKE = 3

_SIGNIFICANCE = 2.5  # standard errors
_CLEAR_WIN = 0.25  # of the error: MRC or its mode then needs no significance, as rare faults give none
_GOOD_ENOUGH = 0.005  # of the trusted rewards' standard deviation
_EXPLAINED = 0.2  # of the trusted rewards' variance


class Starts(NamedTuple):
    """What every method reads."""

    features: np.ndarray
    times: np.ndarray
    #: Each starting point's rewards.
    starts: dict[str, np.ndarray]
    modes: np.ndarray
    #: Whether MRC took the reading for a true reward.
    is_signal: np.ndarray

    @classmethod
    def of(cls, readings: Readings, repaired: np.ndarray, times: np.ndarray) -> "Starts":
        """`repaired` is what the rewards would be without trusted ones."""
        opinion = readings.opinion
        starts = {
            AS_READ: np.where(opinion.missing, repaired, readings.values),
            REPAIRED: repaired,
            MRC: opinion.corrected,
            MODE: np.where(opinion.is_signal, opinion.modes, opinion.corrected),
            NOTHING: np.zeros(len(readings)),
        }
        return cls(readings.features, times, starts, opinion.modes, opinion.is_signal)

    def for_trees(self, start: str) -> np.ndarray:
        if start == NOTHING:
            return self.features
        read = self.starts[AS_READ]
        views = np.clip([read, self.modes, read - self.modes, read - self.starts[MRC]], -1e30, 1e30)
        return np.concatenate([views.T, self.features], 1, dtype=np.float32)


def _running_median(times: np.ndarray, errors: np.ndarray, window: int, at: np.ndarray) -> np.ndarray:
    order = np.argsort(times, kind="stable")
    if window >= len(times):
        return np.full(len(at), np.median(errors))
    return np.interp(at, times[order], median_filter(errors[order], window, mode="mirror"))


@dataclass(frozen=True)
class Method:
    start: str
    #: Of an offset in time.
    window: int = 0
    #: Of an offset by transition.
    forest: Trees | None = None

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Method":
        return cls(state["start"], state["window"], state["forest"] and Trees(**state["forest"]))

    @property
    def name(self) -> str:
        if self.window:
            offset = "a constant offset" if self.window == _WINDOWS[-1] else "an offset that changes with time"
            return f"{_IN_WORDS[self.start]} plus {offset}"
        if self.forest and self.start != NOTHING:
            return f"{_IN_WORDS[self.start]} plus an offset that depends on the state and the action"
        return _IN_WORDS[self.start]

    def follows_time(self, trusted_rows: int) -> bool:
        """Whether its offset depends on when a row happened. A window over all the trusted rows gives a constant."""
        return 0 < self.window < trusted_rows

    @property
    def may_erase_rare_rewards(self) -> bool:
        """Whether it could erase a rare true reward that MRC would keep."""
        return self.start in (MODE, NOTHING) or self.forest is not None

    def __call__(self, rows: Starts, trusted: Starts, true: np.ndarray) -> np.ndarray:
        rewards = rows.starts[self.start]
        if self.window:
            rewards = rewards + _running_median(
                trusted.times, true - trusted.starts[self.start], self.window, rows.times
            )
        if self.forest:
            rewards = rewards + self.forest.predict(rows.for_trees(self.start))
        if not self.may_erase_rare_rewards:
            return rewards
        return np.where(_is_vouched(rows, trusted), rewards, rows.starts[REPAIRED])


def _is_vouched(rows: Starts, trusted: Starts) -> np.ndarray:
    """Whether a row's mode, and its reading's distance from it, are like some trusted rows' of the same verdict."""
    vouched = np.zeros(len(rows.modes), bool)
    new, known = (np.array([each.modes, each.starts[AS_READ] - each.modes]) for each in (rows, trusted))
    margins = _MARGIN * np.ptp(known, axis=1, keepdims=True)
    for verdict in (False, True):
        if (alike := known[:, trusted.is_signal == verdict]).shape[1] >= _FEWEST_ALIKE:
            low, high = alike.min(1, keepdims=True) - margins, alike.max(1, keepdims=True) + margins
            vouched |= (rows.is_signal == verdict) & ((new >= low) & (new <= high)).all(0)
    return vouched


def candidates(trusted: Starts, true: np.ndarray, seed: int) -> Iterator[tuple[Method, np.ndarray]]:
    """Each method, simplest first, with its rewards for the trusted rows from fits that left those rows out."""
    starts = (AS_READ, REPAIRED, MRC, MODE)
    for start in starts:
        yield Method(start), trusted.starts[start]
    even = np.argsort(np.argsort(trusted.times, kind="stable")) % 2 == 0
    for window in reversed(_WINDOWS):
        for start in starts:
            rewards, errors = trusted.starts[start].copy(), true - trusted.starts[start]
            for held in (even, ~even):
                rewards[held] += _running_median(trusted.times[~held], errors[~held], window, trusted.times[held])
            yield Method(start, window), rewards
    for start in (AS_READ, MODE, NOTHING):
        forest, offsets = extra_trees(trusted.for_trees(start), true - trusted.starts[start], seed)
        yield Method(start, forest=forest), trusted.starts[start] + offsets


def _beats(errors: np.ndarray, incumbent: np.ndarray) -> bool:
    gains = np.abs(incumbent) - np.abs(errors)
    gains = np.minimum(gains, np.quantile(np.abs(gains), 0.99, method="higher"))
    return bool(gains.mean() > _SIGNIFICANCE * gains.std() / np.sqrt(len(gains)))


def _erases(errors: np.ndarray, true: np.ndarray) -> bool:
    return bool(np.mean(errors**2) > (1 - _EXPLAINED) * true.var() > 0)


def choose(trusted: Starts, true: np.ndarray, seed: int, last: Method | None) -> Method:
    """`last` is the previous choice."""
    best, errors = Method(REPAIRED), trusted.starts[REPAIRED] - true
    as_read = trusted.starts[AS_READ] - true
    # On a tie the repairs stand: checks that met no fault say nothing against them.
    if np.abs(as_read).sum() < np.abs(errors).sum() or as_read @ as_read < errors @ errors:
        best, errors = Method(AS_READ), as_read
    for method, rewards in candidates(trusted, true, seed):
        if np.abs(errors).mean() <= _GOOD_ENOUGH * true.std():
            break
        rival = rewards - true
        # The absolute error alone would favour erasing a gamble, or a sparse reward that comes late.
        if rival @ rival > errors @ errors:
            continue
        if method.may_erase_rare_rewards and _erases(rival, true):
            # With one or two goals among them, new trees fail by chance. The last ones stay while they keep the goals.
            if not (last and last.forest and last.name == method.name):
                continue
            if _erases(last(trusted, trusted, true) - true, true):
                continue
            method = last
        learns_nothing = not (method.window or method.forest)
        if _beats(rival, errors) or (learns_nothing and np.abs(rival).sum() < _CLEAR_WIN * np.abs(errors).sum()):
            best, errors = method, rival
    return best
