"""The trained trial that TRIAL names: an id's first characters, or an experiment."""

import contextlib
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from robust_rllib.errors import InputError, ResultWarning
from robust_rllib.policy.policy import Policy, checked_policy
from robust_rllib.reporting.caveats import basis_notes, require_results, why_unranked
from robust_rllib.reporting.checks import alarms, final_sentence
from robust_rllib.reporting.confirmation import reported
from robust_rllib.reporting.diagnoses import estimate_text
from robust_rllib.reporting.results import ESTIMATED, Results, task_of
from robust_rllib.reporting.text import counted, listed, plain
from robust_rllib.reporting.winners import best_trials, winners_of
from robust_rllib.spec.experiment import Experiment, ExperimentLike
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.trial import Setting
from robust_rllib.store.experiments import find_experiment
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.plan import Plan, why_outdated_alone
from robust_rllib.store.records import Member, Record, outdated_note, start_note
from robust_rllib.store.store import Store

if TYPE_CHECKING:
    import onnx

MAX_LISTED = 8
_DOUBTS = ("Warning: ", "ALARM")
_KINDS = {False: "policies", True: "best-policies"}


@dataclass(frozen=True)
class TrainedTrial:
    """`trial` has no record if it is trained, but its own evaluation has not been done."""

    trial: Record | Member
    notes: list[str]  # which trial it is, and what to know about it
    module_folders: list[Path]  # where the user's environment may be defined
    own_setting: Setting | None = None  # where the user's experiment gives it, and not just the store

    @property
    def record(self) -> Record | None:
        return self.trial if isinstance(self.trial, Record) else None

    @property
    def description(self) -> str:
        return "\n".join(self.notes)

    def warn(self) -> None:
        """A program that calls a public function may never print its result."""
        for note in self.notes:
            if note.startswith(_DOUBTS):
                warnings.warn(f"{self.trial.id}: {note.removeprefix('Warning: ')}", ResultWarning, stacklevel=4)

    @property
    def declared(self) -> dict[str, int]:
        """What goes with its scores and its model, so that neither passes for one that had no help."""
        record = self.record
        own = {"trusted_rewards": record.trusted.count} if record and record.trusted else {}
        start = record.origin.start if record else None
        return own | ({"earlier_env_steps": start.env_steps, "earlier_trusted_rewards": start.trusted} if start else {})

    def policy(self, store: Store, best: bool) -> Policy:
        if best and not (self.record and self.record.best):
            raise InputError(
                f"trial {self.trial.id} has no best policy. Finish it with evaluation.keep_best, or drop --best."
            )
        arrays = store.arrays(_KINDS[best], self.trial.id)
        with self._blaming_the_policy(store, best):
            return checked_policy(arrays)

    def onnx_model(self, store: Store, best: bool) -> "onnx.ModelProto":
        from robust_rllib.policy.export import to_onnx  # `evaluate` does without ONNX

        trial, policy = self.trial, self.policy(store, best)
        about = {"trial_id": trial.id, "env": trial.setting["env"], "setting": json.dumps(trial.setting)}
        about |= {name: str(count) for name, count in self.declared.items()}
        with self._blaming_the_policy(store, best):
            return to_onnx(policy, about | ({"policy": "best"} if best else {}))

    @contextlib.contextmanager
    def _blaming_the_policy(self, store: Store, best: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # NumPy, Gymnasium and ONNX each have their own
            path = store.files.path(f"{_KINDS[best]}/{self.trial.id}.npz")
            raise DamagedFile(
                f"{path} is damaged: it holds no policy that can act "
                f"({type(error).__name__}: {plain(error):.200}). Restore it from a copy, or train that trial again."
            ) from None


def _warnings(record: Record, why_outdated: list[str]) -> list[str]:
    notes = [*map(outdated_note, why_outdated), *record.warnings]
    declared = [f"It was trained with {counted(record.trusted.count, 'trusted reward')}."] if record.trusted else []
    if record.checks and record.trusted:
        declared = [f"It used {counted(record.trusted.count, 'check')}. {final_sentence([record])}"]
        declared += alarms([("this trial", record)])
    if record.origin.start:
        declared.append(f"It {start_note(record.origin.start)}.")
    if record.contradicted and record.estimated_return is not None:
        declared.append(f"By those, its {ESTIMATED} late in training is {estimate_text([record])}.")
    return [*declared, *(f"Warning: this trial {plain(note)}." for note in notes)]


def _is_an_id(name: str, store: Store) -> bool:
    if not re.fullmatch(r"[0-9a-fA-F]+", name):
        return False
    return not (Path(name).is_file() or name in bundled_experiments() or name in store.studies())


def find_trial(
    trial: ExperimentLike, store: Store, seeds: int | None, only: Sequence[str], sets: Sequence[str]
) -> TrainedTrial:
    if not (store.finished_ids() or store.trained_ids()):
        raise InputError(
            f"{store.files.path()} holds no finished trial. Run an experiment first, or give its --storage."
        )
    if isinstance(trial, Mapping) or not _is_an_id(prefix := os.fspath(trial), store):
        return _best_of(find_experiment(trial, store, seeds, only, sets), store)
    if seeds or only or sets:
        raise InputError("--seeds, --only and --set choose within an experiment. Leave them out with a trial id.")
    return _by_prefix(prefix.lower(), store)


def _by_prefix(prefix: str, store: Store) -> TrainedTrial:
    matches = sorted(each for each in store.finished_ids() | store.trained_ids() if each.startswith(prefix))
    if len(matches) > 1:
        shown = ", ".join(matches[:MAX_LISTED]) + (", ..." if len(matches) > MAX_LISTED else "")
        raise InputError(f"'{prefix}' begins the ids of {len(matches):,} trials: {shown}. Give more characters.")
    record = store.record(matches[0]) if matches else None
    planned = (member for study in store.studies() for member in store.members(study) if member.id in matches)
    if not (trial := record or next(planned, None)):
        if any(each.startswith(prefix) for each in store.started_ids()):
            raise InputError(f"trial '{prefix}' has not finished, so it has no policy yet. Run its experiment again.")
        raise InputError(
            f"no trial in {store.files.path()} has an id that begins '{prefix}'. See a report's trials.csv."
        )
    lines = [f"Trial {trial.id}: {plain(trial.setting['env'])}, seed {trial.seed}."]
    if record:
        lines += _warnings(record, why_outdated_alone(record, store, [str(Path.cwd())]))
    return TrainedTrial(trial, lines, [Path.cwd()])


def _best_of(experiment: Experiment, store: Store) -> TrainedTrial:
    plan = reported(Plan(experiment, store))
    require_results(plan)
    results = Results(plan)
    winners = winners_of(results)
    found, finished = best_trials(results, winners), [outcome for outcome in results.outcomes if outcome.records]
    won = {winner.ranking[0].condition: winner.ranking[:1] for winner in winners}
    cells = [each for condition, row in results.conditions.items() for each in won.get(condition, row)]
    tasks = sorted(
        {each.task for each in found} | {task_of(each.setting) for each in cells if each.records and not each.rankable}
    )
    if len(tasks) > 1:
        raise InputError(f"returns on {listed(tasks)} cannot be ranked together. Choose one task with --only.")
    if found:
        best, record = found[0].outcome, found[0].record
        labels = results.name(best.cell.labels.items())
        choice = f"the best of {counted(len(best.records), 'seed')}{f' in the best cell, {labels}' if labels else ''}."
        choice += f" That is provisional, since {found[0].provisos}." if found[0].provisos else ""
    elif len(cells) == 1 and tasks:
        best, record = cells[0], cells[0].records[0]
        choice = "the first that finished, since the seeds cannot be ranked."
    elif unranked := why_unranked(finished):
        raise InputError(f"'{experiment.name}' has no best trial. {' '.join(unranked)} Or name a trial's id.")
    else:
        raise InputError(f"no candidate of '{experiment.name}' has finished on every seed. Run it, or name an id.")
    description = "\n".join([f"Trial {record.id}: {tasks[0]}, seed {record.seed}, {choice}", *basis_notes(finished)])
    left_out = [f"{plain(message)} That trial was left out." for message in list(plan.damaged.values())[:MAX_LISTED]]
    folders = [Path.cwd(), experiment.source.path.parent]
    lines = [*left_out, description, *_warnings(record, plan.outdated.get(record.id, []))]
    return TrainedTrial(record, lines, folders, None if experiment.from_store else best.cell.setting)
