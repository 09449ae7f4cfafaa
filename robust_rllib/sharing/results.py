"""Copying one experiment's results into a new store, without what belongs to this machine or to other studies."""

import json
from collections.abc import Iterable

from robust_rllib.sharing.redaction import MachinePaths
from robust_rllib.spec.experiment import Experiment, experiment_of, in_working_folder
from robust_rllib.spec.secrets import masked, scrubbed
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import Setting, Trial, fingerprint
from robust_rllib.store.checks import FOLDER as CHECKS
from robust_rllib.store.experiments import keep_experiment
from robust_rllib.store.files import Files
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.records import Failure, Record, Waiting
from robust_rllib.store.searches import note_flattered, winner_name
from robust_rllib.store.store import REQUESTS_FOLDER, Store
from robust_rllib.store.trials import TrialStore

#: Beside its record. Checkpoints are never among them, since they are pickles.
_TO_READ = ("curves", "policies", "best-policies", "states")
_TO_START_FROM = ("curves", "policies", "networks")


class ResultCopier:
    """`plans` are an experiment's own, and then its confirmation's if it has a search."""

    def __init__(self, plans: list[Plan], paths: MachinePaths) -> None:
        self._plans, self._store, self._paths = plans, plans[0].store, paths
        self._records = {key: record for plan in plans for key, record in plan.records.items()}
        self._sources = {each.id: each for record in self._records.values() for each in record.line[1:]}

    def for_reading(self, target: Store) -> Experiment:
        """Returns the experiment as that store has it."""
        plans, ids = self._plans, set().union(*(plan.ids for plan in self._plans))
        experiment = keep_experiment(self._masked_experiment(), target)
        self._copy_trials((self._sources | self._records).values(), _TO_READ, target)
        for trial_id in ids.intersection(self._store.files.folders(CHECKS)):
            _copy_folder(self._store.files, f"{CHECKS}/{trial_id}", target.files)
        self._copy_unfinished(ids - self._records.keys(), target)
        self._copy_marks(target)
        for cell in plans[0].own_cells if experiment.document.search else ():
            if candidates := self._store.candidates(name := search_id(plans[0].experiment, cell)):
                target.write_candidates(name, candidates)
        target.enrol(experiment.name, Plan(experiment, target).trials)
        for confirmation in plans[1:]:
            target.enrol(winner_name(experiment.name), [self._masked_trial(each) for each in confirmation.trials])
        return experiment

    def for_training(self, target: Store) -> None:
        """What a trial takes from its store: the trial that it starts from, and what its cell's seeds normalise."""
        self._copy_trials(self._sources.values(), _TO_START_FROM, target)
        for cell in {cell.setting.identity_at_any_budget for plan in self._plans for cell in plan.cells}:
            for name in self._store.files.names(f"units/{cell}", r"[0-9]+\.json"):
                noted = json.loads(self._store.files.read(path := f"units/{cell}/{name}"))
                target.files.write_json(path, self._paths.masked(noted))

    def _masked_setting(self, setting: Setting) -> Setting:
        keys = self._paths.masked(setting.to_dict())
        parse(Setting, keys).stand_for(setting.identity, setting.identity_at_any_budget)
        return parse(Setting, keys)

    def _masked_trial(self, trial: Trial) -> Trial:
        return Trial(self._masked_setting(trial.setting), trial.seed, self._paths.masked(trial.labels))

    def _masked_experiment(self) -> Experiment:
        experiment, hide = self._plans[0].experiment, self._paths.masked
        for cell in (*experiment.cells, *self._plans[0].cells):
            self._masked_setting(cell.setting)
        keys, source = hide(masked(dict(experiment.written))), in_working_folder(experiment.name, {})
        return experiment_of(keys, source, experiment.options.masked().rewritten(hide), from_store=True)

    def _copy_trials(self, records: Iterable[Record], kinds: tuple[str, ...], target: Store) -> None:
        as_stored = TrialStore(self._store.files)  # without later answers, which a reader applies itself

        def copy(trial_id: str) -> None:
            as_stored.copy_files(trial_id, kinds, target)
            if record := as_stored.record(trial_id):
                target.finish(Record.model_validate(self._paths.masked(record.model_dump())))

        self._store.files.each(copy, [record.id for record in records])

    def _copy_unfinished(self, ids: set[str], target: Store) -> None:
        for trial_id, failure in self._store.failures(ids).items():
            message = self._paths.masked(scrubbed(failure.message))
            target.fail(trial_id, Failure(message=message, stopped_early=failure.stopped_early))
        for trial_id in ids & self._store.started_ids():
            self._store.copy_files(trial_id, ["curves"], target, unfinished=True)
        for trial_id, waiting in (each for plan in self._plans for each in plan.waiting.items()):
            target.wait(trial_id, Waiting.model_validate(self._paths.masked(waiting.model_dump())))

    def _copy_marks(self, target: Store) -> None:
        """What the rest of the store, and the user's code as it is today, say about these results."""
        names = set().union(*(record.code_names for record in self._records.values()))
        code = {name: digest for name, digest in self._store.noted_code().items() if name in names}
        for plan in self._plans:
            code |= plan.code
        target.note_code(self._paths.masked(code))
        known = self._sources | self._records
        if withdrawn := {key: at for key, at in self._store.withdrawn().items() if key in known}:
            request = {"scope": "all", "replaces": withdrawn}
            target.files.write_json(f"{REQUESTS_FOLDER}/{fingerprint(request)}.json", request)
        note_flattered(target, {key: each.searched_in for key, each in self._records.items() if each.searched_in})


def _copy_folder(files: Files, folder: str, target: Files) -> None:
    for name in files.names(folder):
        target.write(f"{folder}/{name}", files.read(f"{folder}/{name}"))
    for name in files.folders(folder):
        _copy_folder(files, f"{folder}/{name}", target)
