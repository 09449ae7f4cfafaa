"""The experiments that a store keeps, and finding the one that a command or a function is given.

Each `run` adds its keys and its options under `studies/NAME/`, in files that are named after their content. So drivers
that write at once lose nothing, and a printed command that names such a file keeps its meaning.
"""

import os
import time
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import (
    STORED_FILE,
    Experiment,
    ExperimentLike,
    Options,
    experiment_of,
    in_working_folder,
    load_experiment,
    unknown_experiment,
)
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.trial import fingerprint
from robust_rllib.spec.yaml_loader import MAX_BYTES, read_yaml, write_yaml
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import ID, Count, Stored, TrialId
from robust_rllib.store.released_studies import experiment_of_members
from robust_rllib.store.store import Store

_REMEDY = "Delete it, and give the experiment's file. The next `run` of that writes it again."


class _Run(Stored):
    keys: TrialId  # the fingerprint in the name of their file
    options: Options
    seed_count: Count
    at: float


def _text_of(experiment: Experiment) -> str:
    return write_yaml(masked(experiment.written))


def _file_name(study: str, keys: str) -> str:
    return f"studies/{study}/{STORED_FILE.format(keys)}"


def _as_typed(store: Store, name: str) -> str:
    """One of the store's files, as a command would name it."""
    return os.path.relpath(store.files.path(name)) if store.files.folder else store.files.path(name)


def _naming_its_file(experiment: Experiment, store: Store) -> Experiment:
    """A command cannot be given a dict, so the commands that are printed for one name the store's copy of it."""
    if experiment.source.is_file:
        return experiment
    name = _file_name(experiment.name, fingerprint(_text_of(experiment)))
    return experiment.called(_as_typed(store, name)) if store.files.exists(name) else experiment


def keep_experiment(experiment: Experiment, store: Store) -> Experiment:
    """Stores its keys and its options, with secrets masked. Returns it with `arguments` that a command can take."""
    study, text = experiment.name, _text_of(experiment)
    run = {"keys": fingerprint(text), "options": asdict(experiment.options.masked())}
    with store.files.must_be_writable():
        store.files.write(_file_name(study, fingerprint(text)), text.encode())
        if experiment.document.search:
            store.note_identities(study, (cell.setting for cell in experiment.cells))
        noted = run | {"seed_count": len(experiment.seeds), "at": time.time()}
        store.files.write_json(f"studies/{study}/runs/{fingerprint(run)}.json", noted)
    return _naming_its_file(experiment, store)


def _latest_runs(study: str, store: Store) -> list[_Run]:
    """Those of the keys that were run last, the latest first."""
    folder = f"studies/{study}/runs"
    names = [f"{folder}/{name}" for name in store.files.names(folder, rf"{ID}\.json")]
    found, damaged = store.files.each(lambda name: store.files.read_as(_Run, name), names)
    for message in damaged.values():  # it may be the latest
        raise DamagedFile(f"{message} {_REMEDY}")
    runs = sorted(found.values(), key=lambda run: -run.at)
    return [run for run in runs if run.keys == runs[0].keys]


class _Study:
    """The keys that were last run under a name, with the options of all their runs."""

    def __init__(self, name: str, store: Store, runs: list[_Run]) -> None:
        self._name, self._store, self._runs = name, store, runs
        self._file = _file_name(name, runs[0].keys)
        try:
            with store.files.open(self._file) as file:
                self._keys, self._lines = read_yaml(file.read(MAX_BYTES + 1))
        except (InputError, FileNotFoundError) as error:
            raise DamagedFile(f"{store.files.path(self._file)} is missing or damaged ({error}). {_REMEDY}") from None
        if has_mask([repr(self._keys), [run.options.sets for run in runs]]):
            store.recall_identities(name)

    def _is_bundled(self) -> bool:
        path = bundled_experiments().get(self._name)
        return path is not None and {"name": self._name} | read_yaml(path.read_bytes())[0] == self._keys

    def _loaded(self, options: Options) -> Experiment:
        source = in_working_folder(_as_typed(self._store, self._file), self._lines)
        loaded = experiment_of(self._keys, source, options, from_store=True)
        return loaded.called(self._name) if self._is_bundled() else loaded

    def _as_run(self, sets: tuple[str, ...], asked: Options) -> Experiment:
        """With the most seeds and all the cells that the runs with these `sets` had, unless others are `asked` for."""
        runs = [run for run in self._runs if set(run.options.sets) == set(sets)]
        is_search = isinstance(self._keys, dict) and self._keys.get("search")  # whose seeds steer it
        widest = runs[0] if is_search else max(runs, key=lambda run: run.seed_count)
        kept = () if set(asked.masked().sets) == set(sets) else sets
        options = Options(asked.seeds or widest.options.seeds, asked.only, kept + asked.sets)
        if asked.only or not all(run.options.only for run in runs):
            return self._loaded(options)
        # Only the chosen cells need be valid, so the parts are tried first.
        if len({run.options.only for run in runs}) == 1 and not self._has_other_parts(runs[0], options):
            return self._loaded(replace(options, only=runs[0].options.only))
        whole = self._loaded(options)
        return self._loaded(replace(options, only=_covering(self._planned_cells(whole), whole.cells)))

    def _has_other_parts(self, run: _Run, options: Options) -> bool:
        """Whether a run of earlier keys planned cells that these keys still have, as before a method was added."""
        try:
            planned = self._planned_cells(self._loaded(options))
        except InputError:
            return False
        return len(planned) > len(self._loaded(replace(options, only=run.options.only)).cells)

    def _planned_cells(self, experiment: Experiment) -> list[Cell]:
        members = self._store.members(self._name)
        if experiment.document.search:  # its trials are those of the candidates, which have more labels
            labels = {frozenset(member.labels.items()) for member in members}
            return [cell for cell in experiment.cells if any(cell.labels.items() <= each for each in labels)]
        ids = {member.id for member in members}
        return [cell for cell in experiment.cells if any(each.id in ids for each in cell.trials(experiment.seeds))]

    def _has_results(self, experiment: Experiment) -> bool:
        ids = (trial.id for cell in experiment.cells for trial in cell.trials(experiment.seeds))
        return bool(experiment.document.search) or not self._store.finished_ids().isdisjoint(ids)

    def experiment(self, asked: Options) -> Experiment:
        """A run with `--set` is a variation. It stands for the study only if the keys as written have no results."""
        variations = sorted(dict.fromkeys(run.options.sets for run in self._runs), key=bool)
        named = [sets for sets in variations if sets and set(sets) == set(asked.masked().sets)]
        found = (self._as_run(sets, asked) for sets in named or variations)
        first = next(found)
        return first if self._has_results(first) else next(filter(self._has_results, found), first)


def _covering(chosen: list[Cell], cells: list[Cell]) -> tuple[str, ...]:
    """The narrowest `--only` that keeps all the `chosen` among `cells`."""
    only: list[str] = []
    for key in chosen[0].labels if 0 < len(chosen) < len(cells) else ():
        labels: dict[Any, None] = dict.fromkeys(cell.labels.get(key) for cell in chosen)
        if None not in labels and any(cell.labels.get(key) not in labels for cell in cells):
            only += [f"{key}={label}" for label in labels]
    return tuple(only)


def stored_experiment(study: str, store: Store, asked: Options) -> Experiment:
    if runs := _latest_runs(study, store):
        return _Study(study, store, runs).experiment(asked)
    return experiment_of_members(study, store, asked)


def _study_named(experiment: ExperimentLike, store: Store) -> str | None:
    """None for a dict, a file, and a bundled name that the store lacks."""
    if isinstance(experiment, Mapping) or Path(name := os.fspath(experiment)).expanduser().is_file():
        return None
    studies = store.studies()
    spellings = {unicodedata.normalize("NFC", study): study for study in studies}
    if not (study := spellings.get(unicodedata.normalize("NFC", name))) and name not in bundled_experiments():
        raise unknown_experiment(name, studies)
    return study


def find_experiment(
    experiment: ExperimentLike, store: Store, seeds: int | None, only: Sequence[str], sets: Sequence[str]
) -> Experiment:
    """For reading results. A name is a file, or else a study in the store, or else a bundled experiment."""
    study = _study_named(experiment, store)
    if study and (study not in bundled_experiments() or _latest_runs(study, store)):
        return stored_experiment(study, store, Options.of(seeds, only, sets))
    return _naming_its_file(load_experiment(experiment, seeds=seeds, only=only, sets=sets), store)


def trusted_experiment(
    experiment: ExperimentLike, store: Store, seeds: int | None, only: Sequence[str], sets: Sequence[str]
) -> Experiment:
    """For importing what it names. That is never done on a store's word, since anyone can have written a store."""
    study = _study_named(experiment, store)
    if not study or study in bundled_experiments():
        return _naming_its_file(load_experiment(experiment, seeds=seeds, only=only, sets=sets), store)
    if not _latest_runs(study, store):
        raise InputError(f"'{study}' is a study in the store, from a release that kept no copy of its file. Give that.")
    stored = stored_experiment(study, store, Options.of(seeds, only, sets))
    path = stored.source.shown_as
    how = "give" if store.files.folder else "download it, and give that copy with the options of"
    raise InputError(
        f"'{study}' is a study in the store, which is not run by its name, since an experiment can name any code. "
        f"Read {path} first. Then, in place of the name, {how}: {stored.arguments}"
    )
