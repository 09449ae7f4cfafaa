"""Loading an experiment: a file, with the command line's options, as validated cells."""

import copy
import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.candidates import check_search
from robust_rllib.spec.experiment_file import Document, bundled_experiments
from robust_rllib.spec.grid import SET, Cell, expand
from robust_rllib.spec.overrides import (
    apply_sets,
    check_overrides,
    refuse_merging_sets,
    select,
    warn_of_replaced_keys,
)
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.settings import KeyProblem, parse, require_mapping
from robust_rllib.spec.yaml_loader import MAX_BYTES, read_yaml, write_yaml

#: The path of an experiment file, the name of a bundled one, or a file's keys as a dict.
ExperimentLike = str | os.PathLike[str] | Mapping[str, Any]
#: The name of a dict that gives none.
UNNAMED = "study"
#: The name of the copy of an experiment that a store keeps, with a fingerprint of its text.
STORED_FILE = "as-run-{}.yaml"


@dataclass(frozen=True)
class Source:
    """Where an experiment was read from."""

    path: Path  # the user's modules are looked for beside it, so it is never in a store
    shown_as: str
    lines: dict[tuple[str, ...], int]
    is_file: bool = True

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and the line to the problems raised inside."""
        try:
            yield
        except KeyProblem as error:
            if error.path[:1] == SET:
                raise InputError(f"{self.shown_as}: --set {KeyProblem(error.path[1:], error.problem)}") from None
            prefixes = (error.path[:length] for length in range(len(error.path), 0, -1))
            line = next((f"line {self.lines[prefix]}: " for prefix in prefixes if prefix in self.lines), "")
            raise InputError(f"{self.shown_as}: {line}{error}") from None


@dataclass(frozen=True)
class Options:
    """The command line's `--seeds`, `--only` and `--set`."""

    seeds: int | None = None
    only: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()

    @classmethod
    def of(cls, seeds: int | None, only: Sequence[str], sets: Sequence[str]) -> "Options":
        return cls(seeds, *((texts,) if isinstance(texts, str) else tuple(texts) for texts in (only, sets)))

    def masked(self) -> "Options":
        return replace(self, sets=tuple(_with_set_value(text, masked) for text in self.sets))

    def rewritten(self, change: Callable[[Any], Any]) -> "Options":
        """With `change` applied to each `--only`, and to the value of each `--set`."""
        sets = tuple(_with_set_value(text, lambda value, _: change(value)) for text in self.sets)
        return replace(self, only=tuple(map(change, self.only)), sets=sets)

    def words(self) -> list[str]:
        """As they are typed, with any secret masked."""
        words = [] if self.seeds is None else ["--seeds", str(self.seeds)]
        for flag, texts in (("--only", self.only), ("--set", self.masked().sets)):
            words += [word for text in texts for word in (flag, text)]
        return words


def _with_set_value(text: str, change: Callable[[Any, str], Any]) -> str:
    """A `--set` with `change(value, path)` in place of its value."""
    path, _, typed = (part.strip() for part in text.partition("="))
    try:
        value = read_yaml(typed, tuple(path.split(".")))[0]
    except InputError:  # `apply_sets` says what is wrong with it
        value = typed
    changed = change(value, path)
    return text if changed == value else f"{path}={json.dumps(changed, ensure_ascii=False)}"


@dataclass(frozen=True)
class Experiment:
    document: Document
    cells: list[Cell]
    source: Source
    arguments: str  # EXPERIMENT and the options that select the same trials again
    written: Mapping[str, Any]  # its keys before the options, secrets included. Empty if no file of it is known
    options: Options
    #: Whether a store names its environments and classes, and not the user. Nothing may then be imported for it.
    from_store: bool = False

    def called(self, name: str) -> "Experiment":
        """With another EXPERIMENT in its `arguments`."""
        return replace(self, arguments=shlex.join([name, *self.options.words()]))

    def arguments_with_seeds(self, seeds: int) -> str:
        name, *_ = shlex.split(self.arguments)
        return shlex.join([name, *replace(self.options, seeds=seeds).words()])

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.document.seeds


def _find(experiment: str) -> Path:
    path, bundled = Path(experiment).expanduser(), bundled_experiments()
    if path.is_file():
        return path
    if experiment in bundled:
        return bundled[experiment]
    raise unknown_experiment(experiment)


def unknown_experiment(name: str, stored: Iterable[str] = ()) -> InputError:
    """`stored` are the names of the studies in a store."""
    stored = list(stored)
    kinds = "a file, a study in the store" if stored else "a file"
    remedy = suggest(Path(name).stem, [*stored, *bundled_experiments()])
    return InputError(f"'{name}' is neither {kinds} nor a bundled experiment. {remedy}")


def in_working_folder(shown_as: str, lines: dict[tuple[str, ...], int], is_file: bool = True) -> Source:
    """Of an experiment that has no folder of the user's."""
    return Source(Path.cwd() / f"{UNNAMED}.yaml", shown_as, lines, is_file)


def _read(experiment: ExperimentLike) -> tuple[Any, Source]:
    """A dict is read as the file that it would be, so that both have the same limits, errors and trial ids."""
    if isinstance(experiment, Mapping):
        source = in_working_folder("the experiment", {}, is_file=False)
        try:
            return read_yaml(write_yaml(experiment))[0], source
        except InputError as error:
            raise InputError(f"{source.shown_as}: {error}") from None
    path = _find(name := os.fspath(experiment))
    try:
        with path.open("rb") as file:
            keys, lines = read_yaml(file.read(MAX_BYTES + 1))
    except (InputError, OSError) as error:
        raise InputError(f"{name}: {error}") from None
    if re.fullmatch(STORED_FILE.format("[0-9a-f]+"), path.name):
        return keys, in_working_folder(name, lines)
    return keys, Source(path.resolve(), name, lines)


def load_experiment(
    experiment: ExperimentLike, *, seeds: int | None = None, only: Sequence[str] = (), sets: Sequence[str] = ()
) -> Experiment:
    """`seeds`, `only` and `sets` are the command line's options."""
    return experiment_of(*_read(experiment), Options.of(seeds, only, sets))


def experiment_of(keys: Any, source: Source, options: Options, from_store: bool = False) -> Experiment:
    """Only a store's keys may hold masks."""
    seeds, only, sets = options.seeds, options.only, options.sets
    with source.locating():
        if keys is None:
            raise KeyProblem((), "is empty. Start from a bundled experiment; `robust-rllib list` names them.")
        written = {"name": source.path.stem, **require_mapping(keys, "`base: {env: Hopper-v5, ...}`")}
        keys = copy.deepcopy(written)
        overrides = apply_sets(keys, sets)
        masked([keys, *({".".join(each.path): each.value} for each in overrides)])  # so that no message quotes one
        document = parse(Document, keys if seeds is None else keys | {"seeds": seeds})
        cells = expand(document, overrides)
        check_overrides(document, cells, overrides)
        _check_report(document, cells)
        cells = select(cells, only)
        for cell in cells:
            _ = cell.setting
            if not from_store:
                _refuse_masks(cell)
        _check_last_evaluations(document, cells)
        refuse_merging_sets(written, cells, sets)
        replacing = {each.path: "--set" for each in overrides if not each.is_empty}
        if document.search:
            check_search(document, document.search, cells)
            replacing |= {tuple(path.split(".")): "The search" for path in document.search.space}
        warn_of_replaced_keys(document, cells, replacing)
    loaded = Experiment(document, cells, source, "", written, options, from_store)
    return loaded.called(source.shown_as if source.is_file else document.name)


def _refuse_masks(cell: Cell) -> None:
    for each in cell.assignments:
        if isinstance(each.value, str | list) and has_mask(each.value):
            raise cell.blame(each.path, "this is the mask of a secret. Give the secret itself, here or with --set.")


def _check_report(document: Document, cells: list[Cell]) -> None:
    compare, baseline = document.report.compare, document.report.baseline
    keys = {key for cell in cells for key in cell.labels}
    if compare is not None and compare not in keys:
        raise KeyProblem(("report", "compare"), f"'{compare}' is no axis or swept key. {suggest(compare, keys)}")
    if baseline is not None:
        if compare is None:
            raise KeyProblem(("report", "baseline"), "needs report.compare. Name the axis that it belongs to.")
        labels = {str(cell.labels[compare]) for cell in cells if compare in cell.labels}
        if baseline not in labels:
            raise KeyProblem(("report", "baseline"), f"{compare} has no '{baseline}'. {suggest(baseline, labels)}")


def _check_last_evaluations(document: Document, cells: list[Cell]) -> None:
    wanted, key = document.report.last_evaluations, ("report", "last_evaluations")
    if wanted > 1 and document.search:
        raise KeyProblem(key, "a search ranks its candidates by search.objective. Remove this key.")
    for setting in (cell.setting for cell in cells):
        if wanted > (most := math.ceil(setting.env_steps / (setting.evaluation.every or setting.env_steps))):
            raise KeyProblem(
                key,
                f"a trial of {setting.env_steps:,} steps has at most {most:,} of them. "
                f"Set evaluation.every to {max(1, setting.env_steps // wanted):,} or less, or average fewer.",
            )
