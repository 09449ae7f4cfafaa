"""One corrector, and the steps on their way to it from every wrapper that shares it."""

import weakref
from collections import defaultdict
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Corrector, corrected_by
from robust_rllib.rewards.transitions import Transitions, require_readings

_NOW = np.finfo(float).max  # a step being taken is later than any that was learnt from
#: A step's value of each of `_FIELDS`.
Row = tuple[Any, ...]
_FIELDS = (
    *("observations", "actions", "next_observations", "rewards", "trusted"),
    *("terminated", "truncated", "previous_rewards"),
)


class SharedCorrector:
    """Corrects each step as it comes, and has the corrector learn from it only afterwards."""

    def __init__(self, corrector: Corrector, update_every: int) -> None:
        self.corrector, self.update_every = corrector, update_every
        self.trusted_steps = self._copies = 0
        self._has_updated = False
        self._pending: dict[int, list[Row]] = defaultdict(list)
        self._pending_count = 0

    def enrol(self, copies: int) -> np.ndarray:
        """A number for each, by which its steps are kept in sequence."""
        self._copies += copies
        return np.arange(self._copies - copies, self._copies)

    def correct(self, columns: list[np.ndarray], copies: np.ndarray, learn: bool) -> np.ndarray:
        """`columns` are those of a `Row`, with an entry for each of the `copies`."""
        observed, trusted = columns[3:5]
        require_readings("reward", observed, self.corrector.fills_missing)
        shown = [column.copy() for column in columns]  # a user's corrector may work in place
        if not self._has_updated and self._pending_count and np.isnan(observed).any():
            # With nothing learnt, a gap is filled from the readings beside it.
            shown = [np.concatenate(pair) for pair in zip(self._pending_columns(), shown, strict=True)]
        rewards = corrected_by(self.corrector, _transitions(shown, times=np.full(len(shown[0]), _NOW)))
        self.trusted_steps += int(np.count_nonzero(~np.isnan(trusted)))
        if learn:
            for copy, row in zip(copies.tolist(), zip(*columns, strict=True), strict=True):
                self._pending[copy].append(row)
            self._pending_count += len(copies)
            if self._pending_count >= self.update_every:
                self.corrector.update(_transitions(self._pending_columns()))
                self._pending, self._pending_count, self._has_updated = defaultdict(list), 0, True
        return rewards[-len(copies) :]

    def _pending_columns(self) -> list[np.ndarray]:
        """Copy after copy: correctors tell lasting errors from noise by their neighbours in time."""
        rows = [row for copy in sorted(self._pending) for row in self._pending[copy]]
        return [np.array(column) for column in zip(*rows, strict=True)]

    def get_state(self) -> dict[str, Any]:
        return {
            "corrector": self.corrector.get_state(),
            "pending": dict(self._pending),
            "has_updated": self._has_updated,
            "trusted_steps": self.trusted_steps,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.corrector.set_state(state["corrector"])
        self._pending, self._has_updated = defaultdict(list, state["pending"]), state["has_updated"]
        self._pending_count = sum(map(len, self._pending.values()))
        self.trusted_steps = state["trusted_steps"]


def _transitions(columns: list[np.ndarray], times: np.ndarray | None = None) -> Transitions:
    fields: dict[str, Any] = dict(zip(_FIELDS, columns, strict=True))
    if np.isnan(fields["trusted"]).all():
        fields["trusted"] = None
    return Transitions(**fields, times=times)


# By identity, since a user's corrector need not be hashable. Each keeps its corrector alive, so no id is reused.
_in_use: weakref.WeakValueDictionary[int, SharedCorrector] = weakref.WeakValueDictionary()


def shared_corrector(corrector: Corrector, update_every: int) -> SharedCorrector:
    shared = _in_use.setdefault(id(corrector), SharedCorrector(corrector, update_every))
    if shared.update_every != update_every:
        raise InputError(
            f"this corrector already learns every {shared.update_every:,} steps in another CorrectedEnv. "
            "Give those that share it the same update_every."
        )
    return shared
