"""The rows whose true reward is known."""

import copy
from typing import Any

import numpy as np

from robust_rllib.rewards.checks.randomness import is_too_many
from robust_rllib.rewards.transitions import Rows, Transitions
from robust_rllib.spec.seeding import stream

FEWEST_ROWS, MAX_ROWS = 10, 2000
_GROWTH = 0.1  # of the sample, between two fits


class TrustedSample:
    """In the order of their arrival. Beyond `MAX_ROWS`, the newest half stays, with a random part of the rest."""

    def __init__(self) -> None:
        self.rows, self.true, self.times = Rows.bare(np.zeros(0), np.zeros(0)), np.zeros(0), np.zeros(0)
        #: How many rows were ever added.
        self.seen = 0
        self._fitted_at = 0
        self._steps = self._last_steps = 0  # trusted or not

    def __len__(self) -> int:
        return len(self.true)

    def add(self, fresh: Transitions, times: np.ndarray) -> None:
        self._steps, self._last_steps = self._steps + len(fresh), self._last_steps + int(fresh.ends.sum())
        rows = np.flatnonzero(~np.isnan(fresh.known()))
        if not len(rows):
            return
        columns = [*Rows.of(fresh).take(rows), fresh.known()[rows], times[rows]]
        if self.seen:
            columns = [np.concatenate(pair) for pair in zip([*self.rows, self.true, self.times], columns, strict=True)]
        self.seen += len(rows)
        kept = np.arange(len(columns[0]))
        if len(kept) > MAX_ROWS:
            half = MAX_ROWS // 2
            older = stream(0, "trusted sample", self.seen).choice(kept[:-half], half, replace=False)
            kept = np.append(np.sort(older), kept[-half:])
        *remembered, self.true, self.times = (column[kept] for column in columns)
        self.rows = Rows(*remembered)

    @property
    def is_of_last_steps(self) -> bool:
        """Whether most rows end an episode, and not by chance. Such a sample says little of the other steps."""
        last = self.rows.ends.sum()
        return bool(last > len(self) / 2) and is_too_many(last, len(self), self._last_steps / max(self._steps, 1))

    def take_if_grown(self) -> bool:
        """True once for each tenth by which it grows, so that fits follow the rows and not the calls."""
        grown = len(self) >= FEWEST_ROWS and self.seen - self._fitted_at >= _GROWTH * len(self)
        if grown:
            self._fitted_at = self.seen
        return grown

    def get_state(self) -> dict[str, Any]:
        return copy.deepcopy(vars(self) | {"rows": self.rows._asdict()})

    def set_state(self, state: dict[str, Any]) -> None:
        state = copy.deepcopy(state)
        if "rows" in state:
            state["rows"] = Rows(**state["rows"])
        else:  # format 5
            state["rows"] = Rows.bare(state.pop("features"), state.pop("observed"))
        vars(self).update(state)
