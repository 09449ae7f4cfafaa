"""The whole store: its trials, those that will replace some of them, and the studies that they belong to."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from robust_rllib.rewards.checks.levels import is_follow_up
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.settings import KeyProblem, parse
from robust_rllib.spec.trial import Label, Setting, Trial, fingerprint
from robust_rllib.store import upgrade
from robust_rllib.store.checkpoints import Checkpoints
from robust_rllib.store.checks import CheckStore
from robust_rllib.store.files import DamagedFile, Files
from robust_rllib.store.records import (
    ID,
    Candidate,
    Count,
    Member,
    Record,
    Stored,
    StoredSetting,
    TrialId,
    Waiting,
)
from robust_rllib.store.trials import TrialStore

REDO_FOLDER = "redo/"
REQUESTS_FOLDER = f"{REDO_FOLDER}requests"
MAX_SOURCES = 50  # trials that started from each other in a row
_LAST_SEEN = "last-seen.json"
_REPORT_PART = r"[\w-]+\.(csv|md|tex|png|pdf)"


class Request(Stored):
    """Of a `--redo`. See `Redo`."""

    scope: str
    replaces: dict[str, float]


class _SeenCode(Stored):
    fingerprints: dict[str, str]


class _Enrolled(Stored):
    id: TrialId
    seed: Count


class _EnrolledCell(Stored):
    labels: Annotated[dict[str, Label], AfterValidator(masked)]
    setting: StoredSetting
    trials: list[_Enrolled]
    #: Where the setting holds a mask: its identity without that, and the same at any budget.
    identities: tuple[TrialId, TrialId] | None = None


class _Manifest(Stored):
    cells: list[_EnrolledCell]
    at: float


class _Candidates(Stored):
    candidates: list[Candidate]


def report_folder(study: str) -> str:
    return f"reports/{study}"


def _cell_of(setting: Setting, labels: dict[str, Label]) -> dict[str, Any]:
    keys = setting.to_dict()
    hidden = {"identities": [setting.identity, setting.identity_at_any_budget]} if has_mask(keys) else {}
    return {"labels": labels, "setting": keys, "trials": [], **hidden}


def _cells_of(trials: list[Trial]) -> list[dict[str, Any]]:
    """Trials grouped by cell, so that a setting is written once however many seeds it has."""
    cells: dict[tuple[str, str], dict[str, Any]] = {}
    for trial in trials:
        key = trial.setting.identity, repr(trial.labels)
        if key not in cells:
            cells[key] = _cell_of(trial.setting, trial.labels)
        cells[key]["trials"].append({"id": trial.id, "seed": trial.seed})
    return list(cells.values())


class Store(TrialStore):
    def __init__(self, location: str) -> None:
        super().__init__(Files(location))
        #: Where a finished trial is trained again, so that its result stays until the new one is whole.
        self.replacements = TrialStore(self.files, REDO_FOLDER)
        self.finish_replacing()

    @functools.cached_property
    def _with_latest_answers(self) -> Callable[[Record], Record]:
        from robust_rllib.store.answered import LatestAnswers  # SciPy is slow to import

        return LatestAnswers(self.files)

    def _record(self, trial_id: str, successors: tuple[str, ...] = ()) -> Record:
        """`successors` are the trials that led here, each by having started from the next."""
        record = super()._record(trial_id)
        if record.checks and record.checks.answers is not None:
            record = self._with_latest_answers(record)
        if not (start := record.origin.start):
            return record
        source, line = None, (*successors, trial_id)
        if start.id not in line and len(line) <= MAX_SOURCES:
            with contextlib.suppress(FileNotFoundError, DamagedFile):
                source = self._record(start.id, line)
        is_withdrawn = self.withdrawn().get(start.id) == start.finished_at
        return record.model_copy(update={"source": source, "is_source_withdrawn": is_withdrawn})

    def open_questions(self, trial_id: str) -> set[str]:
        """The ids of those that a person has neither answered nor skipped. `review` reports any damage."""
        try:
            return set().union(*CheckStore(self.files, trial_id).open_rounds().values())
        except DamagedFile:
            return set()

    def still_waiting(self, trial_id: str, place: TrialStore) -> Waiting | None:
        """What the trial that is trained in that place has stopped for, less what has been answered since."""
        if not (waiting := place.waiting(trial_id)):
            return None
        still_open = self.open_questions(trial_id)
        questions = [each for each in waiting.questions if each in still_open]
        questions += sorted(each for each in still_open if is_follow_up(each) and each not in questions)
        return waiting.model_copy(update={"questions": questions}) if questions else None

    def finish_replacing(self) -> None:
        """A result that is half replaced would show one attempt's curve beside another's score."""
        try:
            upgrade.finish_replacing(self.files)
            self.accept_results(self.replacements)
        except OSError as error:
            raise OSError(
                f"a --redo stopped while it replaced a result in {self.files.path()}, and that cannot be completed "
                f"({error}). The store, or a copy of it, must be writable and have room"
            ) from error

    def withdrawn(self) -> dict[str, float]:
        """The results that an unfinished `--redo all` set out to replace: when each was finished, by its trial."""
        names = self.files.names(REQUESTS_FOLDER, rf"{ID}\.json")
        requests = (self.files.read_as(Request, f"{REQUESTS_FOLDER}/{name}") for name in names)
        times = [each for request in requests if request.scope == "all" for each in request.replaces.items()]
        return dict(sorted(times))  # a trial's latest wins

    def kept(self, trial: Trial) -> Checkpoints:
        """The last checkpoints of this trial at every budget, each under that budget."""
        return Checkpoints(self.files, f"kept/{trial.lineage}", kept=None)

    def kept_lineages(self) -> set[str]:
        return set(self.files.folders("kept", ID))

    def note_code(self, code: Mapping[str, str]) -> None:
        """For whoever reads the store without the user's modules at hand."""
        if code.items() - (noted := self.noted_code()).items():
            self.files.write_json(f"code/{_LAST_SEEN}", {"fingerprints": noted | dict(code)})

    def noted_code(self) -> dict[str, str]:
        code: dict[str, str] = {}
        for name in sorted(self.files.names("code", r"\w[\w.-]*\.json"), key=_LAST_SEEN.__eq__):
            with contextlib.suppress(DamagedFile):  # the next `run` writes it again
                upgraded = functools.partial(upgrade.fingerprints, name.removesuffix(".json"))
                code |= self.files.read_as(_SeenCode, f"code/{name}", upgraded).fingerprints
        return code

    def enrol(self, study: str, trials: list[Trial]) -> list[Member]:
        """Notes that a study has these trials. Each call adds a file, so drivers cannot overwrite each other."""
        self._write_manifest(study, cells := _cells_of(trials))
        return self._members_in(cells)

    def _write_manifest(self, study: str, cells: list[dict[str, Any]]) -> None:
        self.files.write_json(f"studies/{study}/{fingerprint(cells)}.json", {"cells": cells, "at": time.time()})

    def note_identities(self, study: str, settings: Iterable[Setting]) -> None:
        """`enrol` does so for its trials. A search's own cells have none, and yet they name its candidates' file."""
        if cells := [cell for each in settings if "identities" in (cell := _cell_of(each, {}))]:
            self._write_manifest(study, cells)

    def recall_identities(self, study: str) -> None:
        """Gives the study's settings the identities that they had before their secrets were masked."""
        for cell in (cell for manifest in reversed(self._latest_first(study)) for cell in manifest.cells):
            if cell.identities:
                with contextlib.suppress(KeyProblem):  # no experiment that loads has such a setting
                    parse(Setting, cell.setting).stand_for(*cell.identities)

    def _members_in(self, cells: list[dict[str, Any]]) -> list[Member]:
        code, withdrawn = self.noted_code(), self.withdrawn()
        return [
            Member(
                **trial, labels=cell["labels"], setting=cell["setting"], code=code, withdrawn=withdrawn.get(trial["id"])
            )
            for cell in cells
            for trial in cell["trials"]
        ]

    def _manifests(self, study: str) -> list[str]:
        return [f"studies/{study}/{name}" for name in self.files.names(f"studies/{study}", rf"{ID}\.json")]

    def _latest_first(self, study: str) -> list[_Manifest]:
        manifests = [self.files.read_as(_Manifest, name, upgrade.manifest) for name in self._manifests(study)]
        return sorted(manifests, key=lambda each: -each.at)

    def studies(self) -> list[str]:
        return [study for study in self.files.folders("studies") if self._manifests(study)]

    def report_parts(self, study: str) -> list[str]:
        """The tables and figures in a study's report folder."""
        folders = {kind: f"{report_folder(study)}/{kind}" for kind in ("tables", "figures")}
        return [f"{kind}/{name}" for kind, folder in folders.items() for name in self.files.names(folder, _REPORT_PART)]

    def members(self, study: str) -> list[Member]:
        """Every trial that was ever planned under this name, once, with the labels that it was given last."""
        latest_first = self._latest_first(study)
        members: dict[str, Member] = {}
        for member in self._members_in([cell.model_dump() for each in latest_first for cell in each.cells]):
            members.setdefault(member.id, member)
        return list(members.values())

    def candidates(self, search_id: str) -> list[Candidate]:
        name = f"candidates/{search_id}.json"
        return self.files.read_as(_Candidates, name).candidates if self.files.exists(name) else []

    def write_candidates(self, search_id: str, candidates: list[Candidate]) -> None:
        listed = [candidate.model_dump() for candidate in candidates]
        self.files.write_json(f"candidates/{search_id}.json", {"candidates": listed})
