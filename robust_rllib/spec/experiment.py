"""Loading an experiment: a file, with the command line's options, as validated cells."""

import copy
import itertools
import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.experiment_file import Document, bundled_experiments
from robust_rllib.spec.grid import Cell, check_sweep, expand, extra_values, refuse_beyond_limit, refuse_beyond_size
from robust_rllib.spec.overrides import (
    SET,
    apply_sets,
    check_overrides,
    refuse_merging_search,
    refuse_merging_sets,
    select,
    warn_of_replaced_keys,
)
from robust_rllib.spec.search import Search
from robust_rllib.spec.secrets import has_mask, masked, scrubbed
from robust_rllib.spec.settings import KeyProblem, parse, require_mapping
from robust_rllib.spec.trial import Setting
from robust_rllib.spec.yaml_loader import MAX_BYTES, read_yaml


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


def grid_candidates(cell: Cell, search: Search) -> list[Cell]:
    points = itertools.product(*(values.ends for values in search.space.values()))
    return [cell.with_values(dict(zip(search.space, point, strict=True))) for point in points]


def sample_candidates(cell: Cell, search: Search) -> list[Cell]:
    """Enough candidates to meet every listed value and both ends of every interval."""
    first = {path: values.ends[0] for path, values in search.space.items()}
    return [cell.with_values(first | {path: end}) for path, values in search.space.items() for end in values.ends]


def _find(experiment: str) -> Path:
    path, bundled = Path(experiment).expanduser(), bundled_experiments()
    if path.is_file():
        return path
    if experiment in bundled:
        return bundled[experiment]
    raise InputError(f"'{experiment}' is neither a file nor a bundled experiment. {suggest(path.stem, bundled)}")


def load_experiment(
    experiment: str, *, seeds: int | None = None, only: Sequence[str] = (), sets: Sequence[str] = ()
) -> Experiment:
    """`experiment` is a file or a bundled name. The rest are the command line's options."""
    path = _find(experiment)
    try:
        with path.open("rb") as file:
            keys, lines = read_yaml(file.read(MAX_BYTES + 1))
    except (InputError, OSError) as error:
        raise InputError(f"{experiment}: {error}") from None
    source = Source(path.resolve(), experiment, lines)
    with source.locating():
        if keys is None:
            raise KeyProblem((), "is empty. Start from a bundled experiment; `robust-rllib list` names them.")
        keys = {"name": path.stem, **require_mapping(keys, "`base: {env: Hopper-v5, ...}`")}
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
            _check_search(document, document.search, cells)
            replacing |= {tuple(path.split(".")): "The search" for path in document.search.space}
        warn_of_replaced_keys(document, cells, replacing)
    options = [] if seeds is None else ["--seeds", str(seeds)]
    sets = [scrubbed(text, shortest=1) for text in sets]
    options += [word for flag, texts in (("--only", only), ("--set", sets)) for text in texts for word in (flag, text)]
    return Experiment(document, cells, source, shlex.join([experiment, *options]))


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


def _check_search(document: Document, search: Search, cells: list[Cell]) -> None:
    if len(document.seeds) < 2:
        raise KeyProblem(("seeds",), "a search on one seed would pick the luckiest candidate. Use at least 2.")
    candidates = search.candidates or math.prod(len(values.ends) for values in search.space.values())
    refuse_beyond_limit(len(cells) * candidates * len(document.seeds))
    for path, values in search.space.items():
        check_sweep(values.ends, ("search", "space", path))
    first = {path: values.ends[0] for path, values in search.space.items()}
    copies, extra = max(candidates, sum(len(values.ends) for values in search.space.values())), 0
    for cell in cells:
        assignments = cell.with_values(first).assignments
        extra += extra_values(sum(each.size for each in assignments), copies)
        refuse_beyond_size(extra, assignments)
    for cell in cells:
        overridden = {".".join(each.path) for each in cell.assignments if each.patch == SET}
        for path in search.space:
            if path in cell.labels or path in overridden:
                raise KeyProblem(("search", "space", path), "is also swept or set by --set. Keep one of them.")
        _check_trusted(search, [candidate.setting for candidate in sample_candidates(cell, search)])
        if search.objective == "reward_error" and not cell.setting.knows_clean_reward:
            problem = "reward_error needs a perturbation or true_reward. Choose another objective."
            raise KeyProblem(("search", "objective"), problem)
        if search.early_stopping and (
            "env_steps" in search.space or search.early_stopping.grace_steps >= cell.setting.env_steps
        ):
            raise KeyProblem(
                ("search", "early_stopping"), "needs one env_steps for all candidates, above grace_steps. Change them."
            )
    refuse_merging_search(cells, first)


def _check_trusted(search: Search, candidates: list[Setting]) -> None:
    budgets = {each.has_budget for each in candidates}
    if search.method == "optuna" and any(each.asks_a_person for each in candidates):
        raise KeyProblem(
            ("search", "method"),
            "Optuna chooses each candidate by the results so far, and cannot wait for a person to answer the questions "
            "of trusted.budget. Use `method: grid`, or set true_reward.",
        )
    if search.objective != "estimated_return":
        return
    if not all(each.has_budget or (each.trusted and each.trusted.is_random) for each in candidates):
        problem = "estimated_return needs a random sample of true rewards. Add `trusted: {rate: 0.01}`, or a budget."
        raise KeyProblem(("search", "objective"), problem)
    if len(budgets) > 1:
        raise KeyProblem(
            ("search", "objective"),
            "estimated_return is of the final policy with trusted.budget, and of the last fifth of training without. "
            "Give every candidate the same kind.",
        )
    if search.early_stopping and True in budgets:
        raise KeyProblem(
            ("search", "early_stopping"),
            "trusted.budget estimates the return of the final policy only, so a candidate cannot be judged sooner. "
            "Remove this key, or choose another objective.",
        )
