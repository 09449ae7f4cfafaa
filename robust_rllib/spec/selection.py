"""The command line's `--set`, `--only` and `--env-kwargs`."""

from collections.abc import Sequence
from typing import Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.document import Document
from robust_rllib.spec.environment import merged
from robust_rllib.spec.grid import Assignment, Cell, assignments_of, put
from robust_rllib.spec.reading import read_yaml
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import KeyProblem, require_mapping, under
from robust_rllib.spec.trial import Label

SET = ("--set",)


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
        if path[:2] == ("search", "space") and len(path) > 2:  # its keys hold dots themselves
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
            keywords = merged(keywords, require_mapping(value, "{noisy: false}"))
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
