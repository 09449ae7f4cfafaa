"""Surrogate rewards, SR_W and SR (Wang, Liu and Li, 2020)."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.bins import Bins, require_bins
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import SRSettings, SurrogateSettings
from robust_rllib.spec.perturbations import ConfusionSettings

MAX_CONDITION = 1e6
MAX_CELLS = 1_000_000

Values = Literal["centres", "upper_edges"]


def surrogate_rewards(bins: Bins, matrix: np.ndarray, values: Values, scale: float) -> np.ndarray:
    """scale x C^-1 v: a reward per observed label, whose expectation is the true bin's value."""
    condition = np.linalg.cond(matrix)
    if not condition <= MAX_CONDITION:
        raise np.linalg.LinAlgError(
            f"the confusion matrix is singular or badly conditioned (condition number {condition:.2g}, "
            f"limit {MAX_CONDITION:.0e}), so sr_w cannot invert it. Change the noise, or use another corrector"
        )
    return scale * np.linalg.solve(matrix, bins.points({"centres": 0.5, "upper_edges": 1}[values]))


def cells_per_dimension(cells: int | Sequence[int], dimensions: int, action_cells: int = 1) -> list[int]:
    """How finely SR divides each observation dimension. Refuses a space that it could never fill."""
    counts = [cells] * dimensions if isinstance(cells, int) else list(cells)
    if len(counts) != dimensions:
        raise ValueError(f"state_cells has {len(counts)} entries; give one for each of {dimensions} dimensions")
    total = math.prod(counts) * action_cells
    if total > MAX_CELLS:
        raise ValueError(
            f"the state space is too large for sr to discretise: about 10^{math.log10(total):.0f} cells, against "
            f"a limit of {MAX_CELLS:,}. Lower state_cells and action_cells, or use drc, gdrc or mrc"
        )
    return counts


class SRW(Corrector):
    """Surrogate rewards from a known confusion matrix, whose mean is the true bin's value. It learns nothing.

    Args:
        bins: The intervals between which rewards are confused.
        matrix: Of shape (bins, bins). Entry [i, j] is the chance that a reward in bin i is observed in bin j.
        values: Which point of each bin stands for it.
        scale: A factor on every surrogate reward.

    Example:
        >>> from robust_rllib import SRW, Bins, Transitions
        >>> corrector = SRW(Bins(-2, 2, 2), [[0.75, 0.25], [0.25, 0.75]])
        >>> corrector.correct(Transitions([[0], [0]], [[0], [0]], [[0], [0]], [-1, 1])).round(6).tolist()
        [-2.0, 2.0]
    """

    def __init__(self, bins: Bins, matrix: ArrayLike, *, values: Values = "centres", scale: float = 1) -> None:
        require_bins(bins)
        self._bins = bins
        keys = validated("SRW", SurrogateSettings, values=values, scale=scale)
        matrix = np.array(validated("SRW", ConfusionSettings, matrix=matrix)["matrix"])
        if len(matrix) != bins.count:
            raise InputError(f"SRW: the matrix has {len(matrix)} rows. Give it one for each of the {bins.count} bins.")
        self._surrogates = surrogate_rewards(bins, matrix, **keys)

    def update(self, fresh: Transitions) -> dict[str, float]:
        self._checked(fresh, None)
        return {}

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch, None)
        return self._surrogates[self._bins.label(batch.rewards)]

    def get_state(self) -> dict[str, Any]:
        return {}


def estimate_confusion_matrix(counts: np.ndarray) -> np.ndarray:
    """Takes each cell's most frequent label as its true one. `counts` has shape (cells, labels).

    A label that is no cell's truth is taken to be free of noise.
    """
    matrix = np.zeros((counts.shape[1],) * 2)
    np.add.at(matrix, counts.argmax(1), counts)
    matrix += np.diag(matrix.sum(1) == 0)
    return matrix / matrix.sum(1, keepdims=True)


class SR(Corrector):
    """Surrogate rewards from a matrix estimated by counting labels in cells of (state, action).

    Rewards pass unchanged during the warm-up, and whenever the estimate cannot be inverted.

    Args:
        bins: The intervals between which rewards are confused.
        state_cells: Cells per dimension of the observation: one number, or one for each dimension.
        action_cells: Cells per dimension of the action.
        warmup_steps: The first so many steps fix the extent of the cells.
        values: Which point of each bin stands for it.
        scale: A factor on every surrogate reward.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import SR, Bins, Transitions
        >>> states = np.repeat([[0], [1]], 4, axis=0)
        >>> batch = Transitions(states, 0 * states, states, [-1, -1, -1, 1, 1, 1, 1, -1])
        >>> corrector = SR(Bins(-2, 2, 2), warmup_steps=8)
        >>> corrector.update(batch)["noise_rate"]
        0.25
        >>> corrector.correct(batch)[:4].round(6).tolist()
        [-2.0, -2.0, -2.0, 2.0]
    """

    def __init__(
        self,
        bins: Bins,
        *,
        state_cells: int | Sequence[int] = 20,
        action_cells: int = 20,
        warmup_steps: int = 1000,
        values: Values = "centres",
        scale: float = 1,
    ) -> None:
        require_bins(bins)
        self._bins = bins
        self._values, self._scale = validated("SR", SurrogateSettings, values=values, scale=scale).values()
        self._state_cells, self._action_cells, self._warmup_steps = validated(
            "SR", SRSettings, state_cells=state_cells, action_cells=action_cells, warmup_steps=warmup_steps
        ).values()
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._extent: tuple[np.ndarray, np.ndarray] | None = None
        self._counts: dict[bytes, np.ndarray] = {}
        self._surrogates: np.ndarray | None = None

    def update(self, fresh: Transitions) -> dict[str, float]:
        fresh = self._checked(fresh, "sa")
        cells = cells_per_dimension(self._state_cells, np.size(fresh.observations[0]))
        cells += [self._action_cells] * np.size(fresh.actions[0])
        self._waiting.append((fresh.features("sa"), self._bins.label(fresh.rewards)))
        points, labels = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
        if self._extent is None:
            if len(labels) < self._warmup_steps:
                return {"usable": 0}
            span = np.ptp(points, axis=0)
            self._extent = points.min(0), np.where(span > 0, span, 1)
        self._waiting = []
        low, span = self._extent
        located = np.clip((points - low) / span * cells, 0, np.subtract(cells, 1)).astype(np.int32)
        for cell, label in zip(located, labels, strict=True):
            self._counts.setdefault(cell.tobytes(), np.zeros(self._bins.count, np.int32))[label] += 1

        counts = np.array(list(self._counts.values()))
        try:
            matrix = estimate_confusion_matrix(counts)
            self._surrogates = surrogate_rewards(self._bins, matrix, self._values, self._scale)
        except np.linalg.LinAlgError:
            self._surrogates = None
        return {
            "usable": float(self._surrogates is not None),
            "cells": len(counts),
            "noise_rate": float(1 - counts.max(1).sum() / counts.sum()),
        }

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch, None)
        return batch.rewards if self._surrogates is None else self._surrogates[self._bins.label(batch.rewards)]

    def get_state(self) -> dict[str, Any]:
        learnt = ("_waiting", "_extent", "_counts", "_surrogates")
        return copy.deepcopy({name: getattr(self, name) for name in learnt})
