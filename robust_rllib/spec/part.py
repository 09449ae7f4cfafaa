"""A row of the tables that declare the built-in algorithms, networks, perturbations and correctors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from robust_rllib.errors import suggest
from robust_rllib.spec.settings import CLASS_NAME, Custom, KeyProblem, Typed, parse, require_mapping

_FROM_THE_RANGE = {"bins", "low", "high"}


@dataclass(frozen=True)
class Change:
    """What makes a part compute something materially different than before. A change of rounding is none."""

    #: Completes "The trial is outdated, since ...".
    reason: str
    #: Whether it matters to a trial with these resolved keys, as any format stored them.
    affects: Callable[[Mapping[str, Any]], bool] = lambda setting: True


@dataclass(frozen=True)
class Part:
    settings: type[Typed]
    #: As `module:Class` within this package. Importing it may bring in torch, and reading a file should be quick.
    home: str
    label: str
    #: The arguments that the trial gives its constructor, beside its section's keys.
    given: tuple[str, ...] = ()
    #: Rough microseconds per environment step, on one core of an AMD EPYC at the default sizes.
    cost: float = 0
    #: How a report spells it out; by default, by its name. A perturbation's has its keys as fields, with % for a share.
    words: str = ""
    #: Oldest first. Adding one raises its revision, and outdates the stored results that it affects.
    changes: tuple[Change, ...] = ()

    @property
    def class_name(self) -> str:
        return f"robust_rllib.{self.home}"

    @property
    def needs_range(self) -> bool:
        return not _FROM_THE_RANGE.isdisjoint(self.given)


def parse_part(section: Any, table: Mapping[str, Part]) -> Typed:
    name = require_mapping(section, f"{{type: {next(iter(table))}}}").get("type")
    if not isinstance(name, str):
        raise KeyProblem(("type",), f"must be one of {', '.join(table)}, or package.module:Class.")
    if CLASS_NAME.fullmatch(name):
        return parse(Custom, section)
    name = name.strip().lower()
    if name not in table:
        raise KeyProblem(("type",), f"unknown name '{name}'. {suggest(name, table)}")
    return parse(table[name].settings, {**section, "type": name})
