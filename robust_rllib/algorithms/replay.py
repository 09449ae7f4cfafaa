"""A replay buffer of plain arrays."""

from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

from robust_rllib.connectors.columns import Batch, take

_STORED = (Columns.OBS, Columns.ACTIONS, Columns.NEXT_OBS, Columns.REWARDS, Columns.TERMINATEDS)


class ReplayBuffer:
    """Holds the last `capacity` steps with their observed rewards. Steps are numbered as they arrive."""

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self._capacity, self._rng = capacity, rng
        self._columns: Batch = {}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self._capacity)

    def add(self, batch: Batch) -> None:
        if not self._columns:  # zeroed pages take no memory until they are written
            self._columns = {
                name: np.zeros((self._capacity, *batch[name].shape[1:]), batch[name].dtype) for name in _STORED
            }
        count = len(batch[Columns.REWARDS])
        rows = np.arange(self.added, self.added + count) % self._capacity
        for name, column in self._columns.items():
            column[rows] = batch[name]
        self.added += count

    def draw(self, count: int) -> np.ndarray:
        """The numbers of `count` held steps, uniformly and with replacement."""
        return self._rng.integers(self.added - len(self), self.added, count)

    def since(self, step: int) -> np.ndarray:
        """The numbers of the held steps, from that one on."""
        return np.arange(max(step, self.added - len(self)), self.added)

    def get(self, steps: np.ndarray) -> Batch:
        return take(self._columns, steps % self._capacity)

    def get_state(self) -> dict[str, Any]:
        """The arrays are views, not copies: save the state before adding more."""
        columns = take(self._columns, slice(len(self)))
        return {"columns": columns, "added": self.added, "rng": self._rng.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        self._columns, self.added = {}, 0
        if state["columns"]:
            self.add(state["columns"])
        if len(self) != min(state["added"], self._capacity) or self.added > self._capacity:
            raise ValueError("the checkpoint was made with another buffer_capacity; restore it with that one")
        self.added = state["added"]
        self._rng.bit_generator.state = state["rng"]
