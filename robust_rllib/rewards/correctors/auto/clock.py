"""When each row happened, for callers that do not say."""

import warnings
from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.transitions import Transitions

MAX_ROWS = 1_000_000
_BYTES = 8


@dataclass
class Clock:
    """It numbers rows as they are learnt from, and knows a stretch of them again by its rewards."""

    rows: int = 0
    latest_rewards: bytes = b""

    def advance(self, fresh: Transitions) -> np.ndarray:
        times, self.rows = self.rows + np.arange(len(fresh), dtype=float), self.rows + len(fresh)
        if (given := fresh.when()) is not None:
            return given.astype(float)
        if self.latest_rewards or not np.isnan(fresh.known()).all():  # only trusted rewards make time matter
            self.latest_rewards = (self.latest_rewards + fresh.rewards.astype(float).tobytes())[-_BYTES * MAX_ROWS :]
        return times

    def times_of(self, batch: Transitions) -> np.ndarray:
        if (given := batch.when()) is not None:
            return given
        held, wanted = self.latest_rewards, batch.rewards.astype(float).tobytes()
        # The batch may begin before the first trusted reward, so its end is what is looked for.
        tail = wanted[-len(held) :]
        place = held.rfind(tail) if held else -1
        if place >= 0 and place % _BYTES == 0:
            return self.rows - (len(held) - place - len(tail)) // _BYTES + np.arange(-len(batch), 0)
        warnings.warn(
            "auto is removing an offset in time, and these rows are no stretch of those it learnt from, so it takes "
            "them to be new. Give every Transitions the keyword `times` to say when its rows happened",
            stacklevel=3,
        )
        return np.full(len(batch), np.inf)
