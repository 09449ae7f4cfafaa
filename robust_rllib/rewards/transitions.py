"""What a corrector is shown."""

import warnings
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Literal

import numpy as np

#: Which of state, action and next state a critic reads.
Inputs = Literal["sas", "sa", "ss"]


@dataclass(frozen=True)
class Transitions:
    """One row per step. Discrete observations and actions are one-hot; `rewards` are the observed ones."""

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    _: KW_ONLY
    #: True for each row that is drawn from a replay buffer again. None if every row is new.
    #: It is no field, so that `Transitions(*astuple(batch))` works; `replace` keeps it.
    rehearsed: InitVar[np.ndarray | None] = None

    def __post_init__(self, rehearsed: np.ndarray | None) -> None:
        counts = [len(column) for column in vars(self).values()]
        if len(set(counts)) > 1 or np.ndim(self.rewards) != 1:
            raise ValueError(
                f"transitions need one row per step in every array and one reward per row; "
                f"got {counts} rows and rewards of shape {np.shape(self.rewards)}"
            )
        if rehearsed is not None and np.shape(rehearsed) == (len(self),):
            object.__setattr__(self, "rehearsed", np.asarray(rehearsed, bool))
        elif rehearsed is not None:  # no error: `replace` gets here when it selects rows of the four arrays
            warnings.warn(
                "`rehearsed` does not have one entry per row, so every row counts as new. Select the same rows of it",
                stacklevel=3,
            )

    def __len__(self) -> int:
        return len(self.rewards)

    def new_rewards(self) -> np.ndarray:
        """A copy of the rewards of the rows that are not rehearsed."""
        rehearsed = vars(self).get("rehearsed")
        return np.array(self.rewards) if rehearsed is None else np.asarray(self.rewards)[~rehearsed]

    def features(self, inputs: Inputs = "sas") -> np.ndarray:
        """The chosen columns side by side, as float32 of shape (rows, features)."""
        columns = {
            "sas": (self.observations, self.actions, self.next_observations),
            "sa": (self.observations, self.actions),
            "ss": (self.observations, self.next_observations),
        }[inputs]
        return np.concatenate([np.reshape(column, (len(self), -1)) for column in columns], 1, dtype=np.float32)
