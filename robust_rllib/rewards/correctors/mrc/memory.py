"""The transitions that MRC trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_rllib.rewards.transitions import Rows

LATEST_ROWS = 1000
FRESH_ROWS = 4000
RECENT_ROWS = 16_000
OLDER_ROWS = 16_000


@dataclass
class Memory:
    """The latest rows, then a uniform sample of all earlier ones, which a replay buffer may still ask about."""

    slots: Rows
    seen: int = 0

    @classmethod
    def empty(cls, width: int) -> "Memory":
        capacity = RECENT_ROWS + OLDER_ROWS
        return cls(Rows.bare(np.zeros((capacity, width), np.float32), np.zeros(capacity)))

    @classmethod
    def of(cls, rows: Rows, rng: np.random.Generator) -> "Memory":
        memory = cls.empty(rows.features.shape[1])
        for start in range(0, len(rows.rewards), RECENT_ROWS):
            memory.add(rows.take(slice(start, start + RECENT_ROWS)), rng)
        return memory

    def __len__(self) -> int:
        return min(self.seen, len(self.slots.rewards))

    def held(self) -> Rows:
        return self.slots.take(slice(len(self)))

    def in_order(self) -> Rows:
        """The sample of earlier rows, and then the latest ones as they arrived."""
        return self.slots.take(np.append(np.arange(RECENT_ROWS, len(self)), self.latest(RECENT_ROWS)))

    def add(self, rows: Rows, rng: np.random.Generator) -> None:
        """Takes at most RECENT_ROWS rows. Those they displace go to a reservoir (Vitter's algorithm R)."""
        arrival = self.seen + np.arange(len(rows.rewards))
        slots = arrival % RECENT_ROWS
        displaced = arrival - RECENT_ROWS
        places = np.where(displaced < OLDER_ROWS, displaced, rng.integers(np.maximum(displaced, 0) + 1))
        kept = (places >= 0) & (places < OLDER_ROWS)
        for column, fresh in zip(self.slots, rows, strict=True):
            column[RECENT_ROWS + places[kept]] = column[slots[kept]]
            column[slots] = fresh
        self.seen += len(rows.rewards)

    def latest(self, count: int) -> np.ndarray:
        """The slots of the last `count` rows, oldest first."""
        return np.arange(max(0, self.seen - count), self.seen) % RECENT_ROWS

    def get_state(self) -> dict[str, Any]:
        return {name: column.copy() for name, column in self.held()._asdict().items()} | {"seen": self.seen}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Memory":
        memory = cls.empty(state["features"].shape[1])
        memory.seen = state["seen"]
        for name, column in memory.held()._asdict().items():
            if name in state:  # formats 1 and 5 have only the features and the rewards
                column[:] = state[name]
        return memory
