"""Builds the perturbations and correctors that settings name."""

import inspect
import pkgutil
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.interfaces import Corrector, Perturbation
from robust_rllib.rewards.perturbations import GCM, Gaussian, Uniform, random_confusion_matrix
from robust_rllib.rewards.sensor_faults import Chain, Drift, Dropout, HeavyTail, Stuck
from robust_rllib.rewards.surrogate import SR, SRW
from robust_rllib.seeding import stream
from robust_rllib.spec.correctors import CriticSettings, RESettings
from robust_rllib.spec.environment import Normalize
from robust_rllib.spec.perturbations import ChainSettings, ConfusionSettings, GCMSettings, bins_of
from robust_rllib.spec.rewards import RewardSettings
from robust_rllib.spec.settings import Typed

_PLAIN_NOISE = {
    "gaussian": Gaussian,
    "uniform": Uniform,
    "heavy_tail": HeavyTail,
    "dropout": Dropout,
    "stuck": Stuck,
    "drift": Drift,
}
# By name, because importing them imports torch, and validating an experiment should be quick.
_CRITICS = {
    "re": "robust_rllib.rewards.estimator:RE",
    "drc": "robust_rllib.rewards.drc:DRC",
    "gdrc": "robust_rllib.rewards.gdrc:GDRC",
    "mrc": "robust_rllib.rewards.mrc:MRC",
}


def import_class(name: str, base: type) -> Any:
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise InputError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            "Check the name, and install the module or run from its folder"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} is not a {base.__name__}. Derive it from robust_rllib.{base.__name__}")
    return found


def _build_custom(part: Typed, base: type, **offered: Any) -> Any:
    """A user's class gets its keys from the file, and those of `offered` that its constructor names."""
    constructor = import_class(part.type, base)
    wanted = inspect.signature(constructor).parameters
    return constructor(**{name: value for name, value in offered.items() if name in wanted} | part.parameters())


def _bins(settings: RewardSettings, count: int) -> Bins:
    assert settings.reward_range
    return Bins(*settings.reward_range, count)


def _matrix(noise: Typed | None, seed: int | None, *position: int) -> np.ndarray:
    if isinstance(noise, GCMSettings):
        return random_confusion_matrix(noise.bins, noise.rate, stream(seed, "confusion matrix", *position))
    assert isinstance(noise, ConfusionSettings)
    return np.array(noise.matrix)


def build_perturbation(settings: RewardSettings, seed: int | None, environment: int = 0) -> Perturbation:
    """Each environment of a trial has its own noise, and all share the seed's confusion matrix."""

    def build(noise: Typed | None, *position: int) -> Perturbation:
        rng = stream(seed, "noise", environment, *position)
        if noise is None or noise.type == "clean":
            return Chain([])
        if isinstance(noise, ChainSettings):
            return Chain([build(step, *position, index) for index, step in enumerate(noise.steps)])
        if count := bins_of(noise):
            fold = isinstance(noise, GCMSettings) and noise.fold
            return GCM(_bins(settings, count), _matrix(noise, seed, *position), rng=rng, fold=fold)
        if noise.type == "range_uniform":
            assert settings.reward_range
            return Uniform(noise.parameters()["rate"], *settings.reward_range, rng=rng)
        if noise.type in _PLAIN_NOISE:
            return _PLAIN_NOISE[noise.type](**noise.parameters(), rng=rng)
        return _build_custom(noise, Perturbation, rng=rng, reward_range=settings.reward_range)

    return build(settings.perturbation)


def build_corrector(
    settings: RewardSettings,
    seed: int | None,
    device: str = "cpu",
    normalize: Normalize | None = None,
    wide_bounds: bool = False,
) -> Corrector | None:
    part = settings.corrector
    if part is None:
        return None
    if part.type == "sr_w":
        matrix = _matrix(settings.perturbation, seed)
        return SRW(_bins(settings, len(matrix)), matrix, **part.parameters())
    if part.type not in (*_CRITICS, "sr"):
        return _build_custom(part, Corrector, seed=seed, device=device, reward_range=settings.reward_range)
    parameters = part.parameters()
    if "bins" in parameters:
        parameters["bins"] = _bins(settings, parameters["bins"])
    if part.type == "sr":
        return SR(**parameters)
    if normalize and isinstance(part, CriticSettings):
        parameters |= {"normalize_inputs": normalize.observations, "wide_bounds": wide_bounds}
    if normalize and isinstance(part, RESettings):
        parameters["normalize_rewards"] = normalize.rewards
    return import_class(_CRITICS[part.type], Corrector)(**parameters, seed=seed, device=device)
