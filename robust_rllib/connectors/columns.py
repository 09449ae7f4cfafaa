"""Batches of steps as a dictionary of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns

Batch = dict[str, np.ndarray]

#: The column that tells which environment a step came from.
ENVIRONMENT = "environment"
#: The column that marks the steps which a corrector is shown again.
REHEARSED = "rehearsed"
#: With trusted rewards: those, NaN on other steps; and each step's number. Only a corrector sees them.
TRUSTED, TIME = "trusted", "time"
#: The observed reward of the same environment's step before, or NaN. Only a corrector sees it.
PREVIOUS_REWARDS = "previous_rewards"
#: With a budget of checks: what each step's episode was reset with, or -1. It never reaches the learner.
EPISODE_SEEDS = "episode_seeds"
#: What is added to each corrected reward for training alone, so that a false ending gains nothing.
CHARGES = "charges"


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def take(batch: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Of arrays or of tensors."""
    return {name: column[rows] for name, column in batch.items()}


def segment_ends(batch: Batch) -> np.ndarray:
    """True where the next row does not continue this one's episode. Rows are grouped by environment."""
    cut = np.append(np.diff(batch[ENVIRONMENT]) != 0, True)
    return cut | batch[Columns.TERMINATEDS] | batch[Columns.TRUNCATEDS]
