"""Levels of pay. Each is a kind of well paid step, such as those that pick up a key and are paid 0.3."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

#: So many amounts are each a level of their own, or so many if most of them recur, as a task's subgoals do.
_FEW, _FEW_RECURRING = 4, 10
_GAP = 0.25  # of the best pay beyond the usual. More amounts than that are parted by such gaps
_MARGIN = 0.25  # of a level's width, for amounts that have yet to be seen
_ID_START = "pay-"


def _rounded(readings: np.ndarray) -> np.ndarray:
    """As a replay buffer holds them."""
    return readings.clip(-1e30, 1e30).astype(np.float32)


@dataclass(frozen=True)
class Level:
    """The steps whose reading is from `low` to `high`, and which terminate their episode if and only if `ends`."""

    low: float
    high: float
    ends: bool
    #: What such a step would read without its bonus.
    usual: float = field(default=0, compare=False)

    @property
    def id(self) -> str:
        """Of the follow-up about it, which is the same whichever episode raises it."""
        return f"{_ID_START}{zlib.crc32(repr((self.low, self.high, self.ends)).encode()) % 10**9}"

    def __str__(self) -> str:
        amount = f"{self.low:,.6g}" if self.low == self.high else f"{self.low:,.3g} to {self.high:,.3g}"
        return f"{amount} for a step that {'ends' if self.ends else 'does not end'} the episode"


def is_follow_up(question_id: str) -> bool:
    return question_id.startswith(_ID_START)


def level_of(levels: Sequence[Level], readings: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """For each step, the position of the first level that holds it, or -1."""
    found, readings = np.full(len(readings), -1), _rounded(readings)
    for position, level in reversed(list(enumerate(levels))):
        found[(level.low <= readings) & (readings <= level.high) & (ended == level.ends)] = position
    return found


def levels_in(readings: np.ndarray, ended: np.ndarray, usual: float) -> list[Level]:
    """Levels that hold all of these steps, whose readings must be above the `usual` one."""
    levels = []
    for ends in (False, True):
        amounts, counts = np.unique(_rounded(readings[ended == ends]).astype(float), return_counts=True)
        if not len(amounts):
            continue
        are_few = len(amounts) <= (_FEW_RECURRING if np.median(counts) > 1 else _FEW)
        least_gap = 0 if are_few else _GAP * (amounts[-1] - usual)
        for own in np.split(amounts, np.flatnonzero(np.diff(amounts) >= least_gap) + 1):
            margin = _MARGIN * (own[-1] - own[0])
            low, high = max(own[0] - margin, (usual + own[0]) / 2), own[-1] + margin
            levels.append(Level(float(low), float(high), ends, usual))
    return levels
