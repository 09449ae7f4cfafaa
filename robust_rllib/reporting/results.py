"""An experiment's cells, arranged as methods in conditions, with what each has finished."""

import json
import statistics
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from robust_rllib.reporting.text import counted, mean_and_error, plain
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.trial import EnvironmentSettings, Label, Setting
from robust_rllib.store.plan import Plan
from robust_rllib.store.ranking import Basis, basis_of, search_bases
from robust_rllib.store.records import TRUSTED, Record

#: The labels of a cell that do not belong to its method. Reports call it a setting.
Condition = tuple[tuple[str, Label], ...]
#: The correctors that are told the reward range and the bins, or the whole confusion matrix.
INFORMED_CORRECTORS = tuple(name for name, row in CORRECTORS.items() if row.needs_range)
ESTIMATED = "estimated true return"

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def name_of(settings: EnvironmentSettings) -> str:
    words = [settings.env, *([json.dumps(masked(settings.env_kwargs), sort_keys=True)] if settings.env_kwargs else [])]
    for wrapper in settings.wrappers:
        words += [
            "in",
            wrapper.type,
            *([json.dumps(keys, sort_keys=True)] if (keys := masked(wrapper.parameters())) else []),
        ]
    return plain(" ".join(words) + (f", true reward '{settings.true_reward}'" if settings.true_reward else ""))


def task_of(setting: Setting) -> str:
    """What a policy is scored on. Returns are comparable within a task."""
    limit = setting.evaluation.max_steps
    return name_of(setting.evaluation_environment) + (f", up to {limit:,} steps" if limit else "")


def scored_reward(settings: Iterable[Setting]) -> str:
    declared = {setting.true_reward is not None for setting in settings}
    if declared == {True}:
        return "the environment's true reward"
    return "the environment's own reward" + (", or its true one where true_reward names it" if True in declared else "")


def scored_by(plan: Plan) -> str:
    """What a trial's return is."""
    count = plan.experiment.document.report.last_evaluations
    evaluations = f"mean of the last {count:,} evaluations" if count > 1 else "final evaluation"
    return f"{evaluations} on {scored_reward(cell.setting for cell in plan.cells)}"


def measure_words(measure: str) -> str:
    return ESTIMATED if measure == "estimated_return" else measure.replace("_", " ")


def marks_of(records: Iterable[Record], outdated: Container[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(record.mark_counts(record.id in outdated))
    return counts


def tallies(counts: Mapping[str, int]) -> list[str]:
    return [
        f"with {count:,} {word} in all" if word == TRUSTED else f"{count:,} {word}" for word, count in counts.items()
    ]


@dataclass(frozen=True, eq=False)
class Outcome:
    """One cell. `unfinished` counts its other trials by why: failed, damaged, stopped, waiting or missing.

    `marks` counts the finished ones that have each mark, and their trusted rewards. `returns` are in the measure
    that `basis` ranks by.
    """

    cell: Cell
    method: str
    condition: Condition
    records: list[Record]
    unfinished: Counter[str]
    marks: Counter[str]
    value_of: Callable[[Record, str], float | None] = Record.value_of
    basis: Basis = field(default_factory=Basis)

    @property
    def setting(self) -> Setting:
        return self.cell.setting

    @property
    def corrector(self) -> str | None:
        return self.setting.corrector.type if self.setting.corrector else None

    @cached_property
    def returns(self) -> list[float]:
        return self.values(self.basis.measure())

    @property
    def rankable(self) -> bool:
        """To leave out only some seeds would flatter it."""
        return bool(self.records) and all(map(self.basis.admits, self.records))

    @property
    def mixes_normalisation(self) -> bool:
        """Whether its seeds, in an earlier release, each decided what to normalise, and decided differently.

        Today they decide together, though one that meets almost no reward has none to normalise.
        """
        together = {"rewards"} if all(record.origin.watched for record in self.records) else set()
        return len({frozenset(record.normalized) - together for record in self.records}) > 1

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    def values(self, measure: str) -> list[float]:
        """One per finished seed, or none at all if any seed lacks the measure."""
        values = [self.value_of(record, measure) for record in self.records]
        return [value for value in values if value is not None] if None not in values else []

    @property
    def seeds_text(self) -> str:
        finished = len(self.records)
        whole = str(finished) if finished > 1 else counted(1, "seed")
        share = f"{finished} of {finished + self.unfinished.total()}" if self.unfinished else whole
        reasons = {why: count for why, count in self.unfinished.items() if why != "missing"}
        return ", ".join([share, *tallies(reasons), *tallies(self.marks)])

    def text(self, measure: str = "") -> str:
        """Such as `12.3 ± 0.4 (3 of 5, 1 failed)`."""
        if not self.records:
            return f"missing ({self.seeds_text})"
        values = self.values(measure or self.basis.measure())
        return f"{mean_and_error(values)} ({self.seeds_text})" if values else "not measured"


def return_name(outcomes: Iterable[Outcome]) -> str:
    """What their `returns` are."""
    return " or ".join(sorted({measure_words(outcome.basis.measure()) for outcome in outcomes}, reverse=True))


def _sharing_a_reward(outcomes: list[Outcome]) -> list[list[Outcome]]:
    """Those on one task, together with the tasks that a condition sets beside it."""
    tasks = {outcome: task_of(outcome.setting) for outcome in outcomes}
    groups: list[set[str]] = []
    for row in grouped(outcomes, lambda outcome: outcome.condition).values():
        own = {tasks[outcome] for outcome in row}
        joined = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), joined]
    return [[outcome for outcome in outcomes if tasks[outcome] in group] for group in groups]


class Results:
    """In a search, the methods are the candidates."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.experiment = plan, plan.experiment
        self.document = plan.experiment.document
        self.label_keys = list(dict.fromkeys(key for cell in plan.cells for key in cell.labels))
        self.compare = None if self.document.search else self.document.report.compare or self._likely_compare()
        self.outcomes = self._with_bases([self._outcome(cell) for cell in plan.cells])
        self.methods = list(dict.fromkeys(outcome.method for outcome in self.outcomes))
        self.conditions = grouped(self.outcomes, lambda outcome: outcome.condition)
        self.condition_keys = [key for key in self.label_keys if any(key in dict(each) for each in self.conditions)]

    def _likely_compare(self) -> str | None:
        """The axis called method, or else the last axis or swept key that varies on one task."""
        if "method" in self.label_keys:
            return "method"
        for key in reversed(self.label_keys):
            rows = grouped(self.plan.cells, lambda cell: repr(cell.labels | {key: None})).values()  # noqa: B023
            if any(len(row) > 1 for row in rows) and all(len({task_of(c.setting) for c in row}) == 1 for row in rows):
                return key
        return None

    def _method_keys(self, cell: Cell) -> list[str]:
        """The compared key, and the keys that its own option sweeps."""
        if self.document.search:
            return cell.searched
        own = {".".join(each.path) for each in cell.assignments if each.patch[:2] == ("axes", self.compare)}
        own -= self.document.axes.keys()
        return [key for key in cell.labels if key == self.compare or key in own]

    def _outcome(self, cell: Cell) -> Outcome:
        plan, setting, keys = self.plan, cell.setting, self._method_keys(cell)
        method = self.name((key, cell.labels[key]) for key in keys) or plain(
            " + ".join(part.type for part in (setting.algorithm, setting.corrector) if part)
        )
        condition = tuple((key, label) for key, label in cell.labels.items() if key not in keys)
        records, unfinished = plan.records_of(cell), unfinished_of(plan, cell)
        return Outcome(cell, method, condition, records, unfinished, marks_of(records, plan.outdated), plan.value_of)

    def _with_bases(self, outcomes: list[Outcome]) -> list[Outcome]:
        plan, search = self.plan, self.document.search
        if not any(record.contradicted or record.checks for record in plan.records.values()):
            return outcomes
        if search:
            found = zip(plan.candidates, search_bases(plan.candidates, plan.records_of, search.objective), strict=True)
            in_order = (basis for candidates, basis in found for _ in candidates)
            return [replace(outcome, basis=basis) for outcome, basis in zip(outcomes, in_order, strict=True)]
        bases: dict[Outcome, Basis] = {}
        for group in _sharing_a_reward(outcomes):
            bases |= dict.fromkeys(group, basis_of(record for outcome in group for record in outcome.records))
        return [replace(outcome, basis=bases[outcome]) for outcome in outcomes]

    @cached_property
    def objectives(self) -> list[str]:
        """The measures that its searches are ranked by."""
        assert self.document.search
        asked = self.document.search.objective
        measures = (outcome.basis.measure(asked) for outcome in self.outcomes if not outcome.basis.obstacle)
        return list(dict.fromkeys(measures)) or [asked]

    @cached_property
    def baseline(self) -> str | None:
        """None if the file names none, `--only` leaves it out, or it is swept into several methods."""
        wanted = self.document.report.baseline
        if self.compare is None or wanted is None:
            return None
        methods = {each.method for each in self.outcomes if str(each.cell.labels.get(self.compare)) == wanted}
        return methods.pop() if len(methods) == 1 else None

    def short_key(self, key: str) -> str:
        last = key.rpartition(".")[2]
        return plain(last if sum(other.rpartition(".")[2] == last for other in self.label_keys) == 1 else key)

    def label_text(self, label: Label) -> str:
        search = self.document.search
        sampled = search and search.method == "optuna" and isinstance(label, float)
        return f"{label:.6g}" if sampled else plain(label)

    def name(self, labels: Iterable[tuple[str, Label]]) -> str:
        """An axis by its option alone, a swept value with its key."""
        return ", ".join(
            plain(label) if key in self.document.axes else f"{self.short_key(key)}={self.label_text(label)}"
            for key, label in labels
        )

    def title(self, outcome: Outcome) -> str:
        """Its condition. Where there is only one, the task too, since no other title then hints at it."""
        name, task = self.name(outcome.condition), task_of(outcome.setting)
        if not name:
            return task
        return name if len(self.conditions) > 1 or task.partition("-")[0] in name else f"{task}, {name}"

    def condition_cells(self, condition: Condition) -> list[str]:
        labels: Mapping[str, Label] = dict(condition)
        return [plain(labels.get(key, "")) for key in self.condition_keys]


def unfinished_of(plan: Plan, cell: Cell) -> Counter[str]:
    trials = cell.trials(plan.experiment.seeds)
    return Counter(why_unfinished(plan, trial.id) for trial in trials if trial.id not in plan.records)


def why_unfinished(plan: Plan, trial_id: str) -> str:
    if trial_id in plan.damaged:
        return "damaged"
    if trial_id in plan.waiting:
        return "waiting"
    return "failed" if trial_id in plan.failures else "stopped" if trial_id in plan.stopped else "missing"
