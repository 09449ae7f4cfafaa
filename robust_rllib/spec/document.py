"""The top level of an experiment file."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from robust_rllib.spec.search import Search
from robust_rllib.spec.settings import (
    Count,
    Data,
    KeyProblem,
    NonNegative,
    Positive,
    Settings,
    Whole,
    parse,
    require_mapping,
    under,
)

MAX_TRIALS = 200_000
MAX_SEED = 2**31 - 1
MEASURES = ("env_steps", "cpu_seconds", "return", "reward_error")
#: Columns of the results, which an axis may not be named after.
RESULT_COLUMNS = ("trial_id", "seed", *MEASURES)


class ReportSettings(Settings):
    compare: str | None = None
    baseline: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    last_evaluations: Count = 1


class Resources(Settings):
    cpus: Annotated[Whole, Field(ge=1)] = 1
    gpus: Annotated[NonNegative, Field(le=1)] | Literal["auto"] = "auto"
    max_concurrent_trials: Annotated[Whole, Field(ge=1)] | None = None


class Document(Settings):
    name: Annotated[str, Field(coerce_numbers_to_str=True)]
    seeds: tuple[Annotated[Whole, Field(ge=0, le=MAX_SEED)], ...] = (0,)
    base: dict[str, Data] = {}
    axes: dict[str, dict[str, dict[str, Data]]] = {}
    report: Annotated[ReportSettings, BeforeValidator(lambda section: parse(ReportSettings, section or {}))] = (
        ReportSettings()
    )
    search: Annotated[Search, BeforeValidator(lambda section: parse(Search, section))] | None = None
    resources: Annotated[Resources, BeforeValidator(lambda section: parse(Resources, section))] = Resources()
    checkpoint_seconds: NonNegative = 30
    keep_checkpoints: bool = False
    stall_seconds: Annotated[Positive, Field(le=10_000_000)] = 3600

    @field_validator("name")
    @classmethod
    def _usable_as_a_folder(cls, name: str) -> str:
        name = unicodedata.normalize("NFC", name)  # macOS writes an accent as a separate mark
        if not re.fullmatch(r"\w([\w .-]{0,98}\w)?", name):
            raise ValueError(
                f"{name!r:.60} cannot name a folder. Use up to 100 letters, digits, spaces, '.', '-' and '_', "
                "beginning and ending with a letter or digit"
            )
        return name

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if isinstance(seeds, list) and seeds:
            return seeds
        if type(seeds) in (int, float) and 1 <= seeds <= MAX_TRIALS and seeds == int(seeds):
            return list(range(int(seeds)))
        raise ValueError(f"{seeds!r:.60} is not valid. Give a count from 1 to {MAX_TRIALS:,}, or a list of seeds")

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a repeated seed would count one trial twice. List each once")
        return seeds

    @field_validator("axes", mode="before")
    @classmethod
    def _labelled_patches(cls, axes: Any) -> Any:
        checked: dict[str, Any] = {}
        for axis, options in require_mapping(axes or {}, "{method: {PPO: {}}}").items():
            with under(axis):
                if axis in RESULT_COLUMNS or "." in axis or not axis:
                    raise KeyProblem((), f"rename this axis: it cannot hold '.' or be {', '.join(RESULT_COLUMNS)}.")
                if not require_mapping(options, "{Hopper: {env: Hopper-v5}}"):
                    raise KeyProblem((), "has no options. Add one, or remove the axis.")
                checked[axis] = {label: {} if patch is None else patch for label, patch in options.items()}
        return checked
