"""What a perturbation and a corrector are, and how one is called and its arguments are checked."""

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from robust_rllib.errors import InputError, require_finite
from robust_rllib.rewards.transitions import Inputs, Rows, Transitions
from robust_rllib.spec.settings import KeyProblem, Settings, Typed, Whole, parse

Seed = Annotated[Whole, Field(ge=0)] | None


def validated(owner: str, rules: type[Settings], **given: Any) -> dict[str, Any]:
    """A constructor's arguments, held to the `rules` of an experiment file. `owner` names the class in a refusal."""
    try:
        settings = parse(rules, given | ({"type": owner} if issubclass(rules, Typed) else {}))
    except KeyProblem as error:
        raise InputError(f"{owner}: {error}") from None
    return {name: getattr(settings, name) for name in given}


class _Stateful:
    """By default every attribute is state, so that a user's own part is whole in a checkpoint."""

    #: The names of other packages or modules whose objects its state comes to hold, and a checkpoint may rebuild.
    stored_classes: ClassVar[Sequence[str]] = ()

    def get_state(self) -> dict[str, Any]:
        """Saves all that it has learnt or drawn.

        Returns:
            A copy that can be pickled. By default it holds every attribute.
        """
        return copy.deepcopy(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        """Goes on from a saved state.

        Args:
            state: What `get_state` returned, of an object that was built with the same arguments.
        """
        vars(self).update(copy.deepcopy(state))


@dataclass(frozen=True)
class Context:
    """What a perturbation may see beside the rewards: one environment's steps, with a row for each reward."""

    #: Flat rows, in which a discrete observation is one-hot.
    observations: np.ndarray
    #: Flat rows of what the environment was given, so a discrete action is its number.
    actions: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    #: How many steps the trial had taken before each, over all its environments.
    env_steps: np.ndarray
    #: True on an episode's first step. An episode that was abandoned has no last one.
    starts: np.ndarray

    @classmethod
    def of_step(cls, *values: object) -> "Context":
        """From one step's value of each field."""
        rows, flags = values[:3], values[3:]
        return cls(*(np.reshape(np.array(row), (1, -1)) for row in rows), *(np.array([flag]) for flag in flags))


class Perturbation(_Stateful, ABC):
    """The base class of what turns one environment's clean rewards into observed ones.

    An experiment file names a subclass as `module:Class`. Its constructor gets that section's keys and, if it names
    them, a NumPy generator `rng` and the `reward_range`.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import Perturbation
        >>> class Saturation(Perturbation):
        ...     def __init__(self, limit):
        ...         self.limit = limit
        ...     def perturb(self, rewards):
        ...         return np.minimum(rewards, self.limit)
        >>> Saturation(2).perturb(np.array([1.0, 5.0]))
        array([1., 2.])
    """

    @abstractmethod
    def perturb(self, rewards: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
        """Perturbs the next steps. Each step is given once.

        Write it as `perturb(self, rewards)`, or as `perturb(self, rewards, context)`. The `context` has a row for each
        reward in `observations`, `actions`, `next_observations`, `starts`, `terminated`, `truncated` and `env_steps`.

        Args:
            rewards: The clean rewards in time order, of shape (steps,).

        Returns:
            The observed rewards, of shape (steps,). NaN is a missing reading.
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
    """The base class of what estimates clean rewards from observed ones.

    An experiment file names a subclass as `module:Class`. Its constructor gets that section's keys and, if it names
    them, `seed`, `device` and `reward_range`.

    Every attribute is saved in checkpoints, so it must be possible to pickle it. A checkpoint may rebuild plain data,
    the usual objects of NumPy, pandas, torch, scikit-learn and Gymnasium, and the classes of your own package. Name any
    other module in `stored_classes`, but none that starts programs or writes files.

    A corrector that wraps another should hand on `dataclasses.replace(batch, rewards=...)`, which keeps the other
    fields.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import Corrector, Transitions
        >>> class Cap(Corrector):
        ...     limit = np.inf
        ...     def update(self, fresh):
        ...         self.limit = 2 * float(np.median(fresh.rewards))
        ...         return {"limit": self.limit}
        ...     def correct(self, batch):
        ...         return np.minimum(batch.rewards, self.limit)
        >>> zeros, cap = np.zeros((3, 1)), Cap()
        >>> batch = Transitions(zeros, zeros, zeros, np.array([1.0, 2.0, 90.0]))
        >>> cap.update(batch)
        {'limit': 4.0}
        >>> cap.correct(batch)
        array([1., 2., 4.])
    """

    #: True for one that forgets what it is not shown again. Where it must correct a whole replay
    #: buffer, each update then has steps drawn from the buffer after the fresh ones, marked in `rehearsed`.
    rehearses: ClassVar[bool] = False
    #: True for one that takes a NaN reward as a missing reading, and returns a number for it.
    fills_missing: ClassVar[bool] = False
    #: True for one whose rewards the answers to a `trusted` budget correct further. Otherwise those only measure.
    heeds_answers: ClassVar[bool] = False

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

    def _correct_lone(self, row: Rows) -> float | None:
        """What `correct` would give for one step that has no trusted reward, but sooner. None leaves it to `correct`.

        It is called only on the class that defines it, since a subclass may have a `correct` of its own.
        """
        return None

    @abstractmethod
    def update(self, fresh: Transitions) -> dict[str, float]:
        """Learns from new steps.

        Args:
            fresh: Steps that it has not learnt from before, in time order.

        Returns:
            Metrics by name. A trial logs each with the prefix `critic_`.
        """

    @abstractmethod
    def correct(self, batch: Transitions) -> np.ndarray:
        """Estimates the clean rewards, and changes nothing in the corrector.

        Args:
            batch: Any steps, new or old, in any order.

        Returns:
            A finite reward for each row, of shape (rows,).
        """


def corrected_by(corrector: Corrector, batch: Transitions) -> np.ndarray:
    """Its rewards, held to the contract, since it may be a user's."""
    corrected = np.asarray(corrector.correct(batch), np.float64)
    if corrected.shape != (len(batch),):
        raise ValueError(f"the corrector returned shape {corrected.shape} for {len(batch)} rewards")
    require_finite("reward from the corrector", corrected)
    return corrected


@dataclass(frozen=True)
class Diagnosis:
    """What a corrector makes of the noise, in whole sentences. They hold no figures, so that seeds can share them."""

    #: What was found.
    noise: str
    #: What is done about it; or why nothing is.
    method: str
    #: The share of readings that are off, among the most predictable transitions.
    noise_rate: float | None = None
    #: The standard deviation of noise that is on every reading.
    scatter: float | None = None

    def __str__(self) -> str:
        return " ".join([self.noise, *size_in_words(self.noise_rate, self.scatter, "{:.3g}".format), self.method])


def size_in_words(noise_rate: float | None, scatter: float | None, as_text: Callable[[float], str]) -> list[str]:
    """A sentence for each of a diagnosis's figures that it has."""
    sentences = [f"About {noise_rate:.1%} of the readings are off."] if noise_rate else []
    return sentences + ([f"The scatter has a standard deviation of about {as_text(scatter)}."] if scatter else [])


class Diagnosing(Corrector):
    @abstractmethod
    def diagnosis(self) -> Diagnosis:
        """Says what it makes of the noise, as of the latest update. That needs no clean reward.

        Returns:
            The sentences `noise` and `method`, and the figures `noise_rate` and `scatter`, which may be None. It prints
            as a paragraph.
        """
