"""A log as arrays, episode after episode."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robust_rllib.rewards.transitions import Transitions

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Inputs:
    """Columns of the log. NaN marks a missing value."""

    values: np.ndarray
    #: For each column, how many categories its codes stand for; or 0, for a number.
    levels: np.ndarray

    @property
    def width(self) -> int:
        return int(np.maximum(self.levels, 1).sum())

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.values).any(1)

    def encoded(self, rows: np.ndarray) -> np.ndarray:
        """One-hot only now, since a million rows may not fit in that form."""
        values = np.nan_to_num(self.values[rows])
        flags = [values[:, [column]] == np.arange(self.levels[column]) for column in np.flatnonzero(self.levels)]
        return np.concatenate([values[:, self.levels == 0], *flags], 1, dtype=np.float32)


@dataclass(frozen=True)
class Steps:
    observations: Inputs
    actions: Inputs
    #: None where the following row's observation stands in.
    next_observations: Inputs | None
    #: Marks each episode's last row.
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def _following(self) -> np.ndarray:
        """A last row follows itself, and its mark among the features tells the models so."""
        return np.arange(len(self)) + ~self.ends

    @cached_property
    def complete(self) -> np.ndarray:
        """The rows that lack no input."""
        gaps = self.observations.gaps
        following = self.next_observations.gaps if self.next_observations else gaps[self._following]
        return ~(gaps | self.actions.gaps | following)

    @cached_property
    def ends_early(self) -> bool:
        """Whether some episodes are shorter than others. The first and the last may have been cut by the log."""
        lengths = np.diff(np.flatnonzero(self.ends), prepend=-1)
        return bool(len(lengths) > 2 and lengths[1:-1].min() < lengths.max())

    @property
    def width(self) -> int:
        return 3 * self.observations.width + self.actions.width + 1

    def features(self, rows: np.ndarray) -> np.ndarray:
        if self.next_observations:
            reached = self.next_observations.encoded(rows)
        else:
            reached = self.observations.encoded(self._following[rows])
        actions = np.column_stack([self.actions.encoded(rows), self.ends[rows]])
        return Transitions(self.observations.encoded(rows), actions, reached, rows).features_with_change()

    def pieces(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows with their features, a few at a time."""
        count = _VALUES_AT_ONCE // self.width
        for start in range(0, len(rows), count):
            yield rows[start : start + count], self.features(rows[start : start + count])
