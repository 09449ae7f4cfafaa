"""Which cells a search tunes, and by which keys. The others are fixed baselines.

The rule reads the experiment alone, since a report imports none of the user's code.
"""

import contextlib
from collections.abc import Container, Iterator, Sequence

from robust_rllib.errors import suggest
from robust_rllib.spec.experiment_file import Document
from robust_rllib.spec.grid import SET, SPACE, Cell, allowed_options, expand, is_allowed
from robust_rllib.spec.search import Search
from robust_rllib.spec.settings import Custom, KeyProblem, Typed, under
from robust_rllib.spec.trial import Setting

_PARTS = ("algorithm", "perturbation", "corrector")


def _parts_along(setting: Setting, path: str, space: Container[str]) -> Iterator[tuple[Typed | None, str]]:
    """Each part that the path leads through, with the key that it asks of it. One that is searched for has any key."""
    name, *keys = path.split(".")
    part = getattr(setting, name) if name in _PARTS else ...
    for key in keys:
        if not isinstance(part, Typed | None) or name in space or f"{name}.type" in space:
            return
        yield part, key
        name, part = f"{name}.{key}", getattr(part, key, ...)


def _has_key(setting: Setting, path: str, space: Container[str]) -> bool:
    return all(
        isinstance(part, Custom) or (part is not None and key in type(part).model_fields)
        for part, key in _parts_along(setting, path, space)
    )


def search_of(document: Document, cell: Cell) -> Search:
    """The search as far as it applies to this cell. For a fixed baseline its space is empty."""
    search = document.search
    assert search
    allowed = {
        path: values.model_copy(update={"only": None})
        for path, values in search.space.items()
        if all(is_allowed(cell.labels, allowed_options(document, only or {})) for only in (search.only, values.only))
    }
    space = {path: values for path, values in allowed.items() if _has_key(cell.setting, path, allowed)}
    return search.model_copy(update={"space": space, "only": None})


def is_tuned(document: Document, cell: Cell) -> bool:
    return bool(document.search and search_of(document, cell).space)


def _spaces_in_the_file(document: Document, cells: Sequence[Cell]) -> Iterator[Container[str]]:
    """Of these cells, and then of those that `--only` left out, which need not be valid."""
    yield from (search_of(document, cell).space for cell in cells)
    overrides = {each.path: each for cell in cells for each in cell.assignments if each.patch == SET}
    chosen = {repr(cell.labels) for cell in cells}
    for cell in expand(document, list(overrides.values())):
        if repr(cell.labels) not in chosen:
            with contextlib.suppress(KeyProblem):
                yield search_of(document, cell).space


def has_baseline(document: Document, cells: Sequence[Cell]) -> bool:
    """Whether the search's file has a fixed cell or names a baseline, whatever `--only` chose of it."""
    return bool(document.search and (document.report.baseline or not all(_spaces_in_the_file(document, cells))))


def check_keys_apply(document: Document, search: Search, cells: Sequence[Cell]) -> None:
    with under("search", "only"):
        allowed_options(document, search.only or {})
    for path, values in search.space.items():
        with under(*SPACE, path, "only"):
            allowed_options(document, values.only or {})
    for path, values in search.space.items():
        if not any(path in space for space in _spaces_in_the_file(document, cells)):
            raise KeyProblem((*SPACE, path), _why_unused(path, search, cells, bool(search.only or values.only)))


def _why_unused(path: str, search: Search, cells: Sequence[Cell], is_restricted: bool) -> str:
    if is_restricted:
        return "no cell that `only` allows has this key, so it would tune nothing. Loosen `only`, or remove the key."
    if not (asked := [each for cell in cells for each in _parts_along(cell.setting, path, search.space) if each[0]]):
        return f"no cell has a {path.partition('.')[0]}, so this would tune nothing. Set its type, or remove the key."
    if path.startswith("algorithm.") and all(cell.setting.is_recommended for cell in cells):
        return (
            "needs an algorithm.type in the cells to tune. To tune the recommended learner, run `robust-rllib plan` "
            "without the search, and paste the lines that it prints."
        )
    known = dict.fromkeys(key for part, _ in asked if part for key in type(part).model_fields)
    return f"unknown key in every cell, so it would tune nothing. {suggest(path.rpartition('.')[2], known)}"
