"""What a corrector is shown."""

import warnings
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any, Literal

import numpy as np

from robust_rllib.errors import InputError, NonFiniteError, require_finite

#: Which of state, action and next state a critic reads.
Inputs = Literal["sas", "sa", "ss"]

_COLUMNS = ("observations", "actions", "next_observations", "rewards")
_READ = {"sas": _COLUMNS[:3], "sa": _COLUMNS[:2], "ss": _COLUMNS[:3:2]}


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
    """`trusted` or `times`."""
    column, gaps = given.iloc[:, 0] if _is_one_column(given) else given, name == "trusted"
    if np.shape(column) != (rows,) or np.asarray(column).dtype == bool:
        remedy = ": the true reward, and NaN where no true reward is known" if gaps else ""
        raise InputError(f"`{name}` must be one number for each of the {rows} rows, and not a mask{remedy}.")
    numbers = _numbers(name, column)
    require_finite(f"entry of `{name}`", numbers[~np.isnan(numbers)] if gaps else numbers)
    return numbers


@dataclass(frozen=True)
class Transitions:
    """One row per step. Discrete observations and actions are one-hot; `rewards` are the observed ones.

    The arguments after those four are no fields, so that `Transitions(*astuple(batch))` works; `replace` keeps them.
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    #: The true reward where it is known, and NaN elsewhere.
    trusted: InitVar[np.ndarray | None] = None
    _: KW_ONLY
    #: True for each row that is drawn from a replay buffer again. None if every row is new.
    rehearsed: InitVar[np.ndarray | None] = None
    #: When each row happened, as any number that grows with time.
    times: InitVar[np.ndarray | None] = None

    def __post_init__(self, trusted: Any, rehearsed: Any, times: Any) -> None:
        counts = [len(column) for column in vars(self).values()]
        if _is_one_column(self.rewards):
            object.__setattr__(self, "rewards", self.rewards.iloc[:, 0])  # type: ignore[attr-defined]
        if len(set(counts)) > 1 or np.ndim(self.rewards) != 1:
            raise ValueError(
                f"transitions need one row per step in every array and one reward per row; "
                f"got {counts} rows and rewards of shape {np.shape(self.rewards)}"
            )
        for name, column in (("trusted", trusted), ("times", times)):
            if column is not None:
                object.__setattr__(self, name, _per_row(name, column, len(self)))
        if rehearsed is not None and np.shape(rehearsed) == (len(self),):
            object.__setattr__(self, "rehearsed", np.asarray(rehearsed, bool))
        elif rehearsed is not None:  # no error: `replace` gets here when it selects rows of the four arrays
            warnings.warn(
                "`rehearsed` does not have one entry per row, so every row counts as new. Select the same rows of it",
                stacklevel=3,
            )

    def __len__(self) -> int:
        return len(self.rewards)

    def as_arrays(self, inputs: Inputs | None = "sas", *, missing: bool = False) -> "Transitions":
        """With arrays for lists and DataFrames.

        Only the rewards and the `inputs` that it reads are looked at. `missing` lets a reward be NaN.
        """
        if not len(self):
            raise InputError("these transitions have no rows. Give a corrector at least one.")
        columns = {name: getattr(self, name) for name in _COLUMNS}
        for name in _READ[inputs] if inputs else ():
            columns[name] = _numbers(name.replace("_", " "), columns[name])
            require_finite("observation or action", columns[name])
        rewards = columns["rewards"] = _numbers("rewards", self.rewards)
        require_readings("reward", rewards, missing)
        extras = {name: column for name, column in vars(self).items() if name not in _COLUMNS}
        return Transitions(**columns, **extras)

    def known(self) -> np.ndarray:
        """`trusted`, or all NaN if there is none."""
        return vars(self).get("trusted", np.full(len(self), np.nan))

    def when(self) -> np.ndarray | None:
        return vars(self).get("times")

    def new_rewards(self) -> np.ndarray:
        """A copy of the rewards of the rows that are not rehearsed."""
        rehearsed = vars(self).get("rehearsed")
        return np.array(self.rewards) if rehearsed is None else np.asarray(self.rewards)[~rehearsed]

    def features(self, inputs: Inputs = "sas") -> np.ndarray:
        """The chosen columns side by side, as float32 of shape (rows, features)."""
        columns = (getattr(self, name) for name in _READ[inputs])
        return np.concatenate([np.reshape(column, (len(self), -1)) for column in columns], 1, dtype=np.float32)

    def features_with_change(self) -> np.ndarray:
        """(s, a, s') and s' - s: rewards often follow a change that is tiny beside the state's own spread."""
        change = np.subtract(self.next_observations, self.observations, dtype=np.float32)
        return np.concatenate([self.features(), np.reshape(change, (len(self), -1))], 1)
