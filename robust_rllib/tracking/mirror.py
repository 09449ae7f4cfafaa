"""One study as one MLflow experiment, with exactly one active run per trial."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.format import DamagedFile
from robust_rllib.store.locks import exclusive
from robust_rllib.store.records import Member, Record
from robust_rllib.store.store import Store
from robust_rllib.tracking.artifacts import KIND_TAG, refuse_another_stores, study_location
from robust_rllib.tracking.content import TRIAL_TAG, stamp
from robust_rllib.tracking.ledger import LEDGER_TAG, REPLACED_TAG, STEPS_TAG
from robust_rllib.tracking.replacement import retire
from robust_rllib.tracking.runs import Comparison, Wanted, shows_record
from robust_rllib.tracking.server import Server

FINISHED_TAG = "robust_rllib.finished_runs"  # of the experiment: a digest of its trials' ids and stamps
MAX_REPLACEMENTS = 3  # of a run while its trial trains: rivals on different processors rewrite each other's curve
MAX_UNCHECKED = 200  # runs from before ledgers whose points `run` fetches, at a tenth of a second each
_PAGE = 500  # runs per search, each with all its parameters and metrics


class Mirror:
    """Every method can be interrupted and repeated."""

    def __init__(self, server: Server, store: Store, study: str) -> None:
        self.server, self.client, self._store, self._study = server, server.client(), store, study
        self._run_ids: dict[str, str] = {}
        self._stamps: dict[str, str] = {}  # of the started trials whose runs equal the store
        self._replacements: Counter[str] = Counter()
        self._has_written = False
        #: Trials whose runs were left unequal while they trained.
        self.put_off: set[str] = set()
        with self.alone("experiment"):
            self.experiment_id = self._experiment(server)
            # Restoring an experiment restores every run that it ever had.
            for run in list(self._search(f"tags.`{REPLACED_TAG}` LIKE '%'")):
                self.client.delete_run(run.info.run_id)

    @contextlib.contextmanager
    def alone(self, subject: str) -> Iterator[None]:
        """Keeps other drivers from making a second run, or logging a step again."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a store that cannot be written has no other driver
                stack.enter_context(exclusive(self._store.files, f"mlflow-{self._study}-{subject}"))
            yield

    def _experiment(self, server: Server) -> str:
        experiment = self.client.get_experiment_by_name(self._study)
        if experiment is None:
            artifacts = server.artifact_root and study_location(server.artifact_root, self._study)
            kind = {KIND_TAG: "custom_model_development"}  # else the UI opens in its GenAI mode
            return self.client.create_experiment(self._study, artifacts, kind)
        server.check_location(experiment.artifact_location)
        refuse_another_stores(experiment, self._store.files)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _search(self, query: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], query, max_results=_PAGE, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _listed(self, members: Mapping[str, Member]) -> Iterator[tuple[Member, Any]]:
        for run in self._search(f"tags.{TRIAL_TAG} LIKE '%'"):
            if member := members.get(run.data.tags[TRIAL_TAG]):
                yield member, run

    def _digests(self, stamps: Mapping[str, str]) -> tuple[str | None, str]:
        """The noted one, and that of `stamps`. The experiment's time changes when it is restored, with deleted runs."""
        experiment = self.client.get_experiment(self.experiment_id)
        return experiment.tags.get(FINISHED_TAG), fingerprint([experiment.last_update_time, stamps])

    def note_finished(self) -> None:
        noted, digest = self._digests(self._stamps)
        if noted != digest:
            self.client.set_experiment_tag(self.experiment_id, FINISHED_TAG, digest)
        self._has_written = False

    def has_finished(self, trial_id: str) -> bool:
        return bool(self._stamps.get(trial_id))

    def holds(self, member: Member, record: Record) -> bool:
        return self._stamps.get(member.id) == stamp(member, record)

    def behind(self, members: Mapping[str, Member], records: Mapping[str, Record]) -> set[str]:
        """The trials that may need `sync`, judged without their curves. Listing a large grid's runs is slow too."""
        stamps = {key: stamp(members[key], records.get(key)) for key in self._store.started_ids() & members.keys()}
        listed = Counter[str]()
        noted, digest = self._digests(stamps)
        if noted == digest:
            finished = {key for key in stamps if stamps[key]}
        else:
            finished, unchecked = set[str](), set[str]()
            for member, run in self._listed(members):
                listed[member.id] += 1
                if member.id in stamps and member.id in records and shows_record(run, member, records[member.id]):
                    (finished if LEDGER_TAG in run.data.tags else unchecked).add(member.id)
            finished |= unchecked if len(unchecked) > MAX_UNCHECKED else set()
        self._stamps = {key: stamps[key] for key in finished if listed[key] <= 1}
        return (stamps.keys() | listed.keys()) - self._stamps.keys()

    def differing(self, members: Iterable[Member]) -> list[Member]:
        """The trials that need `sync`, judged by everything that the store has."""
        by_id, listed, equal = {member.id: member for member in members}, Counter[str](), {}
        for member, run in self._listed(by_id):
            listed[member.id] += 1
            wanted = Wanted(member, self._store)
            if not wanted.damage and wanted.status != "SCHEDULED" and Comparison(self.client, run, wanted).settled:
                equal[member.id] = wanted.stamp
        self._stamps = {key: value for key, value in equal.items() if listed[key] == 1}
        differing = (self._store.started_ids() | listed.keys()) - self._stamps.keys()
        return [member for member in by_id.values() if member.id in differing]

    def sync(self, member: Member, training: bool = False) -> bool:
        """Makes one trial's run equal the store, and returns whether it differed. Then reports a damaged file.

        With `training`, a replacement that more steps may make needless is put off.
        """
        self._stamps.pop(member.id, None)
        self.put_off.discard(member.id)
        with self.alone(member.id):
            wanted = Wanted(member, self._store)
            differed = self._update(member.id, wanted, training and wanted.status == "RUNNING")
        if wanted.damage:
            raise DamagedFile(" ".join(wanted.damage))
        if wanted.status != "SCHEDULED" and member.id not in self.put_off:
            self._stamps[member.id] = wanted.stamp
        return differed

    def _active_runs(self, trial_id: str) -> list[Any]:
        """Several only after an interrupted replacement, or if a user restored one. The likeliest heir is first."""
        runs = self._search(f"tags.{TRIAL_TAG} = '{trial_id}'")
        return sorted(runs, key=lambda run: (REPLACED_TAG in run.data.tags, STEPS_TAG not in run.data.tags))

    def _update(self, trial_id: str, wanted: Wanted, training: bool) -> bool:
        if run_id := self._run_ids.get(trial_id) if training else None:  # which saves a search at each checkpoint
            known = Comparison(self.client, self.client.get_run(run_id), wanted)
            if known.run.info.lifecycle_stage == "active" and known.mendable:
                return self._mend(known)
        runs = [Comparison(self.client, run, wanted) for run in self._active_runs(trial_id)]
        if not runs and wanted.status == "SCHEDULED":
            return False
        kept = next((run for run in runs if run.mendable), None)
        if kept is None and runs:
            if training and (runs[0].only_ahead or self._replacements[trial_id] >= MAX_REPLACEMENTS):
                self.put_off.add(trial_id)
                return False
            self._replacements[trial_id] += 1
        if kept is None:
            self._before_writing()
            kept = Comparison(self.client, wanted.create(self.client, self.experiment_id), wanted)
        others = [run for run in runs if run is not kept]
        for other in others:
            self._before_writing()
            retire(other, kept.run, self.server)
        self._run_ids[trial_id] = kept.run.info.run_id
        return self._mend(kept) or bool(others)

    def _mend(self, run: Comparison) -> bool:
        if not run.settled:
            self._before_writing()
            run.mend()
        return not run.equal

    def _before_writing(self) -> None:
        """The store may yet return to the state that the digest describes, while the runs no longer have it."""
        if not self._has_written:
            self.client.set_experiment_tag(self.experiment_id, FINISHED_TAG, "unknown")
            self._has_written = True
