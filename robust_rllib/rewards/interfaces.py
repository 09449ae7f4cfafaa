"""What a perturbation and a corrector are."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from robust_rllib.rewards.transitions import Transitions


class _Stateful:
    """By default every attribute is state, so that a user's own part is whole in a checkpoint."""

    def get_state(self) -> dict[str, Any]:
        return copy.deepcopy(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))


class Perturbation(_Stateful, ABC):
    """Turns one environment's clean rewards into observed ones."""

    @abstractmethod
    def perturb(self, rewards: np.ndarray) -> np.ndarray:
        """The observed rewards for the next steps, given in time order. Each step is given once."""


class Corrector(_Stateful, ABC):
    """Estimates clean rewards from observed ones."""

    #: True for one that forgets what it is not shown again. Where it must correct a whole replay
    #: buffer, each update then has steps drawn from the buffer after the fresh ones, marked in `rehearsed`.
    rehearses: ClassVar[bool] = False

    @abstractmethod
    def update(self, fresh: Transitions) -> dict[str, float]:
        """Learns from transitions it has not seen, and returns metrics."""

    @abstractmethod
    def correct(self, batch: Transitions) -> np.ndarray:
        """One reward per row. Changes nothing."""
