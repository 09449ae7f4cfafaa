"""Expanding `base`, axes and sweeps into cells."""

import copy
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from robust_rllib.errors import suggest
from robust_rllib.spec.document import MAX_TRIALS, Document
from robust_rllib.spec.environment import Normalize
from robust_rllib.spec.settings import KeyProblem, Path, parse, require_mapping, under
from robust_rllib.spec.trial import Label, Setting, Trial, describe


@dataclass(frozen=True)
class Assignment:
    """One key of a trial, its value, and the patch it was written in."""

    path: Path
    value: Any
    patch: Path

    @property
    def sweep(self) -> list[Any] | None:
        return self.value["grid"] if isinstance(self.value, dict) and "grid" in self.value else None

    def covers(self, path: Path) -> bool:
        return path[: len(self.path)] == self.path


@dataclass(frozen=True)
class Cell:
    """One point of the grid: a trial for each seed."""

    labels: dict[str, Label]
    assignments: tuple[Assignment, ...]

    def keys(self) -> dict[str, Any]:
        """The cell as it would be written in `base`."""
        tree: dict[str, Any] = {}
        for assignment in self.assignments:
            if assignment.path[:-1] == ("normalize",) and not isinstance(word := tree.get("normalize", {}), dict):
                tree["normalize"] = dict.fromkeys(Normalize.model_fields, word)  # the other two keep that word
            put(tree, assignment.path, copy.deepcopy(assignment.value))
        return tree

    @cached_property
    def setting(self) -> Setting:
        try:
            return parse(Setting, self.keys())
        except KeyProblem as error:
            raise self.blame(error.path, error.problem) from None

    def blame(self, path: Path, problem: str) -> KeyProblem:
        """A problem with one of this cell's keys, placed at the patch that set it, or set its nearest kin."""

        def kinship(assignment: Assignment) -> int:
            return sum(itertools.takewhile(bool, map(str.__eq__, assignment.path, path)))

        nearest = max(reversed(self.assignments), key=kinship, default=None)
        patch = nearest.patch if nearest and kinship(nearest) else ("base",)
        where = f" (In the cell: {describe(self.labels)}.)" if self.labels else ""
        return KeyProblem((*patch, *path), problem + where)

    def with_values(self, values: Mapping[str, Any]) -> "Cell":
        """This cell with more keys set, by dotted path, and labelled with them."""
        added = (Assignment(tuple(path.split(".")), value, ("search", "space")) for path, value in values.items())
        labels = {path: _label(value) for path, value in values.items()}
        return Cell(self.labels | labels, (*self.assignments, *added))

    def trials(self, seeds: Sequence[int]) -> list[Trial]:
        return [Trial(self.setting, seed, self.labels) for seed in seeds]


def put(tree: dict[str, Any], path: Path, value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    tree[path[-1]] = value


def _label(value: Any) -> Label:
    if isinstance(value, float) and math.isinf(value):  # as it is typed: a label is stored and drawn
        return ".inf" if value > 0 else "-.inf"
    if isinstance(value, str):
        return str(value)
    return value if isinstance(value, int | float) else json.dumps(value)


def check_sweep(values: Any, where: Path) -> None:
    if not isinstance(values, list | tuple) or not values:
        raise KeyProblem(where, "a sweep is {grid: [value, ...]}, with at least one value and no other key.")
    labels = [_label(value) for value in values]
    if len(set(labels)) < len(labels):
        raise KeyProblem(where, "a repeated value would count the same trials twice. List each once.")


def assignments_of(keys: Mapping[str, Any], patch: Path, above: Path = ()) -> list[Assignment]:
    found = []
    for key, value in keys.items():
        path = (*above, key)
        if isinstance(value, dict) and "grid" not in value:
            found += assignments_of(value, patch, path)
            continue
        if isinstance(value, dict):
            check_sweep(value["grid"] if len(value) == 1 else None, (*patch, *path))
        found.append(Assignment(path, value, patch))
    return found


@dataclass(frozen=True)
class _Option:
    axis: str
    label: str
    assignments: list[Assignment]
    only: dict[str, list[str]]


def _option(document: Document, axis: str, label: str) -> _Option:
    keys, patch = dict(document.axes[axis][label]), ("axes", axis, label)
    only = {}
    with under(*patch, "only"):
        for other, labels in require_mapping(keys.pop("only", {}), "{noise: gcm}").items():
            if other not in document.axes:
                raise KeyProblem((other,), f"is not an axis. {suggest(other, document.axes)}")
            only[other] = [str(each) for each in (labels if isinstance(labels, list) else [labels])]
            for each in only[other]:
                if each not in document.axes[other]:
                    raise KeyProblem((other,), f"has no option '{each}'. {suggest(each, document.axes[other])}")
    return _Option(axis, label, assignments_of(keys, patch), only)


def _merge(base: list[Assignment], options: Sequence[_Option], overrides: list[Assignment]) -> list[Assignment]:
    for first, second in itertools.combinations(options, 2):
        for one, other in itertools.product(first.assignments, second.assignments):
            if one.covers(other.path) or other.covers(one.path):
                raise KeyProblem(
                    (*other.patch, *other.path),
                    f"two axes set this key; the other is {'.'.join((*one.patch, *one.path))}. Set it on one axis.",
                )
    merged = list(base)
    for later in (*(assignment for option in options for assignment in option.assignments), *overrides):
        if later in overrides and not _has_section(merged, later.path):
            continue
        merged = [earlier for earlier in merged if not later.covers(earlier.path)] + [later]
    return merged


def _has_section(assignments: list[Assignment], path: Path) -> bool:
    """`--set corrector.lr=...` passes over the cells that have no corrector."""
    if path[0] not in ("perturbation", "corrector") or path[1:] in ((), ("type",)):
        return True
    return any(assignment.path[0] == path[0] and assignment.value is not None for assignment in assignments)


def refuse_beyond_limit(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise KeyProblem(
            ("axes",),
            f"the grid has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Use fewer seeds, options or swept values, or split the experiment.",
        )


def expand(document: Document, overrides: list[Assignment]) -> list[Cell]:
    """Every cell, not yet validated. `overrides` win over the axes, as the axes win over `base`."""
    base = assignments_of(document.base, ("base",))
    axes = [[_option(document, axis, label) for label in options] for axis, options in document.axes.items()]
    refuse_beyond_limit(math.prod(map(len, axes)))
    merged, count = [], 0
    for options in itertools.product(*axes):
        labels: dict[str, Label] = {option.axis: option.label for option in options}
        if all(labels[axis] in allowed for option in options for axis, allowed in option.only.items()):
            assignments = _merge(base, options, overrides)
            count += math.prod(len(assignment.sweep or [0]) for assignment in assignments)
            refuse_beyond_limit(count * len(document.seeds))
            merged.append((labels, assignments))
    if not merged:
        raise KeyProblem(("axes",), "the `only` restrictions leave no trial. Loosen them.")
    return [cell for labels, assignments in merged for cell in _sweep(labels, assignments)]


def _sweep(labels: dict[str, Label], assignments: list[Assignment]) -> Iterator[Cell]:
    swept = {".".join(assignment.path): index for index, assignment in enumerate(assignments) if assignment.sweep}
    for name in swept.keys() & labels.keys():
        raise KeyProblem(("axes", name), "a swept key has this name too. Rename the axis.")
    for values in itertools.product(*(assignments[index].sweep or [] for index in swept.values())):
        chosen = list(assignments)
        for index, value in zip(swept.values(), values, strict=True):
            chosen[index] = replace(chosen[index], value=value)
        yield Cell(labels | dict(zip(swept, map(_label, values), strict=True)), tuple(chosen))
