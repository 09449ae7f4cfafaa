"""One study as one MLflow experiment, with exactly one active run per trial.

A finished trial has a stamp: a digest of its labels, record and tags. Its run carries the stamp that it was written
for, and the experiment carries a digest of all the stamps, so `run` can tell what is behind without reading a curve.
"""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import Member, Record
from robust_rllib.store.store import Store
from robust_rllib.tracking.artifacts import KIND_TAG, refuse_another_stores, study_location
from robust_rllib.tracking.logged_run import REPLACED_TAG, LoggedRun, Written, create_run, was_filled
from robust_rllib.tracking.run_data import TRIAL_TAG, RunData, stamp
from robust_rllib.tracking.server import Server, all_pages

FINISHED_TAG = "robust_rllib.finished_runs"  # of the experiment: a digest of its trials' ids and stamps
MAX_REPLACEMENTS = 3  # of a run while its trial trains: drivers on different processors rewrite each other's curve
LOCK_SECONDS = 30
_PAGE = 500  # runs per search, each with all its parameters and metrics


class Mirror:
    """Every method can be interrupted and repeated."""

    def __init__(self, server: Server, store: Store, study: str) -> None:
        self.server, self.client, self._store, self._study = server, server.client(), store, study
        self._stamps: dict[str, str] = {}  # of the started trials whose runs equal the store; empty if unfinished
        self._replacements: Counter[str] = Counter()
        self._has_written = False
        #: Trials whose runs were left unequal while they trained.
        self.put_off: set[str] = set()
        with self.alone("experiment"):
            self.experiment_id = self._experiment()
            # Restoring an experiment restores every run that it ever had.
            for run in list(self.search(f"tags.`{REPLACED_TAG}` LIKE '%'")):
                self.client.delete_run(run.info.run_id)

    @contextlib.contextmanager
    def alone(self, subject: str) -> Iterator[None]:
        """Takes turns with this machine's other drivers, so that they make no second run and log no step twice.

        It only saves work: `sync` mends both, as it must for drivers elsewhere. So a lock that fails is done without.
        """
        name = f"robust-rllib-{os.getuid()}-{fingerprint([self._study, subject])[:2]}.lock"  # few files, as they stay
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                stack.enter_context(FileLock(Path(tempfile.gettempdir(), name), LOCK_SECONDS))
            yield

    def _experiment(self) -> str:
        from mlflow import MlflowException  # only after `Server.client` has set the environment

        if self.client.get_experiment_by_name(self._study) is None:
            root = self.server.artifact_root
            kind = {KIND_TAG: "custom_model_development"}  # else the UI opens in its GenAI mode
            try:
                return self.client.create_experiment(self._study, root and study_location(root, self._study), kind)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another driver was quicker
                    raise
        experiment = self.client.get_experiment_by_name(self._study)
        self.server.check_location(experiment.artifact_location)
        refuse_another_stores(experiment, self._store.files)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def search(self, query: str) -> Iterator[Any]:
        """The experiment's active runs that match."""
        return all_pages(partial(self.client.search_runs, [self.experiment_id], query, max_results=_PAGE))

    def behind(self, members: Mapping[str, Member], records: Mapping[str, Record]) -> set[str]:
        """The trials that may need `sync`, judged by their stamps. Listing a large grid's runs is slow too."""
        stamps = {key: stamp(members[key], records.get(key)) for key in self._store.started_ids() & members.keys()}
        noted, digest = self._digests(stamps)
        if noted == digest:
            self._stamps = {key: value for key, value in stamps.items() if value}
            return stamps.keys() - self._stamps.keys()

        def carried_stamp(member: Member, run: Any) -> str | None:
            record, written = records.get(member.id), Written.on(run)
            has_ended = record and (run.info.status, run.info.end_time) == ("FINISHED", int(record.finished_at * 1000))
            return written.stamp if has_ended and written and written.stamp == stamps.get(member.id) else None

        return self._survey(members, carried_stamp)

    def differing(self, members: Mapping[str, Member]) -> set[str]:
        """The trials that need `sync`, judged by everything that the store has."""

        def checked_stamp(member: Member, run: Any) -> str | None:
            wanted = RunData(member, self._store)
            is_whole = not wanted.damage and wanted.status != "SCHEDULED"
            return wanted.stamp if is_whole and not LoggedRun(self.client, run, wanted).needs_update else None

        return self._survey(members, checked_stamp)

    def _survey(self, members: Mapping[str, Member], stamp_of: Callable[[Member, Any], str | None]) -> set[str]:
        """Lists every run, and returns the trials that lack exactly one for which `stamp_of` gives a stamp."""
        found: dict[str, str | None] = {}
        for run in self.search(f"tags.{TRIAL_TAG} LIKE '%'"):
            if member := members.get(run.data.tags[TRIAL_TAG]):
                found[member.id] = None if member.id in found else stamp_of(member, run)
        self._stamps = {key: value for key, value in found.items() if value is not None}
        return ((self._store.started_ids() & members.keys()) | found.keys()) - self._stamps.keys()

    def unchanged(self, members: Iterable[Member]) -> set[str]:
        """The finished trials among these that still have the stamp that their run was last seen with."""
        finished = {member.id: member for member in members if self._stamps.get(member.id)}
        records = self._store.records(finished)[0] if finished else {}  # together, as a remote store is slow
        return {key for key, record in records.items() if stamp(finished[key], record) == self._stamps[key]}

    def sync(self, member: Member, training: bool = False) -> bool:
        """Makes one trial's run equal the store, and returns whether it differed. Then reports a damaged file.

        With `training`, a replacement that more steps may make needless is put off.
        """
        self._stamps.pop(member.id, None)
        self.put_off.discard(member.id)
        with self.alone(member.id):
            runs = self._active_runs(member.id)  # before the store, so that no other driver's update looks ahead of it
            wanted = RunData(member, self._store)
            differed = self._update(member.id, runs, wanted, training and wanted.status == "RUNNING")
        if wanted.damage:
            raise DamagedFile(" ".join(wanted.damage))
        if wanted.status != "SCHEDULED" and member.id not in self.put_off:
            self._stamps[member.id] = wanted.stamp
        return differed

    def _active_runs(self, trial_id: str) -> list[Any]:
        """There are several after an interrupted replacement, a user's restoring, or a tie between two drivers.

        The one to keep comes first, whichever driver asks.
        """
        runs = self.search(f"tags.{TRIAL_TAG} = '{trial_id}'")
        return sorted(runs, key=lambda run: (REPLACED_TAG in run.data.tags, not was_filled(run), run.info.run_id))

    def _update(self, trial_id: str, found: list[Any], wanted: RunData, training: bool) -> bool:
        runs = [LoggedRun(self.client, run, wanted) for run in found]
        if not runs and wanted.status == "SCHEDULED":
            return False
        if not any(run.can_be_updated for run in runs):
            if runs and training and (runs[0].is_only_ahead or self._replacements[trial_id] >= MAX_REPLACEMENTS):
                self.put_off.add(trial_id)
                return False
            self._replacements[trial_id] += bool(runs)
            self._before_writing()
            create_run(self.client, self.experiment_id, wanted)
            # Of two drivers that each made a run, at least one now sees both.
            runs = [LoggedRun(self.client, run, wanted) for run in self._active_runs(trial_id)]
        if (kept := next((run for run in runs if run.can_be_updated), None)) is None:
            self.put_off.add(trial_id)  # another driver has filled the new run from a later state of the store
            return True
        if len(runs) > 1 or kept.needs_update:
            self._before_writing()
            if not all(run.retire(kept.id, self.server) for run in runs if run is not kept):
                self.put_off.add(trial_id)
                return True
            kept.update()
        return len(runs) > 1 or not kept.is_equal

    def _digests(self, stamps: Mapping[str, str]) -> tuple[str | None, str]:
        """The noted one, and that of `stamps`. The experiment's time changes when it is restored, with deleted runs."""
        experiment = self.client.get_experiment(self.experiment_id)
        return experiment.tags.get(FINISHED_TAG), fingerprint([experiment.last_update_time, stamps])

    def _before_writing(self) -> None:
        """The store may yet return to the state that the digest describes, while the runs no longer have it."""
        if not self._has_written:
            self.client.set_experiment_tag(self.experiment_id, FINISHED_TAG, "unknown")
            self._has_written = True

    def note_stamps(self) -> None:
        """Lets the next `behind` do without listing the runs, if the store is then as it is now."""
        noted, digest = self._digests(self._stamps)
        if noted != digest:
            self.client.set_experiment_tag(self.experiment_id, FINISHED_TAG, digest)
        self._has_written = False
