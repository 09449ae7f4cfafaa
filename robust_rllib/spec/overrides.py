"""The command line's `--set`, `--only` and `--env-kwargs`, and keeping labels true when keys are overridden."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.experiment_file import Document
from robust_rllib.spec.grid import SET, SPACE, Assignment, Cell, assignments_of, expand, put
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import KeyProblem, Path, parse, require_mapping, under, user_data
from robust_rllib.spec.trial import Label, describe, fingerprint, merged
from robust_rllib.spec.tuning import search_of
from robust_rllib.spec.yaml_loader import read_yaml

_LOGGER = logging.getLogger("robust_rllib")
_MOST_NAMED = 3


def _split(flag: str, text: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} {text}: write it as {form}.")
    return key.strip(), value.strip()


def _typed_value(flag: str, text: str, dotted: str, typed: str) -> Any:
    try:
        return read_yaml(typed, tuple(dotted.split(".")) if dotted else ())[0]
    except InputError as error:
        masked(typed, dotted)  # so that the terminal does not show it
        raise KeyProblem((), f"{flag} {text:.200}: {error}") from None


def apply_sets(keys: dict[str, Any], sets: Sequence[str]) -> list[Assignment]:
    """Edits the document where a path begins with one of its keys, and returns the paths into trials."""
    overrides = []
    for text in sets:
        dotted, typed = _split("--set", text, "PATH=VALUE")
        value = _typed_value("--set", text, dotted, typed)
        path = tuple(dotted.split("."))
        if path[:2] == SPACE and len(path) > 2:  # its keys hold dots themselves
            path = (*path[:2], ".".join(path[2:]))
        if path[0] in Document.model_fields:
            put(keys, path, value)
        else:
            overrides += assignments_of({path[-1]: value}, SET, path[:-1])
    return overrides


def keywords_of(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    """Nested keys from options that are each KEY=VALUE, with a dotted KEY, or a YAML mapping."""
    keywords: dict[str, Any] = {}
    for text in texts:
        dotted, typed = ("", text) if text.lstrip().startswith("{") else _split(flag, text, "KEY=VALUE")
        value = _typed_value(flag, text, dotted, typed)
        for key in reversed(dotted.split(".") if dotted else []):
            value = {key: value}
        with under(flag):
            keywords = merged(keywords, user_data(require_mapping(value, "{noisy: false}")))
    return keywords


def check_overrides(document: Document, cells: list[Cell], overrides: list[Assignment]) -> None:
    applied = {assignment.path for cell in cells for assignment in cell.assignments if assignment.patch == SET}
    naming_axes = {
        prefix: axis
        for axis, options in document.axes.items()
        for patch in options.values()
        for each in assignments_of(patch, ())
        if each.path == ("env",) or each.path[1:] == ("type",)
        for prefix in each.prefixes
    }
    for override in (each for each in overrides if not each.is_empty):
        if override.path not in applied:
            raise KeyProblem((*SET, *override.path), f"no trial has a {override.path[0]}. Set its type first.")
        if axis := naming_axes.get(override.path):
            raise KeyProblem(
                (*SET, *override.path),
                f"the axis '{axis}' chooses this, and its labels would be wrong. Use --only, or edit the file.",
            )


def _matches(label: Label, typed: str) -> bool:
    if isinstance(label, str | bool):
        return str(label) == typed
    try:
        return label == float(typed)
    except ValueError:
        return False


def select(cells: list[Cell], only: Sequence[str]) -> list[Cell]:
    """The cells that match every named axis or swept key, in any one of the labels given for it."""
    wanted: dict[str, list[str]] = {}
    keys = list(dict.fromkeys(key for cell in cells for key in cell.labels))
    for text in only:
        name, typed = _split("--only", text, "AXIS=LABEL")
        named = [name] if name in keys else [key for key in keys if key.endswith(f".{name}")]
        if len(named) != 1:
            remedy = f"Write {' or '.join(named)}." if named else suggest(name, keys)
            raise InputError(f"--only {text}: '{name}' does not name one axis or swept key. {remedy}")
        labels = list(dict.fromkeys(cell.labels[named[0]] for cell in cells if named[0] in cell.labels))
        if not any(_matches(label, typed) for label in labels):
            raise InputError(f"--only {text} matches nothing. {suggest(typed, labels)}")
        wanted.setdefault(named[0], []).append(typed)
    chosen = [
        cell
        for cell in cells
        if all(key in cell.labels and any(_matches(cell.labels[key], t) for t in wanted[key]) for key in wanted)
    ]
    if not chosen:
        raise InputError(f"--only {' --only '.join(only)} matches nothing: no trial has all of these. Drop one.")
    return chosen


def _merged_pair(changed: Sequence[Cell], before: Callable[[int], Hashable]) -> tuple[int, int] | None:
    """Two cells that are the same trials, and were not `before`."""
    firsts: dict[str, int] = {}
    for index, cell in enumerate(changed):
        first = firsts.setdefault(cell.setting.identity, index)
        if first != index and before(first) != before(index):
            return first, index
    return None


def _the_same(one: Cell, other: Cell) -> str:
    names = (
        describe({key: label for key, label in cell.labels.items() if rest.labels.get(key) != label})
        for cell, rest in ((one, other), (other, one))
    )
    return "makes '{}' and '{}' the same trials, which would be compared with themselves".format(*names)


class _Written:
    """The cells of the file without `--set`. They are expanded only if asked for, and need not be valid."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        self._grid = {key: keys[key] for key in ("base", "axes") if key in keys}
        self._groups: dict[tuple[str, ...], dict[tuple[Label | None, ...], list[Cell]]] = {}

    @cached_property
    def _cells(self) -> list[Cell]:
        try:
            return expand(parse(Document, {"name": "written", **self._grid}), [])
        except KeyProblem:  # a --set mends the file, which then says nothing of what was the same
            return []

    @cached_property
    def _labels(self) -> set[tuple[str, Label]]:
        return {label for cell in self._cells for label in cell.labels.items()}

    def _sharing(self, cell: Cell, keys: tuple[str, ...]) -> list[Cell]:
        if keys not in self._groups:
            self._groups[keys] = defaultdict(list)
            for each in self._cells:
                self._groups[keys][tuple(map(each.labels.get, keys))].append(each)
        return self._groups[keys][tuple(map(cell.labels.get, keys))]

    def cells(self, cell: Cell) -> list[Cell]:
        """Those that became this cell: several, where a `--set` replaced their sweep."""
        keys = tuple(key for key, label in cell.labels.items() if (key, label) in self._labels)
        axes = tuple(key for key in keys if key in (self._grid.get("axes") or ()))
        return self._sharing(cell, keys) or self._sharing(cell, axes)

    def identities(self, cell: Cell) -> Hashable:
        return frozenset(map(_identity, self.cells(cell))) or describe(cell.labels)


def _identity(cell: Cell) -> str:
    try:
        return cell.setting.identity
    except KeyProblem:
        return fingerprint(cell.keys())


def _differences(one: Sequence[Cell], other: Sequence[Cell]) -> list[Assignment]:
    """The keys that told them apart, an option's own first."""
    first, second = (
        {(each.path, repr(each.value)): each for cell in cells for each in cell.assignments} for cells in (one, other)
    )
    differing = [each for key, each in (second | first).items() if (key in first) != (key in second)]
    return sorted(differing, key=lambda each: each.patch[0] != "axes")


def _in_a_trial(path: Path) -> Path:
    return path[{"base": 1, "axes": 3}.get(path[0], 0) :]


def refuse_merging_sets(written: Mapping[str, Any], cells: Sequence[Cell], sets: Sequence[str]) -> None:
    """`written` is the file before `sets`, and `cells` are what came of both."""
    file = _Written(written)
    if not (sets and (pair := _merged_pair(cells, lambda index: file.identities(cells[index])))):
        return
    one, other = (cells[index] for index in pair)
    lost = next(iter(_differences(file.cells(one), file.cells(other))), Assignment((), None, ("axes",)))
    paths = {text: _in_a_trial(tuple(text.partition("=")[0].strip().split("."))) for text in sets}
    causes = [text for text, path in paths.items() if path[: len(lost.path)] == lost.path[: len(path)]] or sets
    raise KeyProblem(
        (*lost.patch, *lost.path),
        f"{' '.join(f'--set {text}' for text in causes):.200} {_the_same(one, other)}. "
        "Drop that --set, choose one of them with --only, or edit the file.",
    )


def refuse_merging_search(cells: Sequence[Cell], candidates: Sequence[Cell]) -> None:
    """`candidates` has the first of each of these cells."""
    if not (pair := _merged_pair(candidates, lambda index: cells[index].setting.identity)):
        return
    one, other = (cells[index] for index in pair)
    lost = {".".join(prefix) for each in _differences([one], [other]) for prefix in each.prefixes}
    searched = [path for index in pair for path in candidates[index].searched]
    raise KeyProblem(
        (*SPACE, next((path for path in searched if path in lost), searched[0])),
        f"searching this {_the_same(one, other)}. Take it out of the search, or keep one of those options.",
    )


def warn_of_replaced_keys(document: Document, cells: Sequence[Cell], paths: Mapping[Path, str]) -> None:
    """Only its writer knows whether a label names a key's value. `paths` has what sets each key in its place."""
    given = {each.path for cell in cells for each in cell.assignments if each.patch == SET}
    reaching: dict[tuple[str, Label], set[Path]] = defaultdict(given.copy)  # the cells of each label
    for cell in cells:
        searched = search_of(document, cell).space if document.search else ()
        for chosen in cell.labels.items():
            reaching[chosen].update(tuple(path.split(".")) for path in searched)
    replaced = defaultdict(list)
    for axis, options in document.axes.items():
        for label, patch in options.items():
            for path in _replaced(patch, paths.keys() & reaching.get((axis, label), set())):
                replaced[path].append(f"'{label}'")
    for path, labels in list(replaced.items())[:_MOST_NAMED]:
        _LOGGER.warning(
            "%s replaces the %s that is written under %s. Labels stay as they are: check that they are still true.",
            *(paths[path], ".".join(path), ", ".join(labels[:_MOST_NAMED]) + ", ..." * (len(labels) > _MOST_NAMED)),
        )


def _replaced(patch: Mapping[str, Any], paths: set[Path], above: Path = ()) -> list[Path]:
    found = []
    for key, value in patch.items():
        if (path := (*above, key)) in paths:
            if not (isinstance(value, dict) and "grid" in value):  # a sweep's label goes with it
                found.append(path)
        elif isinstance(value, dict):
            found += _replaced(value, paths, path)
    return found
