"""Builds the parts that settings name."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.combinations import Chain
from robust_rllib.rewards.interfaces import Corrector, Perturbation
from robust_rllib.rewards.perturbations import random_confusion_matrix
from robust_rllib.rewards.traces import recorded_errors
from robust_rllib.seeding import stream
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.environment import Normalize
from robust_rllib.spec.part import Part
from robust_rllib.spec.perturbations import (
    PERTURBATIONS,
    ConfusionSettings,
    GCMSettings,
    TraceSettings,
    bins_of,
    steps_of,
)
from robust_rllib.spec.rewards import RewardSettings
from robust_rllib.spec.settings import Typed


def import_class(name: str, base: type, parents: str = "") -> Any:
    """`parents` are the public classes to derive from, where `base` is not one."""
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise InputError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            "Check the name, and install the module or run from its folder"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        parent = f"robust_rllib.{base.__name__}" if base.__module__.startswith("robust_rllib") else "torch.nn.Module"
        raise InputError(f"{name} is not the right kind of class. Derive it from {parents or parent}")
    return found


def build_part(
    part: Typed, table: Mapping[str, Part], base: type, offered: Mapping[str, Any], **derived: Callable[[], Any]
) -> Any:
    """A user's class gets its keys, and those of `offered` that its constructor names.

    A built-in one gets its keys, and those of `offered` and `derived` that its row names.
    """
    if row := table.get(part.type):
        given = {name: derived[name]() if name in derived else offered[name] for name in row.given}
        return pkgutil.resolve_name(row.class_name)(**part.arguments() | given)
    constructor = import_class(part.type, base)
    wanted = inspect.signature(constructor).parameters
    return constructor(**{name: value for name, value in offered.items() if name in wanted} | part.arguments())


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
