"""A perturbation, a corrector and a reward range, checked against each other."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from robust_rllib.spec.correctors import CORRECTORS, CorrectorSection, is_given
from robust_rllib.spec.perturbations import PERTURBATIONS, ChainSettings, PerturbationSection, bins_of
from robust_rllib.spec.settings import Custom, KeyProblem, Number, Settings, Share, Typed, parse, require_mapping

MAX_BINS_MEASURED = 32  # curves hold no per-bin metrics beyond this


def _with_steps(part: Typed | None) -> list[Typed]:
    if isinstance(part, ChainSettings):
        return [part, *(inner for step in part.steps for inner in _with_steps(step))]
    return [part] if part else []


def _needs_range(part: Typed) -> bool:
    row = PERTURBATIONS.get(part.type) or CORRECTORS.get(part.type)
    return row is not None and row.needs_range


class Trusted(Settings):
    """Which steps' true rewards a corrector is shown."""

    rate: Annotated[Share, Field(gt=0)] | None = None
    info: Annotated[str, Field(min_length=1)] | None = None
    #: With `info`: whether every step has the same chance of being checked.
    random: bool = False

    @property
    def is_random(self) -> bool:
        return self.random or self.rate is not None

    @model_validator(mode="after")
    def _one_source(self) -> "Trusted":
        if (self.rate is None) == (self.info is None):
            raise ValueError("give exactly one of rate and info, such as {rate: 0.01}")
        if self.rate and self.random:
            raise KeyProblem(("random",), "belongs to `info`, since a rate is always random. Remove it.")
        return self


def _trusted(section: Any) -> Trusted:
    return section if isinstance(section, Trusted) else parse(Trusted, require_mapping(section, "{rate: 0.01}"))


class RewardSettings(Settings):
    reward_range: tuple[Number, Number] | None = None
    perturbation: PerturbationSection | None = None
    corrector: CorrectorSection | None = None
    trusted: Annotated[Trusted, BeforeValidator(_trusted)] | None = None

    @property
    def parts(self) -> list[Typed]:
        return _with_steps(self.perturbation) + _with_steps(self.corrector)

    @property
    def noise_bins(self) -> int | None:
        return bins_of(self.perturbation)

    @property
    def bins_are_measured(self) -> bool:
        return 0 < (self.noise_bins or 0) <= MAX_BINS_MEASURED

    @property
    def uses_range(self) -> bool:
        return any(_needs_range(part) or isinstance(part, Custom) for part in self.parts)

    @field_validator("reward_range", mode="before")
    @classmethod
    def _two_ends(cls, ends: Any) -> Any:
        if ends is not None and not (isinstance(ends, list | tuple) and len(ends) == 2):
            raise ValueError(f"{ends!r:.60} is not a range. Write [low, high]")
        return ends

    @field_validator("reward_range")
    @classmethod
    def _low_then_high(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError(f"[{ends[0]:g}, {ends[1]:g}] is reversed or empty. Write [low, high] with low < high")
        return ends

    @field_validator("corrector")
    @classmethod
    def _knows_enough(cls, corrector: Typed | None, info: ValidationInfo) -> Typed | None:
        bins = bins_of(info.data.get("perturbation"))
        or_restrict = "or keep this option away from other noise with `only`."
        if corrector and is_given(corrector, "matrix") and bins is None:
            raise KeyProblem(
                ("type",),
                f"{corrector.type} needs a confusion matrix. Use a gcm or confusion perturbation, {or_restrict}",
            )
        if corrector and is_given(corrector, "bins") and getattr(corrector, "bins", bins) is None:
            if bins is None:
                raise KeyProblem(
                    ("type",),
                    f"{corrector.type} needs a number of bins, and the perturbation has none. "
                    f"Set corrector.bins, use gdrc or mrc, {or_restrict}",
                )
            return corrector.model_copy(update={"bins": bins})
        return corrector

    @model_validator(mode="after")
    def _has_range(self) -> "RewardSettings":
        for part in self.parts:
            if _needs_range(part) and self.reward_range is None:
                raise KeyProblem(("reward_range",), f"{part.type} needs it. Add `reward_range: [low, high]`.")
        return self

    def require_trainable(self, has_true_reward: bool) -> None:
        """What a trainer needs of these keys, and a bare perturbation does not."""
        trusted, custom = self.trusted, isinstance(self.corrector, Custom)
        row = CORRECTORS.get(self.corrector.type) if self.corrector else None
        if trusted and trusted.rate and not (self.perturbation or has_true_reward):
            raise KeyProblem(
                ("trusted", "rate"),
                "draws from the true rewards, which are unknown. Add a perturbation or true_reward, or write "
                "`trusted: {info: KEY}` if the environment gives one on some steps.",
            )
        if trusted and not (trusted.is_random or custom or (row and row.reads_trusted)):
            raise KeyProblem(
                ("trusted",),
                "nothing would use these. Set `corrector: {type: auto}`; or, if the checked steps are a random "
                "sample, add `random: true` to have the true return estimated.",
            )
        if self.corrector and self.corrector.type == "trusted_only" and not trusted:
            raise KeyProblem(("corrector", "type"), "trusted_only needs trusted rewards. Add `trusted: {rate: 0.01}`.")
        if any(part.type == "missing" for part in self.parts) and not (custom or (row and row.fills_missing)):
            raise KeyProblem(
                ("perturbation",), "missing gives NaN, which only auto and mrc fill. Use one of them, or dropout."
            )
