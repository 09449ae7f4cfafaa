"""Expanding `base`, axes and sweeps into cells."""

import copy
import itertools
import json
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

from robust_rllib.errors import suggest
from robust_rllib.spec.experiment_file import MAX_TRIALS, Document
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import KeyProblem, Path, parse, require_mapping, under, user_data
from robust_rllib.spec.trial import Label, Normalize, Setting, Trial, describe

#: Every cell is validated and stored with its own copy of each value. An ordinary cell stays within the first figure,
#: and the second bounds what all cells together hold beyond that.
ORDINARY_VALUES, MAX_EXTRA_VALUES = 100, 1_000_000
#: Two of the patches that a key may be written in.
SET, SPACE = ("--set",), ("search", "space")
_REWARD_PARTS = ("perturbation", "corrector")
#: Sections in which `null` undoes `base`, and leaves the defaults.
_CLEARED_BY_NULL = {
    ("env_kwargs",),
    ("normalize",),
    ("evaluation",),
    ("evaluation", "env_kwargs"),
    ("algorithm",),
    ("algorithm", "network"),
}


@dataclass(frozen=True)
class Assignment:
    """One key of a trial, its value, and the patch it was written in."""

    path: Path
    value: Any
    patch: Path

    @property
    def sweep(self) -> list[Any] | None:
        return self.value["grid"] if isinstance(self.value, dict) and "grid" in self.value else None

    @property
    def is_empty(self) -> bool:
        """An empty mapping sets no key. It is kept until the merge, which checks that it hides none."""
        return isinstance(self.value, dict) and not self.value

    @cached_property
    def prefixes(self) -> list[Path]:
        """The sections that hold it, and its own path."""
        return [self.path[:length] for length in range(1, len(self.path) + 1)]

    @cached_property
    def size(self) -> int:
        """How many values it gives a cell, at most."""
        return max(map(count_values, self.sweep or [self.value]))


@dataclass(frozen=True)
class Tuning:
    """How a search came to one cell of its confirmation. A fixed baseline had no candidates."""

    values: dict[str, Label] = field(default_factory=dict)
    candidates: int = 0
    objective: str = ""
    #: Why the choice may not stand. Each completes "This is provisional, since".
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cell:
    """One point of the grid: a trial for each seed."""

    labels: dict[str, Label]
    assignments: tuple[Assignment, ...]
    tuning: Tuning | None = None

    @property
    def searched(self) -> list[str]:
        """The keys that a search has set."""
        return [".".join(each.path) for each in self.assignments if each.patch == SPACE]

    def keys(self) -> dict[str, Any]:
        """The cell as it would be written in `base`."""
        tree: dict[str, Any] = {}
        for assignment in self.assignments:
            if assignment.path[:-1] == ("normalize",) and not isinstance(word := tree.get("normalize", {}), dict):
                tree["normalize"] = dict.fromkeys(Normalize.model_fields, word)  # the other two keep that word
            put(tree, assignment.path, copy.deepcopy(assignment.value))
            if assignment.value is None and assignment.path in _CLEARED_BY_NULL:
                del reduce(operator.getitem, assignment.path[:-1], tree)[assignment.path[-1]]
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
        if self.labels.keys() - self.searched and (key := self._refused_by_a_class(path, problem)):
            remedy = (
                "A search takes a class of your own to have every key. If this one lacks it, name the cells to tune "
                "beside the key's range, as in `only: {method: NAME}`."
            )
            return KeyProblem((*SPACE, key), f"{problem}{where} {remedy}")
        return KeyProblem((*patch, *path), problem + where)

    def _refused_by_a_class(self, path: Path, problem: str) -> str | None:
        """The searched key that the problem is about, if a user's class was given that."""
        named = {each.path[:-1] for each in self.assignments if each.path[-1] == "type" and ":" in str(each.value)}
        for key in self.searched:
            own = tuple(key.split("."))
            if own[:-1] in named and path[:1] == own[:1] and (path == own or f"argument '{own[-1]}'" in problem):
                return key
        return None

    def with_values(self, values: Mapping[str, Any]) -> "Cell":
        """This cell with more keys set, by dotted path, and labelled with them."""
        added = (Assignment(tuple(path.split(".")), value, SPACE) for path, value in values.items())
        labels = {path: _label(masked(value, path)) for path, value in values.items()}
        return Cell(self.labels | labels, (*self.assignments, *added))

    def trials(self, seeds: Sequence[int]) -> list[Trial]:
        return [Trial(self.setting, seed, self.labels) for seed in seeds]


def count_values(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sum(map(count_values, inner)) or 1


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
    if isinstance(value, bool):
        return value
    return value.real if isinstance(value, int | float) else json.dumps(value)  # `real` is of the plain type


def check_sweep(values: Any, where: Path) -> None:
    if not isinstance(values, list | tuple) or not values:
        raise KeyProblem(where, "a sweep is {grid: [value, ...]}, with at least one value and no other key.")
    labels = [_label(value) for value in values]
    if len(set(labels)) < len(labels):
        with under(*where):
            user_data(values)  # [1,500, 2,500] is better told of its commas
        raise KeyProblem(where, "a repeated value would count the same trials twice. List each once.")


def assignments_of(keys: Mapping[str, Any], patch: Path, above: Path = ()) -> list[Assignment]:
    found = []
    for key, value in keys.items():
        path = (*above, key)
        if isinstance(value, dict) and value and "grid" not in value:
            found += assignments_of(value, patch, path)
            continue
        if isinstance(value, dict) and value:
            check_sweep(value["grid"] if len(value) == 1 else None, (*patch, *path))
        found.append(Assignment(path, value, patch))
    return found


@dataclass(frozen=True)
class _Option:
    axis: str
    label: str
    assignments: list[Assignment]
    only: dict[str, list[str]]

    @cached_property
    def size(self) -> int:
        return sum(assignment.size for assignment in self.assignments)


def allowed_options(document: Document, section: Any) -> dict[str, list[str]]:
    """What an `only` allows on each axis that it names."""
    only = {}
    for axis, labels in require_mapping(section, "{noise: gcm}").items():
        if axis not in document.axes:
            raise KeyProblem((axis,), f"is not an axis. {suggest(axis, document.axes)}")
        only[axis] = [str(each) for each in (labels if isinstance(labels, list) else [labels])]
        for each in only[axis]:
            if each not in document.axes[axis]:
                raise KeyProblem((axis,), f"has no option '{each}'. {suggest(each, document.axes[axis])}")
    return only


def is_allowed(labels: Mapping[str, Label], only: Mapping[str, list[str]]) -> bool:
    return all(labels[axis] in allowed for axis, allowed in only.items())


def _option(document: Document, axis: str, label: str) -> _Option:
    keys, patch = dict(document.axes[axis][label]), ("axes", axis, label)
    with under(*patch, "only"):
        only = allowed_options(document, keys.pop("only", {}))
    return _Option(axis, label, assignments_of(keys, patch), only)


def _refuse_shared_keys(options: Sequence[_Option]) -> None:
    keys: dict[Path, Assignment] = {}
    keys_and_sections: dict[Path, Assignment] = {}
    for option in options:
        own = [each for each in option.assignments if not each.is_empty]
        for other in own:
            if one := keys_and_sections.get(other.path) or next(filter(None, map(keys.get, other.prefixes)), None):
                raise KeyProblem(
                    (*other.patch, *other.path),
                    f"two axes set this key; the other is {'.'.join((*one.patch, *one.path))}. Set it on one axis.",
                )
        keys |= {each.path: each for each in own}
        keys_and_sections |= {prefix: each for each in own for prefix in each.prefixes}


def _latest(assignments: list[Assignment]) -> list[Assignment]:
    """Those that no later one replaces. Refuses an empty mapping that would leave an earlier key in force."""
    kept: list[Assignment] = []
    replaced: set[Path] = set()
    empty: dict[Path, Assignment] = {}
    for each in reversed(assignments):
        if not replaced.isdisjoint(each.prefixes):
            continue
        if each.is_empty:
            if each.path != ("algorithm",):  # every trial has one, so this means "no change"
                empty[each.path] = each
            continue
        if empty and each.value is not None and (over := next(filter(None, map(empty.get, each.prefixes)), None)):
            raise KeyProblem(
                (*over.patch, *over.path),
                f"{{}} changes nothing, so {'.'.join((*each.patch, *each.path))} would still hold. "
                f"Write `{over.path[-1]}: null` for none, or leave this key out to keep it.",
            )
        kept.append(each)
        replaced.add(each.path)
    return kept[::-1]


def _merge(base: list[Assignment], options: Sequence[_Option], overrides: list[Assignment]) -> list[Assignment]:
    _refuse_shared_keys(options)
    patches = sorted((each for option in options for each in option.assignments), key=lambda each: each.is_empty)
    merged = _latest(base + patches)
    return _latest(merged + _applicable(merged, overrides)) if overrides else merged


def _applicable(merged: list[Assignment], overrides: list[Assignment]) -> list[Assignment]:
    """`--set corrector.lr=...` passes over the cells that have no corrector."""
    absent = set(_REWARD_PARTS) - {each.path[0] for each in merged if each.value is not None}
    applicable = []
    for override in overrides:
        section, inner = override.path[0], override.path[1:]
        if section in _REWARD_PARTS and inner in ((), ("type",)) and not override.is_empty:
            absent = absent | {section} if override.value is None else absent - {section}
        elif section in absent:
            continue
        applicable.append(override)
    return applicable


def refuse_beyond_limit(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise KeyProblem(
            ("axes",),
            f"the grid has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Use fewer seeds, options or swept values, or split the experiment.",
        )


def extra_values(values_per_cell: int, cells: int) -> int:
    return max(0, values_per_cell - ORDINARY_VALUES) * cells


def refuse_beyond_size(extra: int, assignments: Iterable[Assignment]) -> None:
    """Blames the section with the most values among `assignments`."""
    if extra > MAX_EXTRA_VALUES:
        sizes: Counter[Path] = Counter()
        for each in assignments:
            sizes[*each.patch, each.path[0]] += each.size
        raise KeyProblem(
            sizes.most_common(1)[0][0],
            f"every cell holds its own copy of these values. Beyond {ORDINARY_VALUES} a cell, the grid has at least "
            f"{extra:,}, and the limit is {MAX_EXTRA_VALUES:,}. Put bulky data in a file and pass its path, "
            "or use fewer cells.",
        )


def expand(document: Document, overrides: list[Assignment]) -> list[Cell]:
    """Every cell, not yet validated. `overrides` win over the axes, as the axes win over `base`."""
    base = [each for each in assignments_of(document.base, ("base",)) if not each.is_empty]
    axes = [[_option(document, axis, label) for label in options] for axis, options in document.axes.items()]
    refuse_beyond_limit(math.prod(map(len, axes)))
    shared_size = sum(each.size for each in base + overrides)
    merged, count, extra = [], 0, 0
    for options in itertools.product(*axes):
        labels: dict[str, Label] = {option.axis: option.label for option in options}
        if all(is_allowed(labels, option.only) for option in options):
            assignments = _merge(base, options, overrides)
            cells = math.prod(len(assignment.sweep or [0]) for assignment in assignments)
            count += cells
            refuse_beyond_limit(count * len(document.seeds))
            extra += extra_values(shared_size + sum(option.size for option in options), cells)
            refuse_beyond_size(extra, itertools.chain(base, overrides, *(option.assignments for option in options)))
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
        yield Cell(labels | dict(zip(swept, map(_label, map(masked, values, swept)), strict=True)), tuple(chosen))
