"""An experiment file: its top-level keys, and the files that ship with the package."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from robust_rllib.spec.search import Search
from robust_rllib.spec.settings import (
    Count,
    KeyProblem,
    NonNegative,
    Positive,
    Settings,
    Untyped,
    Whole,
    listed,
    require_mapping,
    under,
    whole,
)

MAX_TRIALS = 200_000
MAX_SEED = 2**31 - 1
MEASURES = ("env_steps", "cpu_seconds", "return", "reward_error")
#: Columns of the results, which an axis may not be named after.
RESULT_COLUMNS = ("trial_id", "seed", *MEASURES)

Seed = Annotated[int, BeforeValidator(lambda seed: listed(seed, MAX_SEED)), Field(ge=0, le=MAX_SEED)]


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
    seeds: tuple[Seed, ...] = (0,)
    base: dict[str, Untyped] = {}
    axes: dict[str, dict[str, dict[str, Untyped]]] = {}
    report: Annotated[ReportSettings, BeforeValidator(lambda section: section or {})] = ReportSettings()
    search: Search | None = None
    resources: Resources = Resources()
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
        count = None if isinstance(seeds, bool) else whole(seeds)
        if isinstance(count, int | float) and 1 <= count <= MAX_TRIALS and count == int(count):
            return list(range(int(count)))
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


def bundled_experiments() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    # A wheel holds the folder inside the package; a checkout, beside it.
    folder = next(parent / "tune_configs" for parent in (package, package.parent) if (parent / "tune_configs").is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summary_of(path: Path) -> str:
    """The comment on a bundled file's first line."""
    return path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
