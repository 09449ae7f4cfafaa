"""An experiment beside the store: which trials it has, and how far each has come."""

import itertools
import statistics
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from robust_rllib.spec.candidates import grid_candidates, sample_candidates
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.search import OBJECTIVES
from robust_rllib.spec.trial import Setting, Trial, fingerprint
from robust_rllib.spec.tuning import is_tuned, search_of
from robust_rllib.spec.user_code import UserCode, is_library, named_by
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.ranking import search_bases
from robust_rllib.store.records import LARGEST, MISSING_METRIC, MOST_MISSING, Failure, Record, Waiting
from robust_rllib.store.searches import Choice, Searches, lucks_of, note_search
from robust_rllib.store.store import Store
from robust_rllib.store.trials import TrialStore


def search_id(experiment: Experiment, cell: Cell) -> str:
    """Names one cell's Optuna search by all that steers it. Allowing more candidates continues it."""
    search = search_of(experiment.document, cell)
    steering = search.model_dump(mode="json", exclude={"candidates", "confirm_seeds"}, exclude_defaults=True)
    return fingerprint([cell.setting.identity, experiment.seeds, steering])


def import_folders(experiment: Experiment) -> list[str]:
    """Where users' modules are looked for, after the installed ones."""
    return list(dict.fromkeys(map(str, (Path.cwd(), experiment.source.path.parent))))


def representatives(experiment: Experiment) -> list[Cell]:
    """The cells; in place of one that is tuned, enough candidates to meet every value."""
    if not (document := experiment.document).search:
        return list(experiment.cells)
    return [each for cell in experiment.cells for each in sample_candidates(cell, search_of(document, cell))]


def modules_of(experiment: Experiment) -> list[str]:
    """The modules and files that it names."""
    return sorted({name for cell in representatives(experiment) for name in named_by(cell.setting.to_dict())})


def candidates_of(experiment: Experiment, cell: Cell, store: Store) -> list[Cell]:
    """A cell's candidates: the cell itself if it is not tuned, and with Optuna those tried so far."""
    if not is_tuned(experiment.document, cell):
        return [cell]
    search = search_of(experiment.document, cell)
    if search.method == "grid":
        return grid_candidates(cell, search)
    tried = store.candidates(name := search_id(experiment, cell))[: search.candidates]
    if not all(search.holds(candidate.values) for candidate in tried):  # it could name any code, which would be run
        raise DamagedFile(
            f"{store.files.path(f'candidates/{name}.json')} lists a candidate that is not in the search's space. "
            "Delete that file, and the search draws its candidates again."
        )
    distinct = {fingerprint(candidate.values): candidate.values for candidate in tried}
    return [cell.with_values(values) for values in distinct.values()]


def why_outdated_alone(record: Record, store: Store, folders: list[str]) -> list[str]:
    """Of a trial that is named by its id, with no experiment. The user's code is looked for in `folders`."""
    code = store.noted_code() | UserCode(folders).fingerprints(record.code_names)
    return record.why_outdated(record.setting, code, store.withdrawn().get(record.id))


@dataclass(frozen=True)
class Ranked:
    candidate: Cell
    mean: float


class Plan:
    """A snapshot. Two cells that resolve to the same setting share their trials.

    In a search, its trials are the candidates'. The fixed baselines train only in the confirmation, which is an
    experiment of its own.
    """

    def __init__(self, experiment: Experiment, store: Store) -> None:
        self.experiment, self.store = experiment, store
        search = experiment.document.search
        self.own_cells: list[Cell] = []  # the experiment's, less its baselines
        self.baselines: list[Cell] = []
        for cell in experiment.cells:
            (self.baselines if search and not is_tuned(experiment.document, cell) else self.own_cells).append(cell)
        self.fresh_seeds = tuple(search.fresh_seeds(experiment.seeds)) if search else ()
        self.candidates = [candidates_of(experiment, cell, store) for cell in self.own_cells]
        self.cells: list[Cell] = [candidate for candidates in self.candidates for candidate in candidates]
        #: Every cell's trials, in the file's order.
        self.trials: list[Trial] = [trial for cell in self.cells for trial in cell.trials(experiment.seeds)]
        self.ids = {trial.id for trial in self.trials}
        self.records, self.damaged = store.records(self.ids)
        if self.records and not search and (searches := Searches(store)).notes:
            flattered = searches.flattered(lucks_of(self.cells, experiment.seeds))
            for key in flattered.keys() & self.records.keys():
                self.records[key] = self.records[key].model_copy(update={"searched_in": flattered[key]})
        self._withdrawn, self._at_hand = store.withdrawn(), UserCode(import_folders(experiment))
        ended = store.failures(self.ids - self.records.keys())
        stoppable = bool(search and search.early_stopping)  # to any other experiment, such a trial is just missing
        self.stopped = {key for key, failure in ended.items() if failure.stopped_early and stoppable}
        self.failures: dict[str, Failure] = {
            key: failure for key, failure in ended.items() if not failure.stopped_early
        }

    def by_seed(self, ids: set[str]) -> list[Trial]:
        """These trials, each once, and seed by seed, so that a half-finished grid has every cell."""
        ordered = sorted(self.trials, key=lambda trial: trial.seed)
        return list({trial.id: trial for trial in ordered if trial.id in ids}.values())

    @cached_property
    def missing(self) -> list[Trial]:
        """What `run` would train."""
        return self.by_seed(self.ids - self.records.keys() - self.stopped)

    def waiting_in(self, place: TrialStore, trials: list[Trial]) -> dict[str, Waiting]:
        """Those that cannot go on before a person answers. One whose code has changed can, by starting afresh."""
        found = ((each.id, self.store.still_waiting(each.id, place)) for each in trials if each.setting.asks_a_person)
        return {
            key: waiting
            for key, waiting in found
            if waiting and not waiting.origin.changes(self._at_hand.fingerprints(waiting.origin.code))
        }

    @cached_property
    def waiting(self) -> dict[str, Waiting]:
        """Among the missing trials."""
        return self.waiting_in(self.store, self.missing)

    @cached_property
    def open_questions(self) -> dict[str, int]:
        """How many each trial has for a person, if it has any."""
        asking = {trial.id for trial in self.trials if trial.setting.asks_a_person}
        return {key: count for key in sorted(asking) if (count := len(self.store.open_questions(key)))}

    @cached_property
    def _names(self) -> set[str]:
        """Of the modules, files and packages that the experiment names, or that its finished trials used."""
        return set(modules_of(self.experiment)).union(*(record.code_names for record in self.records.values()))

    @cached_property
    def code(self) -> dict[str, str]:
        """Today's fingerprint of each of those that is at hand."""
        return self._at_hand.fingerprints(sorted(self._names))

    @cached_property
    def absent_modules(self) -> list[str]:
        return sorted(name for name in self._names - self.code.keys() if not is_library(name))

    @cached_property
    def _last_seen(self) -> dict[str, str]:
        return self.store.noted_code()

    def _latest_code(self, record: Record) -> dict[str, str]:
        found = self._at_hand.fingerprints(names := record.code_names)
        return found if len(found) == len(names) else self._last_seen | found

    def why_outdated(self, setting: Setting, records: list[Record]) -> dict[str, list[str]]:
        """The reasons, for each of one setting's records that is outdated."""
        keys, withdrawn = setting.to_dict() if records else {}, self._withdrawn
        found = {each.id: each.why_outdated(keys, self._latest_code(each), withdrawn.get(each.id)) for each in records}
        return {trial_id: reasons for trial_id, reasons in found.items() if reasons}

    @cached_property
    def outdated(self) -> dict[str, list[str]]:
        """Why, for each finished trial that is."""
        by_cell = (self.why_outdated(cell.setting, self.records_of(cell)) for cell in self.cells)
        return {trial_id: reasons for found in by_cell for trial_id, reasons in found.items()}

    @cached_property
    def earlier_evaluations(self) -> dict[str, list[float]]:
        """Those that `report.last_evaluations` averages with each trial's final one. A damaged curve has none."""
        count = self.experiment.document.report.last_evaluations - 1

        def read(trial_id: str) -> list[float]:
            curve = self.store.curve(trial_id, ["env_steps", "evaluation_return", MISSING_METRIC])
            shares = curve.get(MISSING_METRIC, itertools.repeat(0))
            points = zip(curve.get("env_steps", ()), curve.get("evaluation_return", ()), shares, strict=False)
            end = self.records[trial_id].env_steps  # an evaluation there is of the final policy
            latest = [(value, share) for step, value, share in points if step < end and abs(value) <= LARGEST][-count:]
            return [float(value) for value, share in latest if not share > MOST_MISSING]

        return self.store.files.each(read, list(self.records))[0] if count else {}

    def evaluations_of(self, record: Record) -> list[float]:
        return [*self.earlier_evaluations.get(record.id, ()), record.score]

    def value_of(self, record: Record, measure: str) -> float | None:
        """As this experiment reports it."""
        return statistics.fmean(self.evaluations_of(record)) if measure == "return" else record.value_of(measure)

    def marks(self, record: Record) -> list[str]:
        return record.marks(record.id in self.outdated)

    def records_of(self, cell: Cell) -> list[Record]:
        return [self.records[trial.id] for trial in cell.trials(self.experiment.seeds) if trial.id in self.records]

    def rankings(self) -> list[list[Ranked]]:
        """For each cell of a search, the candidates that can be ranked on every seed, best first."""
        search = self.experiment.document.search
        assert search
        rankings = []
        bases = search_bases(self.candidates, self.records_of, search.objective)
        for candidates, basis in zip(self.candidates, bases, strict=True):
            ranked = []
            for candidate in candidates:
                found = (basis.value_of(record, search.objective) for record in self.records_of(candidate))
                values = [value for value in found if value is not None]
                if len(values) == len(self.experiment.seeds):
                    ranked.append(Ranked(candidate, sum(values) / len(values)))
            rankings.append(sorted(ranked, key=lambda entry: -OBJECTIVES[search.objective] * entry.mean))
        return rankings

    def on_fresh_seeds(self, cells: list[Cell]) -> Experiment:
        """These cells of a search, as an ordinary experiment on the seeds that confirm it."""
        document = self.experiment.document.model_copy(update={"seeds": self.fresh_seeds, "search": None})
        return replace(self.experiment, document=document, cells=cells)

    def note_search(self) -> None:
        """Tells the store which trials its search chooses among, if it has one."""
        experiment, search = self.experiment, self.experiment.document.search
        if not (search and self.cells):
            return
        choices = [
            Choice(
                candidates=[lucks_of([each], experiment.seeds) for each in candidates],
                winners=[place for place, each in enumerate(candidates) if ranking and each is ranking[0].candidate],
            )
            for candidates, ranking in zip(self.candidates, self.rankings(), strict=True)
        ]
        name = repr([search.candidates, *(search_id(experiment, cell) for cell in self.own_cells)])
        note_search(self.store, experiment.name, name, choices)
