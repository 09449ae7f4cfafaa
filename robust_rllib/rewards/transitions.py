"""What a corrector is shown, and what it remembers of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robust_rllib.errors import InputError, NonFiniteError, is_finite, require_finite

#: Which of state, action and next state a critic reads.
Inputs = Literal["sas", "sa", "ss"]

_COLUMNS = ("observations", "actions", "next_observations", "rewards")
_READ = {"sas": _COLUMNS[:3], "sa": _COLUMNS[:2], "ss": _COLUMNS[:3:2]}
_FLAGS = ("rehearsed", "terminated", "truncated")
#: The optional fields that hold numbers, and what each entry is.
_NUMBERS = {
    "trusted": "the true reward (not a mask), and NaN where no true reward is known",
    "times": "a number that grows with time",
    "previous_rewards": "the observed reward of the step before, and NaN where it is unknown",
}
#: What a wrapper knows of a step.
STEP_FIELDS = (*_COLUMNS, "trusted", "terminated", "truncated", "previous_rewards")
_NO_FIELDS = dict.fromkeys((*_COLUMNS, *_NUMBERS, *_FLAGS))


def require_readings(what: str, rewards: np.ndarray, missing: bool) -> None:
    """`missing` lets one be NaN."""
    if is_finite(rewards):
        return
    if np.isinf(rewards).any():
        raise NonFiniteError(f"non-finite {what} (infinity). Give NaN for a reading that is missing")
    if not missing:
        raise NonFiniteError(f"non-finite {what} (NaN). The correctors auto and mrc fill a missing reading")


def _numbers(name: str, column: Any) -> np.ndarray:
    """An array of numbers stays the same object. In anything else, None and pandas' NA become NaN."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
        return column
    try:
        if hasattr(column, "iloc"):
            return column.astype("Float64").to_numpy(float, na_value=np.nan)
        return np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the {name.replace('_', ' ') if name in _COLUMNS else name} must be numbers, as many in every row "
            f"({error}). One-hot encode what is discrete."
        ) from None


def _is_one_column(given: Any) -> bool:
    return hasattr(given, "iloc") and given.shape[1:] == (1,)


def _per_row(name: str, given: Any, rows: int) -> np.ndarray:
    """One of the optional fields, as an array."""
    column = given.iloc[:, 0] if _is_one_column(given) else given
    if np.shape(column) == (rows,):
        numbers = _numbers(f"entries of `{name}`", column)
        if name in _FLAGS and (numbers.dtype == bool or np.isin(numbers, (0, 1)).all()):
            return numbers.astype(bool, copy=False)
        if name not in _FLAGS and np.asarray(column).dtype != bool:
            require_finite(f"entry of `{name}`", numbers if name == "times" else numbers[~np.isnan(numbers)])
            return numbers
    entry = "true or false" if name in _FLAGS else _NUMBERS[name]
    raise InputError(
        f"`{name}` must have one entry for each of the {rows} rows: {entry}. "
        "To select rows of a batch, call `batch.take(rows)`, which moves every field."
    )


def _taken(column: Any, rows: np.ndarray) -> Any:
    if hasattr(column, "iloc"):
        return column.iloc[rows]
    return [column[row] for row in rows] if isinstance(column, list | tuple) else column[rows]


@dataclass(frozen=True)
class Transitions:
    """Steps of an environment, one to a row, with their observed rewards.

    Each argument may be an array, a list or a DataFrame, whose index is ignored. One-hot encode what is discrete.
    Those after `rewards` are optional, and have the shape (rows,).

    Args:
        observations: Of shape (rows, ...).
        actions: What the environment did, of shape (rows, ...).
        next_observations: Of the same shape as `observations`.
        rewards: The observed rewards, of shape (rows,). NaN is a missing reading.
        trusted: The true reward where it is known, and NaN elsewhere.
        rehearsed: True for each row that is drawn from a replay buffer again. None if every row is new.
        times: When each row happened, as any number that grows with time. `AutoCorrector` reads it to remove drift.
        terminated: True where the environment itself ended the episode, as in Gymnasium.
        truncated: True where the episode was cut off, as by a time limit.
        previous_rewards: The observed reward of the same environment's step before, across the end of an episode too.
            NaN where it is unknown.

    Example:
        >>> from robust_rllib import Transitions
        >>> batch = Transitions([[0], [1], [2]], [[1], [1], [1]], [[1], [2], [3]], [5, 6, 7], times=[10, 11, 12])
        >>> batch.take([2, 0]).times.tolist()
        [12.0, 10.0]
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    trusted: np.ndarray | None = None
    rehearsed: np.ndarray | None = None
    times: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    previous_rewards: np.ndarray | None = None

    if TYPE_CHECKING:  # a corrector is written for arrays, but its caller may give lists and DataFrames

        def __init__(
            self,
            observations: ArrayLike,
            actions: ArrayLike,
            next_observations: ArrayLike,
            rewards: ArrayLike,
            trusted: ArrayLike | None = None,
            rehearsed: ArrayLike | None = None,
            times: ArrayLike | None = None,
            terminated: ArrayLike | None = None,
            truncated: ArrayLike | None = None,
            previous_rewards: ArrayLike | None = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        counts = [len(getattr(self, name)) for name in _COLUMNS]
        if _is_one_column(self.rewards):
            object.__setattr__(self, "rewards", self.rewards.iloc[:, 0])  # type: ignore[attr-defined]
        if len(set(counts)) > 1 or np.ndim(self.rewards) != 1:
            raise ValueError(
                f"transitions need one row per step in every array and one reward per row; "
                f"got {counts} rows and rewards of shape {np.shape(self.rewards)}"
            )
        for name in (*_NUMBERS, *_FLAGS):
            if (column := getattr(self, name)) is not None:
                object.__setattr__(self, name, _per_row(name, column, len(self)))

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, rows: ArrayLike | slice) -> "Transitions":
        """Selects rows.

        Args:
            rows: Their positions, a boolean mask of shape (rows,), or a slice.

        Returns:
            A copy of those rows, with every field.
        """
        index = rows if isinstance(rows, slice) else np.asarray(rows, None if np.size(rows) else int)
        chosen = np.arange(len(self))[index].reshape(-1)
        return replace(self, **{name: _taken(each, chosen) for name, each in vars(self).items() if each is not None})

    @property
    def ends(self) -> np.ndarray:
        """True for the last step of an episode, whether terminated or truncated. All False if neither was given."""
        ends = np.zeros(len(self), bool)
        for flags in (self.terminated, self.truncated):
            if flags is not None:
                ends |= flags
        return ends

    def as_arrays(self, inputs: Inputs | None = "sas", *, missing: bool = False) -> "Transitions":
        """With arrays for lists and DataFrames.

        Only the rewards and the `inputs` that it reads are looked at. `missing` lets a reward be NaN.
        """
        if not len(self):
            raise InputError("these transitions have no rows. Give a corrector at least one.")
        columns = {}
        for name in _READ[inputs] if inputs else ():
            column = _numbers(name, getattr(self, name))
            require_finite("observation or action", column)
            if column is not getattr(self, name):
                columns[name] = column
        rewards = _numbers("rewards", self.rewards)
        require_readings("reward", rewards, missing)
        return replace(self, **columns, rewards=rewards) if columns or rewards is not self.rewards else self

    def known(self) -> np.ndarray:
        """`trusted`, or all NaN if there is none."""
        return np.full(len(self), np.nan) if self.trusted is None else self.trusted

    def new_rewards(self) -> np.ndarray:
        """Leaves out the rows that are rehearsed.

        Returns:
            A copy of the other rows' rewards, of shape (new rows,).
        """
        return np.array(self.rewards) if self.rehearsed is None else np.asarray(self.rewards)[~self.rehearsed]

    def features(self, inputs: Inputs = "sas") -> np.ndarray:
        """The chosen columns side by side, as float32 of shape (rows, features)."""
        return np.concatenate(self._flat(inputs), 1, dtype=np.float32)

    def features_with_change(self) -> np.ndarray:
        """(s, a, s') and s' - s: rewards often follow a change that is tiny beside the state's own spread."""
        return _with_change(*self._flat("sas"))

    def _flat(self, inputs: Inputs) -> list[np.ndarray]:
        return [np.asarray(getattr(self, name)).reshape(len(self), -1) for name in _READ[inputs]]


def _with_change(observations: np.ndarray, actions: np.ndarray, next_observations: np.ndarray) -> np.ndarray:
    change = np.subtract(next_observations, observations, dtype=np.float32)
    return np.concatenate([observations, actions, next_observations, change], -1, dtype=np.float32)


def unchecked(fields: Mapping[str, np.ndarray | None]) -> Transitions:
    """Of arrays that the package has built itself. Checking a few rows would take longer than correcting them."""
    batch = object.__new__(Transitions)
    vars(batch).update(_NO_FIELDS, **fields)
    return batch


class Rows(NamedTuple):
    """What is remembered of some steps."""

    #: As `Transitions.features_with_change` gives them.
    features: np.ndarray
    rewards: np.ndarray
    #: The reading of the step before, or NaN.
    previous: np.ndarray
    ends: np.ndarray
    terminated: np.ndarray

    @classmethod
    def of(cls, batch: Transitions) -> "Rows":
        """Where the batch does not give the readings before, its rows are taken to follow each other."""
        previous = np.append(np.nan, batch.rewards[:-1]) if batch.previous_rewards is None else batch.previous_rewards
        terminated = np.zeros(len(batch), bool) if batch.terminated is None else batch.terminated
        return cls(batch.features_with_change(), batch.rewards, previous, batch.ends, terminated)

    @classmethod
    def bare(cls, features: np.ndarray, rewards: np.ndarray) -> "Rows":
        """Of steps whose order and episodes are unknown."""
        return cls(features, rewards, np.full(len(rewards), np.nan), *np.zeros((2, len(rewards)), bool))

    @classmethod
    def lone(cls, step: Sequence[Any]) -> "Rows":
        """One row without its first axis, as `rowwise` describes. `step` has a value for each of `STEP_FIELDS`."""
        observation, action, reached, reward, _, terminated, truncated, previous = step
        numbers: Any = np.float64(reward), np.float64(previous), np.bool_(terminated or truncated), np.bool_(terminated)
        return cls(_with_change(observation, action, reached), *numbers)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(*(column[rows] for column in self))
