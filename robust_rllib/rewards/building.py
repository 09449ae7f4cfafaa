"""Builds the perturbation and the corrector that settings name."""

from typing import Any

import numpy as np

from robust_rllib.rewards.base import Corrector, Perturbation
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.perturbations.combinations import Chain
from robust_rllib.rewards.perturbations.noise import random_confusion_matrix
from robust_rllib.rewards.perturbations.traces import recorded_errors
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.part import build_part, import_class
from robust_rllib.spec.perturbations import (
    PERTURBATIONS,
    ConfusionSettings,
    GCMSettings,
    TraceSettings,
    bins_of,
    steps_of,
)
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.settings import Typed
from robust_rllib.spec.trial import Normalize, RewardSettings


def _range(settings: RewardSettings) -> tuple[float, float]:
    assert settings.reward_range
    return settings.reward_range


def _matrix(noise: Typed | None, seed: int | None, *position: int) -> np.ndarray:
    if isinstance(noise, GCMSettings):
        return random_confusion_matrix(noise.bins, noise.rate, stream(seed, "confusion matrix", *position))
    assert isinstance(noise, ConfusionSettings)
    return np.array(noise.matrix)


def _recorded_errors(noise: Typed) -> np.ndarray:
    assert isinstance(noise, TraceSettings)
    return recorded_errors(noise)


def build_perturbation(
    settings: RewardSettings, seed: int | None, environment: int = 0, *, reset_seed: int = 0
) -> Perturbation:
    """Each environment of a trial has its own noise, and all share the seed's confusion matrix.

    Another `reset_seed` gives other noise from the same matrix.
    """
    role: tuple[Any, ...] = ("noise after a reset", reset_seed) if reset_seed else ("noise",)

    def build(noise: Typed, *position: int) -> Perturbation:
        return build_part(
            noise,
            PERTURBATIONS,
            Perturbation,
            {"rng": stream(seed, *role, environment, *position), "reward_range": settings.reward_range},
            low=lambda: _range(settings)[0],
            high=lambda: _range(settings)[1],
            bins=lambda: Bins(*_range(settings), bins_of(noise) or 0),
            matrix=lambda: _matrix(noise, seed, *position),
            errors=lambda: _recorded_errors(noise),
            steps=lambda: [build(step, *position, index) for index, step in enumerate(steps_of(noise))],
        )

    return build(settings.perturbation) if settings.perturbation else Chain([])


def build_corrector(
    settings: RewardSettings,
    seed: int | None,
    device: str = "cpu",
    normalize: Normalize | None = None,
    wide_bounds: bool = False,
) -> Corrector | None:
    part, switches = settings.corrector, normalize or Normalize()
    if part is None:
        return None
    return build_part(
        part,
        CORRECTORS,
        Corrector,
        {"seed": seed, "device": device, "reward_range": settings.reward_range},
        bins=lambda: Bins(*_range(settings), getattr(part, "bins", settings.noise_bins) or 0),
        matrix=lambda: _matrix(settings.perturbation, seed),
        normalize_inputs=lambda: switches.observations,
        normalize_rewards=lambda: switches.rewards,
        wide_bounds=lambda: wide_bounds,
    )


def fills_missing(settings: RewardSettings) -> bool:
    """Whether its corrector takes a NaN reward."""
    if settings.corrector is None:
        return False
    name = settings.corrector.type
    return CORRECTORS[name].fills_missing if name in CORRECTORS else import_class(name, Corrector).fills_missing
