"""What a perturbation may see beside the rewards."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Context:
    """One environment's steps, a row for each reward."""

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
