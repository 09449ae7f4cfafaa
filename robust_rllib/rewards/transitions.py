"""What a corrector is shown."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from robust_rllib.errors import InputError, NonFiniteError, require_finite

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


def require_readings(what: str, rewards: np.ndarray, missing: bool) -> None:
    """`missing` lets one be NaN."""
    if np.isfinite(rewards).all():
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
            f"the {name} must be numbers, as many in every row ({error}). One-hot encode what is discrete."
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
    """One row per step. Discrete observations and actions are one-hot; `rewards` are the observed ones.

    The fields after those four are optional. Each is None, or has an entry for every row.
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    #: The true reward where it is known, and NaN elsewhere.
    trusted: np.ndarray | None = None
    #: True for each row that is drawn from a replay buffer again. None if every row is new.
    rehearsed: np.ndarray | None = None
    #: When each row happened, as any number that grows with time.
    times: np.ndarray | None = None
    #: True where the environment itself ended the episode, as in Gymnasium.
    terminated: np.ndarray | None = None
    #: True where the episode was cut off, as by a time limit.
    truncated: np.ndarray | None = None
    #: The observed reward of the same environment's step before, across the end of an episode too. NaN where unknown.
    previous_rewards: np.ndarray | None = None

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
        """A copy of the chosen rows, with every field. `rows` are positions, a boolean mask or a slice."""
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
            columns[name] = _numbers(name.replace("_", " "), getattr(self, name))
            require_finite("observation or action", columns[name])
        rewards = columns["rewards"] = _numbers("rewards", self.rewards)
        require_readings("reward", rewards, missing)
        return replace(self, **columns)

    def known(self) -> np.ndarray:
        """`trusted`, or all NaN if there is none."""
        return np.full(len(self), np.nan) if self.trusted is None else self.trusted

    def when(self) -> np.ndarray | None:
        return self.times

    def new_rewards(self) -> np.ndarray:
        """A copy of the rewards of the rows that are not rehearsed."""
        return np.array(self.rewards) if self.rehearsed is None else np.asarray(self.rewards)[~self.rehearsed]

    def features(self, inputs: Inputs = "sas") -> np.ndarray:
        """The chosen columns side by side, as float32 of shape (rows, features)."""
        columns = (getattr(self, name) for name in _READ[inputs])
        return np.concatenate([np.reshape(column, (len(self), -1)) for column in columns], 1, dtype=np.float32)

    def features_with_change(self) -> np.ndarray:
        """(s, a, s') and s' - s: rewards often follow a change that is tiny beside the state's own spread."""
        change = np.subtract(self.next_observations, self.observations, dtype=np.float32)
        return np.concatenate([self.features(), np.reshape(change, (len(self), -1))], 1)
