"""What a perturbation and a corrector are."""

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from robust_rllib.errors import InputError, require_finite
from robust_rllib.rewards.context import Context
from robust_rllib.rewards.transitions import Inputs, Transitions


class _Stateful:
    """By default every attribute is state, so that a user's own part is whole in a checkpoint."""

    #: The names of other packages or modules whose objects its state comes to hold, and a checkpoint may rebuild.
    stored_classes: ClassVar[Sequence[str]] = ()

    def get_state(self) -> dict[str, Any]:
        return copy.deepcopy(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))


class Perturbation(_Stateful, ABC):
    """Turns one environment's clean rewards into observed ones."""

    @abstractmethod
    def perturb(self, rewards: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
        """The observed rewards for the next steps, given in time order. Each step is given once.

        Write it as `perturb(self, rewards)`, or as `perturb(self, rewards, context)` to be given their `Context`.
        """


def reads_context(perturbation: Perturbation) -> bool:
    """A context is built only if it is read, since not every space can be flattened."""
    if hasattr(perturbation, "_members_read_context"):
        return perturbation._members_read_context
    return _names_context(type(perturbation).perturb)


@functools.cache
def _names_context(perturb: Callable[..., Any]) -> bool:
    return "context" in inspect.signature(perturb).parameters


def apply(perturbation: Perturbation, rewards: np.ndarray, context: Context | None) -> np.ndarray:
    """One observed reward for each of `rewards`, which stay as they are."""
    given = {"context": context} if reads_context(perturbation) else {}
    observed = np.asarray(perturbation.perturb(rewards.copy(), **given), np.float64)
    if observed.shape != rewards.shape:
        raise ValueError(f"the perturbation returned shape {observed.shape} for {len(rewards)} rewards")
    return observed


class Corrector(_Stateful, ABC):
    """Estimates clean rewards from observed ones."""

    #: True for one that forgets what it is not shown again. Where it must correct a whole replay
    #: buffer, each update then has steps drawn from the buffer after the fresh ones, marked in `rehearsed`.
    rehearses: ClassVar[bool] = False
    #: True for one that takes a NaN reward as a missing reading, and returns a number for it.
    fills_missing: ClassVar[bool] = False

    def _checked(self, batch: Transitions, inputs: Inputs | None = "sas") -> Transitions:
        """Call it first, so that a refusal leaves the state as it was. `inputs` are the columns that are read."""
        arrays = batch.as_arrays(inputs, missing=self.fills_missing)
        for name, given in vars(batch).items():
            if hasattr(given, "columns"):
                earlier = vars(self).setdefault("_frame_columns", {}).setdefault(name, list(given.columns))
                if earlier != list(given.columns) and set(earlier) == set(given.columns):
                    raise InputError(
                        f"the {name}' columns were in another order before. Give them as {earlier!s:.200}."
                    )
        return arrays

    @abstractmethod
    def update(self, fresh: Transitions) -> dict[str, float]:
        """Learns from transitions it has not seen, and returns metrics."""

    @abstractmethod
    def correct(self, batch: Transitions) -> np.ndarray:
        """One reward per row. Changes nothing."""


def corrected_by(corrector: Corrector, batch: Transitions) -> np.ndarray:
    """Its rewards, held to the contract, since it may be a user's."""
    corrected = np.asarray(corrector.correct(batch), np.float64)
    if corrected.shape != (len(batch),):
        raise ValueError(f"the corrector returned shape {corrected.shape} for {len(batch)} rewards")
    require_finite("reward from the corrector", corrected)
    return corrected
