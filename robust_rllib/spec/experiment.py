"""Loading an experiment: a file, with the command line's options, as validated cells."""

import copy
import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.candidates import check_search
from robust_rllib.spec.experiment_file import Document, bundled_experiments
from robust_rllib.spec.grid import Cell, expand
from robust_rllib.spec.overrides import (
    SET,
    apply_sets,
    check_overrides,
    refuse_merging_sets,
    select,
    warn_of_replaced_keys,
)
from robust_rllib.spec.secrets import has_mask, masked, scrubbed
from robust_rllib.spec.settings import KeyProblem, parse, require_mapping
from robust_rllib.spec.yaml_loader import MAX_BYTES, read_yaml, write_yaml

#: The path of an experiment file, the name of a bundled one, or a file's keys as a dict.
ExperimentLike = str | os.PathLike[str] | Mapping[str, Any]
#: The name of a dict that gives none.
UNNAMED = "study"


@dataclass(frozen=True)
class Source:
    """Where an experiment was read from."""

    path: Path
    shown_as: str
    lines: dict[tuple[str, ...], int]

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
class Experiment:
    document: Document
    cells: list[Cell]
    source: Source
    arguments: str  # EXPERIMENT and the options that select the same trials again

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
    raise InputError(f"'{experiment}' is neither a file nor a bundled experiment. {suggest(path.stem, bundled)}")


def _read(experiment: ExperimentLike) -> tuple[Any, Source]:
    """A dict is read as the file that it would be, so that both have the same limits, errors and trial ids."""
    if isinstance(experiment, Mapping):
        source = Source(Path.cwd() / f"{UNNAMED}.yaml", "the experiment", {})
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
    return keys, Source(path.resolve(), name, lines)


def load_experiment(
    experiment: ExperimentLike, *, seeds: int | None = None, only: Sequence[str] = (), sets: Sequence[str] = ()
) -> Experiment:
    """`seeds`, `only` and `sets` are the command line's options."""
    only, sets = ([texts] if isinstance(texts, str) else texts for texts in (only, sets))
    keys, source = _read(experiment)
    with source.locating():
        if keys is None:
            raise KeyProblem((), "is empty. Start from a bundled experiment; `robust-rllib list` names them.")
        keys = {"name": source.path.stem, **require_mapping(keys, "`base: {env: Hopper-v5, ...}`")}
        written = copy.deepcopy(keys)
        overrides = apply_sets(keys, sets)
        masked([keys, *({".".join(each.path): each.value} for each in overrides)])  # so that no message quotes one
        document = parse(Document, keys if seeds is None else keys | {"seeds": seeds})
        cells = expand(document, overrides)
        check_overrides(document, cells, overrides)
        _check_report(document, cells)
        cells = select(cells, only)
        for cell in cells:
            _ = cell.setting
            _refuse_masks(cell)
        _check_last_evaluations(document, cells)
        refuse_merging_sets(written, cells, sets)
        replacing = {each.path: "--set" for each in overrides if not each.is_empty}
        if document.search:
            check_search(document, document.search, cells)
            replacing |= {tuple(path.split(".")): "The search" for path in document.search.space}
        warn_of_replaced_keys(document, cells, replacing)
    options = [] if seeds is None else ["--seeds", str(seeds)]
    sets = [scrubbed(text, shortest=1) for text in sets]
    options += [word for flag, texts in (("--only", only), ("--set", sets)) for text in texts for word in (flag, text)]
    named = document.name if isinstance(experiment, Mapping) else source.shown_as
    return Experiment(document, cells, source, shlex.join([named, *options]))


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
