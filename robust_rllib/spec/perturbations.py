"""The built-in perturbations: their keys, and the table that declares them."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from robust_rllib.spec.part import Part, parse_part
from robust_rllib.spec.settings import (
    Count,
    CountOrZero,
    Listed,
    NonNegative,
    Number,
    Positive,
    Share,
    Typed,
    step_count,
)

MAX_BINS = 1000
BinCount = Annotated[Listed, Field(ge=2, le=MAX_BINS)]
PerturbationSection = Annotated[
    SerializeAsAny[Typed], BeforeValidator(lambda section: parse_part(section, PERTURBATIONS))
]


class GCMSettings(Typed):
    """This is the generalised confusion matrix of Chen et al. It needs `reward_range`.

    A reward r in bin y draws a bin j from row y of a matrix, and reads r + (j - y) times the bins' width. Each row has
    1 - `rate` on the diagonal, and the rest at random, drawn once for each seed. For a reward with a few values, choose
    a range that puts them at the bins' centres.
    """

    #: The number of equal bins, up to 1,000.
    bins: BinCount
    #: The chance that a reward moves to another bin.
    rate: Share
    #: Wraps a reward that is outside the range into it, as the authors' code does. Otherwise it moves from where it is.
    fold: bool = False

    def arguments(self) -> dict[str, Any]:
        """The other keys shape the bins and the matrix that it is given."""
        return {"fold": self.fold}


class ConfusionSettings(Typed):
    #: A row of chances for each true bin, lowest first. It needs `reward_range`.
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
    #: The standard deviation.
    sigma: NonNegative


class RateSettings(Typed):
    #: The chance that a step is struck.
    rate: Share


class HeavyTailSettings(Typed):
    #: The factor on the noise.
    scale: NonNegative
    #: The degrees of freedom. With fewer, the spikes are larger.
    degrees: Positive = 2


class StuckSettings(Typed):
    #: The share of the steps that repeat the last reading.
    rate: Share
    #: The mean length of a burst, which may run on into the next episode.
    length: Annotated[Number, Field(ge=1)] = 20


class DriftSettings(Typed):
    """The offset is an Ornstein-Uhlenbeck process, which starts at 0 and runs on from episode to episode."""

    #: Its standard deviation in the long run.
    sigma: NonNegative
    #: The steps in which it forgets by a factor of e.
    timescale: Positive = 10_000


class ChainSettings(Typed):
    #: A list of up to 32 perturbations, which are applied in turn.
    steps: Annotated[tuple[PerturbationSection, ...], Field(min_length=1, max_length=32)]


def _open_ends(ends: Any) -> Any:
    """One number stands for both ends, and an infinite end is an open one."""
    pair = ends if isinstance(ends, list | tuple) else (ends, ends)
    if len(pair) != 2 or pair[0] == math.inf or pair[1] == -math.inf:
        raise ValueError(f"{ends!r:.60} is not an interval. Write [low, high], with null for an open end")
    return [None if end in (math.inf, -math.inf) else end for end in pair]


def _in_order(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    if None not in ends and ends[0] > ends[1]:
        raise ValueError(f"[{ends[0]:g}, {ends[1]:g}] is reversed. Write [low, high]")
    return ends


Interval = Annotated[tuple[Number | None, Number | None], BeforeValidator(_open_ends), AfterValidator(_in_order)]


class ConfinedSettings(ChainSettings):
    """The perturbations run on every step, and count only where every condition holds. `null` is an open end."""

    #: For columns of the flat observation before the step, counted from 0: `[low, high]` or one value.
    observations: dict[CountOrZero, Interval] = {}
    #: The same for the action, so `{0: 2}` is the discrete action 2.
    actions: dict[CountOrZero, Interval] = {}
    #: `[a, b]` means the trial's steps after the first a, up to b.
    env_steps: Interval | None = None

    @field_validator("env_steps", mode="before")
    @classmethod
    def _counts_steps(cls, span: Any) -> Any:
        return [step_count(end) for end in span] if isinstance(span, list) else step_count(span)

    @model_validator(mode="after")
    def _confines(self) -> "ConfinedSettings":
        if not (self.observations or self.actions or self.env_steps):
            raise ValueError("confined needs a region or a span. Add observations, actions or env_steps")
        if self.env_steps and self.env_steps[0] == self.env_steps[1]:
            raise ValueError("env_steps is an empty span. Write [first, last], with null for an open end")
        return self


class DetectorSettings(Typed):
    #: The chance that a step which is no success gains the bonus.
    false_positives: Share = 0
    #: The chance that a success loses it.
    false_negatives: Share = 0
    #: What the detector pays.
    bonus: Positive = 1
    #: The reward from which a step is a success. By default it is half the bonus.
    threshold: Number | None = None


class DelaySettings(Typed):
    #: How many steps late a reward comes. An episode's last step pays all that is owed.
    lag: Count


class TraceSettings(Typed):
    """It adds a row's error at each step, and begins again after the last. Every seed gets the same errors."""

    #: A CSV file in UTF-8 of up to 500 MB, which may be gzipped. It has a header, commas, decimal points and each row
    #: on one line. It is looked for in the working folder, and then beside the experiment file.
    file: Annotated[str, Field(min_length=1)]
    #: The column of errors, or with `minus` of readings. A blank is a missing reading, which needs `auto` or `mrc`.
    column: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
    #: The column of true values. Rows without one are skipped.
    minus: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    #: A number that stands for a blank, such as -9999.
    missing: Number | None = None
    #: A factor on the errors.
    scale: Number = 1
    #: The row to begin at.
    start: CountOrZero = 0

    def arguments(self) -> dict[str, Any]:
        """The other keys say how to read the errors that it is given."""
        return {"scale": self.scale, "start": self.start}


PERTURBATIONS = {
    "gcm": Part(
        GCMSettings,
        "rewards.perturbations.noise:GCM",
        "Moves a share of the rewards to another bin, by a random confusion matrix.",
        ("rng", "bins", "matrix"),
        words="{rate:%} of rewards move to another of {bins} bins over {reward_range}, by a random confusion matrix",
    ),
    "gaussian": Part(
        GaussianSettings,
        "rewards.perturbations.noise:Gaussian",
        "Adds zero-mean normal noise.",
        ("rng",),
        words="normal noise of standard deviation {sigma} is added",
    ),
    "uniform": Part(
        RateSettings,
        "rewards.perturbations.noise:Uniform",
        "Replaces a share of the rewards by a draw from [-1, 1].",
        ("rng",),
        words="{rate:%} of rewards are replaced by a draw from [-1, 1]",
    ),
    "range_uniform": Part(
        RateSettings,
        "rewards.perturbations.noise:Uniform",
        "Replaces a share of the rewards by a draw from the reward range.",
        ("rng", "low", "high"),
        words="{rate:%} of rewards are replaced by a draw from {reward_range}",
    ),
    "confusion": Part(
        ConfusionSettings,
        "rewards.perturbations.noise:GCM",
        "Moves rewards between bins by a confusion matrix that you give.",
        ("rng", "bins", "matrix"),
        words="rewards move between bins over {reward_range}, by the confusion matrix {matrix}",
    ),
    "heavy_tail": Part(
        HeavyTailSettings,
        "rewards.perturbations.sensor_faults:HeavyTail",
        "Adds Student's t noise.",
        ("rng",),
        words="Student's t noise of scale {scale} and {degrees} degrees of freedom is added",
    ),
    "dropout": Part(
        RateSettings,
        "rewards.perturbations.sensor_faults:Dropout",
        "Reads zero on a share of the steps.",
        ("rng",),
        words="{rate:%} of rewards read as zero",
    ),
    "stuck": Part(
        StuckSettings,
        "rewards.perturbations.sensor_faults:Stuck",
        "Repeats its last reading, in bursts.",
        ("rng",),
        words="{rate:%} of readings repeat the one before, in bursts of mean length {length}",
    ),
    "drift": Part(
        DriftSettings,
        "rewards.perturbations.sensor_faults:Drift",
        "Adds an offset that wanders slowly.",
        ("rng",),
        words="an offset of standard deviation {sigma} drifts, on a timescale of {timescale} steps",
    ),
    "missing": Part(
        RateSettings,
        "rewards.perturbations.sensor_faults:Missing",
        "Reads NaN on a share of the steps.",
        ("rng",),
        words="{rate:%} of readings are missing",
    ),
    "sign_flip": Part(
        RateSettings,
        "rewards.perturbations.sensor_faults:SignFlip",
        "Negates a share of the rewards.",
        ("rng",),
        words="{rate:%} of rewards change sign",
    ),
    "detector": Part(
        DetectorSettings,
        "rewards.perturbations.sensor_faults:Detector",
        "A success detector with false positives and false negatives.",
        ("rng",),
        words="a success detector has {false_positives:%} false positives and {false_negatives:%} false negatives",
    ),
    "delay": Part(
        DelaySettings,
        "rewards.perturbations.sensor_faults:Delay",
        "Pays each reward some steps late.",
        words="rewards come late, with a lag of {lag}",
    ),
    "trace": Part(
        TraceSettings,
        "rewards.perturbations.sensor_faults:Trace",
        "Adds the errors recorded in a CSV file.",
        ("errors",),
        words="the errors in column {column} of {file} are added",
    ),
    "confined": Part(
        ConfinedSettings,
        "rewards.perturbations.combinations:Confined",
        "Applies perturbations in a region of observations or actions, or in a span of training.",
        ("steps",),
        words="{steps}, in a region or span only",
    ),
    "chain": Part(
        ChainSettings,
        "rewards.perturbations.combinations:Chain",
        "Applies several perturbations in order.",
        ("steps",),
        words="{steps}",
    ),
    "clean": Part(
        Typed,
        "rewards.perturbations.combinations:Chain",
        "No noise; declares the environment's reward trustworthy, so errors are measured against it.",
        ("steps",),
        words="none added",
    ),
}


def bins_of(noise: Typed | None) -> int | None:
    """A perturbation's own number of bins, if it has any."""
    return noise.bins if isinstance(noise, GCMSettings | ConfusionSettings) else None


def steps_of(noise: Typed) -> tuple[Typed, ...]:
    return noise.steps if isinstance(noise, ChainSettings) else ()
