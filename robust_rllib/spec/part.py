"""A part is an algorithm, a network, a perturbation or a corrector: its row in a table, and building it."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.live_code.names import IN_MAIN, find, why_not_found
from robust_rllib.spec.settings import (
    CLASS_NAME,
    Ambiguous,
    Custom,
    KeyProblem,
    Typed,
    listed,
    parse,
    require_mapping,
    under,
)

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
        if isinstance(hidden := section.get("hidden"), list):  # it may be meant for a built-in parent class
            with under("hidden"):
                widths = [listed(each) if isinstance(each, Ambiguous) else each for each in hidden]
            section = {**section, "hidden": widths}
        return parse(Custom, section)
    name = name.strip().lower()
    if name not in table:
        raise KeyProblem(("type",), f"unknown name '{name}'. {suggest(name, table)}")
    return parse(table[name].settings, {**section, "type": name})


def resolve_name(name: str) -> Any:
    """What the user names as `module:Name`."""
    if name.startswith(IN_MAIN) and not find(name):
        raise InputError(why_not_found(name))
    return pkgutil.resolve_name(name)


def import_class(name: str, base: type, parents: str = "") -> Any:
    """`parents` are the public classes to derive from, where `base` is not one."""
    try:
        found = resolve_name(name)
    except InputError:
        raise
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
