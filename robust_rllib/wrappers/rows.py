"""Steps as the wrappers hold them, which is as flat rows, and the way back to an environment's own shapes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from robust_rllib.environments.observations import Flatten, fields_of
from robust_rllib.rewards.checks.questions import Question
from robust_rllib.rewards.rowwise import some
from robust_rllib.rewards.transitions import STEP_FIELDS, Transitions, unchecked

#: A step's value of each of `STEP_FIELDS`.
Row = tuple[Any, ...]
REWARD, TRUSTED = STEP_FIELDS.index("rewards"), STEP_FIELDS.index("trusted")


def columns_from(rows: Sequence[Row]) -> list[np.ndarray]:
    """They are copies, so a corrector may work on them in place."""
    return [np.array(column) for column in zip(*rows, strict=True)]


def transitions_from(columns: list[np.ndarray], times: np.ndarray | None = None) -> Transitions:
    fields: dict[str, Any] = dict(zip(STEP_FIELDS, columns, strict=True))
    fields["times"] = times
    if not some(~np.isnan(fields["trusted"])):
        fields["trusted"] = None
    return unchecked(fields)


def flat_rows(column: Any, width: int, flatten: Flatten) -> np.ndarray:
    """From a row for each step, which is either flat already or as the environment has it."""
    values = column if isinstance(column, list | tuple) else np.asarray(column)
    if isinstance(values, np.ndarray) and values.dtype != object and values.size == len(values) * width:
        return values.reshape(len(values), width).astype(np.float32)
    return np.array([flatten(each) for each in values])


def _unflattened(space: gym.Space, rows: np.ndarray) -> np.ndarray:
    values = [gym.spaces.unflatten(space, row) for row in rows.copy()]
    return np.array(values) if fields_of(space) is None else np.fromiter(values, object)


def in_own_shapes(question: Question, observation_space: gym.Space, action_space: gym.Space) -> Question:
    """A copy, which its user may edit."""
    flat = question.episode
    episode = replace(
        flat,
        observations=_unflattened(observation_space, flat.observations),
        actions=_unflattened(action_space, flat.actions),
        readings=flat.readings.copy(),
        times=flat.times.copy(),
        played=None if flat.played is None or flat.seed is None else _unflattened(action_space, flat.played),
    )
    return replace(question, episode=episode)
