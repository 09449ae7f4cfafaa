"""The built-in perturbations: their keys, and the table that declares them."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from robust_rllib.spec.part import Part, parse_part
from robust_rllib.spec.settings import NonNegative, Number, Positive, Share, Typed, Whole

MAX_BINS = 1000
BinCount = Annotated[Whole, Field(ge=2, le=MAX_BINS)]
PerturbationSection = Annotated[
    SerializeAsAny[Typed], BeforeValidator(lambda section: parse_part(section, PERTURBATIONS))
]


class GCMSettings(Typed):
    bins: BinCount
    rate: Share
    fold: bool = False

    def arguments(self) -> dict[str, Any]:
        """The other keys shape the bins and the matrix that it is given."""
        return {"fold": self.fold}


class ConfusionSettings(Typed):
    matrix: Annotated[tuple[tuple[Share, ...], ...], Field(min_length=2, max_length=MAX_BINS)]

    @property
    def bins(self) -> int:
        return len(self.matrix)

    @field_validator("matrix")
    @classmethod
    def _rows_are_distributions(cls, matrix: Any) -> Any:
        for number, row in enumerate(matrix, 1):
            if len(row) != len(matrix) or not math.isclose(sum(row), 1, abs_tol=1e-6):
                raise ValueError(
                    f"row {number} has {len(row)} entries that sum to {sum(row):g}. "
                    f"Give each true bin a row of {len(matrix)} probabilities that sum to 1"
                )
        return matrix


class GaussianSettings(Typed):
    sigma: NonNegative


class RateSettings(Typed):
    rate: Share


class HeavyTailSettings(Typed):
    scale: NonNegative
    degrees: Positive = 2


class StuckSettings(Typed):
    rate: Share
    length: Annotated[Number, Field(ge=1)] = 20


class DriftSettings(Typed):
    sigma: NonNegative
    timescale: Positive = 10_000


class ChainSettings(Typed):
    steps: Annotated[tuple[PerturbationSection, ...], Field(min_length=1, max_length=32)]


PERTURBATIONS = {
    "gcm": Part(
        GCMSettings,
        "rewards.perturbations:GCM",
        "Moves a share of the rewards to another bin, by a random confusion matrix.",
        ("rng", "bins", "matrix"),
    ),
    "gaussian": Part(GaussianSettings, "rewards.perturbations:Gaussian", "Adds zero-mean normal noise.", ("rng",)),
    "uniform": Part(
        RateSettings,
        "rewards.perturbations:Uniform",
        "Replaces a share of the rewards by a draw from [-1, 1].",
        ("rng",),
    ),
    "range_uniform": Part(
        RateSettings,
        "rewards.perturbations:Uniform",
        "Replaces a share of the rewards by a draw from the reward range.",
        ("rng", "low", "high"),
    ),
    "confusion": Part(
        ConfusionSettings,
        "rewards.perturbations:GCM",
        "Moves rewards between bins by a confusion matrix that you give.",
        ("rng", "bins", "matrix"),
    ),
    "heavy_tail": Part(HeavyTailSettings, "rewards.sensor_faults:HeavyTail", "Adds Student's t noise.", ("rng",)),
    "dropout": Part(RateSettings, "rewards.sensor_faults:Dropout", "Reads zero on a share of the steps.", ("rng",)),
    "stuck": Part(StuckSettings, "rewards.sensor_faults:Stuck", "Repeats its last reading, in bursts.", ("rng",)),
    "drift": Part(DriftSettings, "rewards.sensor_faults:Drift", "Adds an offset that wanders slowly.", ("rng",)),
    "chain": Part(ChainSettings, "rewards.sensor_faults:Chain", "Applies several perturbations in order.", ("steps",)),
    "clean": Part(
        Typed,
        "rewards.sensor_faults:Chain",
        "No noise; declares the environment's reward trustworthy, so errors are measured against it.",
        ("steps",),
    ),
}


def bins_of(noise: Typed | None) -> int | None:
    """A perturbation's own number of bins, if it has any."""
    return noise.bins if isinstance(noise, GCMSettings | ConfusionSettings) else None


def steps_of(noise: Typed) -> tuple[Typed, ...]:
    return noise.steps if isinstance(noise, ChainSettings) else ()
