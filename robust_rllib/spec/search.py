"""The `search` section of an experiment file."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from robust_rllib.spec.settings import (
    Count,
    Ends,
    KeyProblem,
    Number,
    Settings,
    Untyped,
    Whole,
    parse,
    require_mapping,
    under,
)

#: Each objective, and whether more of it is better (1) or less (-1).
OBJECTIVES = {"return": 1, "observed_return": 1, "corrected_return": 1, "estimated_return": 1, "reward_error": -1}


class Range(Settings):
    """The values that one key of `space` may take. Give exactly one of the first four."""

    #: A list of values.
    grid: Annotated[tuple[Untyped, ...], Field(min_length=1)] | None = None
    #: `[low, high]`, for Optuna.
    uniform: Ends[Number] | None = None
    #: The same on a logarithmic scale.
    log_uniform: Ends[Number] | None = None
    #: `[low, high]` for whole numbers, with both ends included.
    integer: Ends[Whole] | None = None
    #: The cells that this key tunes, as in `{method: median}`.
    only: Untyped = None

    @property
    def ends(self) -> tuple[Any, ...]:
        """The values to validate: all of a grid, or both ends of an interval."""
        return self.grid or self.uniform or self.log_uniform or self.integer or ()

    def holds(self, value: Any) -> bool:
        if self.grid:
            return value in self.grid
        low, high = self.ends
        return isinstance(value, int | float) and (
            low <= value <= high or any(math.isclose(value, end) for end in self.ends)
        )

    @model_validator(mode="after")
    def _one_kind(self) -> "Range":
        if sum(value is not None for value in (self.grid, self.uniform, self.log_uniform, self.integer)) != 1:
            raise ValueError("give exactly one of grid, uniform, log_uniform and integer")
        if self.log_uniform and self.log_uniform[0] <= 0:
            raise ValueError("a log_uniform range must be positive. Raise its low end above 0")
        return self


class EarlyStopping(Settings):
    """Successive halving (ASHA) for an Optuna search. A trial that is stopped early has no result, and cannot win."""

    #: The steps at which the candidates are first judged.
    grace_steps: Count
    #: They are judged again at each multiple by this factor, and about one in so many goes on.
    factor: Annotated[Whole, Field(ge=2)] = 2

    def rungs(self, env_steps: int) -> list[int]:
        """The step counts at which a candidate is judged before its last."""
        rungs = [self.grace_steps]
        while rungs[-1] < env_steps:
            rungs.append(rungs[-1] * self.factor)
        return rungs[:-1]


class Search(Settings):
    """A search trains every candidate on all the experiment's seeds, of which there must be two or more.

    Each cell that has the keys of `space` gets a search and a winner of its own. The other cells are fixed baselines. A
    class of your own is taken to have every key, so use `only` if there are two such classes. The same command resumes
    a search.
    """

    #: The range of each key that is searched, by its dotted path, as in `{algorithm.lr: {grid: [0.001, 0.01]}}`.
    space: Annotated[dict[str, Range], Field(min_length=1)]
    #: `grid` tries every combination. `optuna` samples with Optuna's TPE, after up to ten random candidates. It trains
    #: a candidate's seeds in turn on one core, and cannot be sharded or wait for a person.
    method: Literal["grid", "optuna"] = "grid"
    #: `return`, `observed_return`, `corrected_return`, `estimated_return` or `reward_error`, which is minimised. Under
    #: a perturbation, `return` and `reward_error` use the clean reward, which a real deployment lacks. Never tune a
    #: corrector by `corrected_return`, which it could flatter.
    objective: Literal["return", "observed_return", "corrected_return", "estimated_return", "reward_error"] = "return"
    #: How many points Optuna tries, up to 2,000. Raise it to continue a search.
    candidates: Annotated[Count, Field(le=2000)] | None = None
    #: Ends the weak candidates of an Optuna search early.
    early_stopping: EarlyStopping | None = None
    #: How many fresh seeds the winner and the baselines are trained on afterwards.
    confirm_seeds: Annotated[Count, Field(ge=2, le=1000)] = 5
    #: The cells that are tuned, as in `{method: median}`.
    only: Untyped = None

    def holds(self, values: dict[str, Any]) -> bool:
        return values.keys() == self.space.keys() and all(self.space[path].holds(values[path]) for path in values)

    def fresh_seeds(self, used: tuple[int, ...]) -> range:
        """The seeds that confirm a winner."""
        return range(max(used) + 1, max(used) + 1 + self.confirm_seeds)

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.lower() if isinstance(method, str) else method

    @field_validator("space", mode="before")
    @classmethod
    def _ranges(cls, space: Any) -> Any:
        ranges = {}
        for path, section in require_mapping(space, "{algorithm.alpha: {grid: [1, 2]}}").items():
            with under(path):
                ranges[path] = parse(Range, section)
        return ranges

    @model_validator(mode="after")
    def _fits_its_method(self) -> "Search":
        if self.method == "optuna":
            if self.candidates is None:
                raise KeyProblem(("candidates",), "is missing. Say how many points Optuna may try.")
            return self
        for key in ("candidates", "early_stopping"):
            if getattr(self, key) is not None:
                raise KeyProblem((key,), "a grid runs every point to the end. Remove it, or set method: optuna.")
        for path, values in self.space.items():
            if values.grid is None:
                raise KeyProblem(("space", path), "a grid search needs {grid: [...]}. Or set method: optuna.")
        return self
