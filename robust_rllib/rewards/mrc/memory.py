"""The transitions that MRC trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FRESH_ROWS = 4000
RECENT_ROWS = 16_000
OLDER_ROWS = 16_000


@dataclass
class Memory:
    """The latest rows, then a uniform sample of all earlier ones, which a replay buffer may still ask about."""

    features: np.ndarray
    rewards: np.ndarray
    seen: int = 0

    @classmethod
    def empty(cls, width: int) -> "Memory":
        capacity = RECENT_ROWS + OLDER_ROWS
        return cls(np.zeros((capacity, width), np.float32), np.zeros(capacity))

    def __len__(self) -> int:
        return min(self.seen, len(self.rewards))

    def held(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features[: len(self)], self.rewards[: len(self)]

    def add(self, features: np.ndarray, rewards: np.ndarray, rng: np.random.Generator) -> None:
        """Takes at most RECENT_ROWS rows. Those they displace go to a reservoir (Vitter's algorithm R)."""
        arrival = self.seen + np.arange(len(rewards))
        slots = arrival % RECENT_ROWS
        displaced = arrival - RECENT_ROWS
        places = np.where(displaced < OLDER_ROWS, displaced, rng.integers(np.maximum(displaced, 0) + 1))
        kept = (places >= 0) & (places < OLDER_ROWS)
        for column, fresh in ((self.features, features), (self.rewards, rewards)):
            column[RECENT_ROWS + places[kept]] = column[slots[kept]]
            column[slots] = fresh
        self.seen += len(rewards)

    def latest(self, count: int) -> np.ndarray:
        """The slots of the last `count` rows, oldest first."""
        return np.arange(max(0, self.seen - count), self.seen) % RECENT_ROWS

    def get_state(self) -> dict[str, Any]:
        filled = slice(len(self))
        return {
            "features": self.features[filled].copy(),
            "rewards": self.rewards[filled].copy(),
            "seen": self.seen,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Memory":
        memory = cls.empty(state["features"].shape[1])
        memory.seen = state["seen"]
        memory.features[: len(memory)], memory.rewards[: len(memory)] = state["features"], state["rewards"]
        return memory
