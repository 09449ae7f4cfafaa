"""What a detector is, and what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from robust_rllib.rewards.faults.readings import Readings


class Kind(IntEnum):
    SOUND = 0
    MISSING = 1
    DROPOUT = 2
    STUCK = 3
    SPIKE = 4
    FLIP = 5
    DRIFT = 6
    NOISE = 7
    #: It looks like a fault, but may be a true reward, and so is left.
    ODD = 8
    #: Only trusted rewards show it.
    OTHER = 9
    CONFUSION = 10


@dataclass(frozen=True)
class Task:
    """What holds for all the readings."""

    #: The rewards' standard deviation, but for wild ones. It is never 0.
    spread: float
    #: Whether an episode can end before its time limit.
    ends_early: bool
    #: Which of the features are the action.
    actions: slice
    #: Whether much of the reward is paid on last steps, in amounts that the fit cannot tell.
    pays_at_the_end: bool = False
    #: Whether an earlier detector took some readings for luck.
    has_luck: bool = False


@dataclass(frozen=True)
class Evidence:
    """What a detector makes of the readings that look like its fault. It holds plain data, for checkpoints."""

    #: Why they must be left as they are. None if they may be repaired.
    doubt: str | None
    #: What it needs to know such a reading again.
    marks: dict[str, Any] = field(default_factory=dict)


class Detector(ABC):
    """One kind of fault. A detector has no state."""

    kind: ClassVar[Kind]
    #: As in "The corrector found dropouts".
    name: ClassVar[str]
    #: A clause that explains the name to someone who has not met it.
    looks: ClassVar[str]
    #: What trusted rewards would settle a doubt. It completes "check ...".
    checks: ClassVar[str] = "ten such readings"

    @abstractmethod
    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        """Yields nothing if there is no sign of this fault. It is given the readings that no detector has claimed."""

    @abstractmethod
    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        """Marks the readings that look like this fault. Here and in `repaired` they may be a lone row."""

    def symptoms(self, readings: Readings, marks: dict[str, Any]) -> list[np.ndarray]:
        """Measures of each row, which a true reward that passed for this fault would raise."""
        return [self.shows(readings, marks)]

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        """What each reading would be if it had this fault. `expected` is the mean reward of its transition."""
        return expected
