"""Perturbations that are made of others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Context, Perturbation, apply, reads_context

#: Its ends, of which None is open.
Interval = tuple[float | None, float | None]


class Chain(Perturbation):
    """Applies perturbations one after another. An empty chain changes nothing."""

    def __init__(self, steps: Sequence[Perturbation]) -> None:
        self.steps = steps
        self._members_read_context = any(map(reads_context, steps))

    def perturb(self, rewards: np.ndarray, context: Context | None = None) -> np.ndarray:
        for step in self.steps:
            rewards = apply(step, rewards, context)
        return rewards

    def get_state(self) -> dict[str, Any]:
        return {"steps": [step.get_state() for step in self.steps]}

    def set_state(self, state: dict[str, Any]) -> None:
        for step, saved in zip(self.steps, state["steps"], strict=True):
            step.set_state(saved)


def _within(values: np.ndarray, interval: Interval) -> np.ndarray:
    low, high = interval
    return (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))


class Confined(Chain):
    """Applies perturbations only within a region of observations and actions, and a span of training.

    They still run on every step, so the noise inside is what it would have been everywhere.
    """

    def __init__(
        self,
        steps: Sequence[Perturbation],
        observations: Mapping[int, Interval],
        actions: Mapping[int, Interval],
        env_steps: Interval | None,
    ) -> None:
        super().__init__(steps)
        self._members_read_context = True
        self._regions, self._span = {"observations": observations, "actions": actions}, env_steps or (None, None)

    def perturb(self, rewards: np.ndarray, context: Context | None = None) -> np.ndarray:
        assert context
        inside = _within(context.env_steps + 0.5, self._span)  # so that spans which meet share no step
        for name, region in self._regions.items():
            rows = getattr(context, name)
            for column, interval in region.items():
                if column >= rows.shape[1]:
                    raise InputError(column_problem(name, column, rows.shape[1]))
                inside &= _within(rows[:, column], interval)
        return np.where(inside, super().perturb(rewards, context), rewards)


def column_problem(name: str, column: int, width: int) -> str:
    return f"confined names column {column} of the {name}, which have {width}. Columns count from 0."
