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
    """What the report compares."""

    #: The axis or swept key whose values are the methods. By default it is the axis called `method`, or else the last
    #: one that varies on a single task.
    compare: str | None = None
    #: The label of the method that the others are measured against.
    baseline: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    #: How many of a trial's last evaluations its return averages, for a policy whose score swings. Above 1 it needs
    #: `evaluation.every`, and is refused in a search. It is no part of a trial's id.
    last_evaluations: Count = 1


class Resources(Settings):
    """What one trial may use."""

    #: The cores of one trial.
    cpus: Annotated[Whole, Field(ge=1)] = 1
    #: With `auto`, a trial takes a spare GPU if its network is a `cnn`, or if the weights between its `hidden` layers
    #: times the rows of a gradient step come to 2^25 or more. Smaller networks are as quick on a CPU. Up to 16 trials
    #: share a GPU. A share such as 0.25 is reserved by every trial, which suits a network of your own, and 0 means the
    #: CPU.
    gpus: Annotated[NonNegative, Field(le=1)] | Literal["auto"] = "auto"
    #: The most trials that train at once. Set it to 1 for a simulator or a rig that takes one client.
    max_concurrent_trials: Annotated[Whole, Field(ge=1)] | None = None


class Document(Settings):
    """An experiment file is YAML, without expressions or includes. Anchors work.

    Write numbers as `12500`, `12_500`, `2e6` or `0.5`. A number never has a comma, so `[64,128]` is two numbers. What
    could be read in two ways, such as `10.000` for a whole number or `{rate: 0,5}`, is refused. Only `true` and `false`
    are booleans, and a `type` may have any letter case.

    A file may have 1,000,000 bytes, 24 levels of nesting, 200,000 values with its aliases expanded, and 200,000 trials.
    """

    #: It names the report's folder and the MLflow experiment.
    name: Annotated[str, Field(coerce_numbers_to_str=True)]
    #: A count N, for the seeds 0 to N-1, or a list of seeds.
    seeds: tuple[Seed, ...] = (0,)
    #: The keys that every trial has. In place of any value, `{grid: [...]}` sweeps over several.
    base: dict[str, Untyped] = {}
    #: Each axis has labelled options, which are merged key by key over `base`. A cell takes one option from each axis,
    #: and two axes may not set the same key. `{}` changes nothing, and `null` removes a section that `base` has. Within
    #: an option, `only: {AXIS: LABEL}` keeps it to one label of another axis, or to a list of them.
    axes: dict[str, dict[str, dict[str, Untyped]]] = {}
    #: What the report compares.
    report: Annotated[ReportSettings, BeforeValidator(lambda section: section or {})] = ReportSettings()
    #: A search for the best values of some keys.
    search: Search | None = None
    #: What one trial may use.
    resources: Resources = Resources()
    #: The time between a trial's checkpoints. It stretches where saving would take over 2% of the time, and 0 saves
    #: every iteration.
    checkpoint_seconds: NonNegative = 30
    #: Keeps each trial's last checkpoint, so that a larger `env_steps` goes on from there. A trial starts afresh if
    #: something depends on its budget: DQN's exploration, `keep_states`, a budget of checks, or the keys of the
    #: recommended learner.
    keep_checkpoints: bool = False
    #: A trial that makes no step for this long is stopped, and tried again from its last checkpoint.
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
