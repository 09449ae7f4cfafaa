"""A replay buffer of plain arrays."""

from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

from robust_rllib.connectors.columns import PREVIOUS_REWARDS, TIME, TRUSTED, Batch, take
from robust_rllib.errors import InputError

_STORED = (Columns.OBS, Columns.ACTIONS, Columns.NEXT_OBS, Columns.REWARDS, Columns.TERMINATEDS)
#: Stored from format 6 on. Each is given with what stands for it in the steps of an earlier checkpoint.
_STORED_LATER = {Columns.TRUNCATEDS: False, PREVIOUS_REWARDS: np.nan}
_PIXELS = {Columns.OBS: "pixels", Columns.NEXT_OBS: "new_pixels"}


class ReplayBuffer:
    """Holds the last `capacity` steps with their observed rewards. Steps are numbered as they arrive.

    The observations' `byte_columns` are held apart, as uint8.
    """

    def __init__(self, capacity: int, rng: np.random.Generator, byte_columns: np.ndarray | None = None) -> None:
        self._capacity, self._rng = capacity, rng
        self._bytes = byte_columns if byte_columns is not None and byte_columns.any() else None
        self._columns: Batch = {}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self._capacity)

    def add(self, batch: Batch) -> None:
        packed = {name: batch[name] for name in (*_STORED, *_STORED_LATER, TRUSTED, TIME) if name in batch}
        if self._bytes is not None:
            for name, pixels in _PIXELS.items():
                packed |= {name: batch[name][:, ~self._bytes], pixels: batch[name][:, self._bytes].astype(np.uint8)}
        self._write(packed)

    def _allocate(self, like: Batch) -> None:
        try:  # zeroed pages take no memory until they are written
            self._columns = {name: np.zeros((self._capacity, *like[name].shape[1:]), like[name].dtype) for name in like}
        except MemoryError:
            gigabytes = self._capacity * sum(column[:1].nbytes for column in like.values()) / 1e9
            raise InputError(
                f"a replay buffer of {self._capacity:,} steps takes {gigabytes:,.0f} GB, which this machine does not "
                "have. Lower algorithm.buffer_capacity."
            ) from None

    def _write(self, batch: Batch) -> None:
        if not self._columns:
            self._allocate(batch)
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
        places = steps % self._capacity
        batch = {name: column.take(places, 0) for name, column in self._columns.items()}  # indexing is slower
        if self._bytes is not None:
            for name, pixels in _PIXELS.items():
                rows = np.empty((len(steps), len(self._bytes)), np.float32)
                rows[:, self._bytes], rows[:, ~self._bytes] = batch.pop(pixels), batch[name]
                batch[name] = rows
        return batch

    def get_state(self) -> dict[str, Any]:
        """The arrays are views, not copies: save the state before adding more."""
        columns = take(self._columns, slice(len(self)))
        return {"columns": columns, "added": self.added, "rng": self._rng.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        self._columns, self.added = {}, 0
        if columns := state["columns"]:
            count = len(columns[Columns.REWARDS])
            self._write({name: np.full(count, unknown) for name, unknown in _STORED_LATER.items()} | columns)
        if len(self) != min(state["added"], self._capacity) or self.added > self._capacity:
            raise ValueError("the checkpoint was made with another buffer_capacity; restore it with that one")
        self.added = state["added"]
        self._rng.bit_generator.state = state["rng"]
