"""One study as one MLflow experiment, with exactly one run per trial."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from itertools import starmap
from typing import Any
from urllib.parse import quote

from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.locks import exclusive
from robust_rllib.store.records import Member
from robust_rllib.store.store import Store
from robust_rllib.tracking.content import curve_points, final_points, parameters
from robust_rllib.tracking.server import Server

TRIAL_TAG = "trial_id"
STEPS_TAG = "robust_rllib.mirrored_steps"
FINISHED_TAG = "robust_rllib.finished_runs"  # of the experiment: a digest of their trials' ids
FORMAT_TAGS = {"robust_rllib.format": "1"}
_PAGE = 500  # runs per search, each with all its parameters and metrics
_BATCH = 800  # metrics per call; MLflow allows 1,000 values of all kinds


class Mirror:
    """Every method can be interrupted and repeated: MLflow drops a point it already has."""

    def __init__(self, server: Server, store: Store, study: str) -> None:
        self.client, self._store, self._study = server.client(), store, study
        self._run_ids: dict[str, str] = {}
        self._synced = False
        with self.alone("experiment"):
            self.experiment_id = self._experiment(server)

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
            artifacts = server.artifact_root and f"{server.artifact_root}/{quote(self._study)}"
            kind = {"mlflow.experimentKind": "custom_model_development"}  # else the UI opens in its GenAI mode
            return self.client.create_experiment(self._study, artifacts, kind)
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

    @cached_property
    def _finished(self) -> set[str]:
        """The trials whose runs need nothing more."""
        runs = self._search(f"tags.{TRIAL_TAG} LIKE '%' and attributes.status = 'FINISHED'")
        return {run.data.tags[TRIAL_TAG] for run in runs}

    def holds(self, trial_ids: set[str]) -> bool:
        """Whether exactly these were last noted as finished. Listing a large grid's runs is slow."""
        return self.client.get_experiment(self.experiment_id).tags.get(FINISHED_TAG) == fingerprint(sorted(trial_ids))

    def note_finished(self) -> None:
        if self._synced:
            self.client.set_experiment_tag(self.experiment_id, FINISHED_TAG, fingerprint(sorted(self._finished)))

    def sync(self, member: Member) -> bool:
        """Brings one trial's run up to date. Returns whether anything was written."""
        self._synced = True
        if member.id in self._finished:
            return False
        with self.alone(member.id):
            if member.id in self._run_ids:
                return self._update(member, self.client.get_run(self._run_ids[member.id]))
            return self._update(member, next(self._search(f"tags.{TRIAL_TAG} = '{member.id}'"), None))

    def _update(self, member: Member, run: Any) -> bool:
        record = self._store.record(member.id)  # before the curve, which is whole once the record exists
        failure = None if record else self._store.failure(member.id)
        curve = self._store.curve(member.id)
        if not (record or failure or curve):
            return False
        if run is None:
            started = int(curve["timestamp"][0] * 1000) if curve else None
            tags = {TRIAL_TAG: member.id} | FORMAT_TAGS
            run = self.client.create_run(self.experiment_id, started, tags, member.name[:250])
        run_id = self._run_ids[member.id] = run.info.run_id
        status = "FINISHED" if record else "RUNNING" if not failure else "KILLED" if failure.stopped_early else "FAILED"
        steps = int(curve["env_steps"][-1]) if curve else 0
        mirrored = int(run.data.tags.get(STEPS_TAG, -1))  # -1 until its parameters are logged

        behind = run.info.status != status or mirrored < steps
        if behind:
            points = curve_points(curve, member.setting["env_steps"], mirrored)
            points += final_points(record) if record else []
            tags = {STEPS_TAG: str(max(mirrored, steps))}
            if failure or run.data.tags.get("error"):
                tags["error"] = failure.message[:5000] if failure else ""
            if record and record.notes:
                tags["notes"] = " ".join(f"It {note}." for note in record.notes)[:5000]
            self._log(run_id, parameters(member) if mirrored < 0 else {}, points, tags)
            if status != "RUNNING":
                self.client.set_terminated(run_id, status, int(record.finished_at * 1000) if record else None)
            elif run.info.status != status:
                self.client.update_run(run_id, status)
        if record:
            self._finished.add(member.id)
        return behind

    def _log(self, run_id: str, params: dict[str, str], points: list[Any], tags: dict[str, str]) -> None:
        """The tags go with the last batch, since they say that the rest has arrived."""
        from mlflow.entities import Metric, Param, RunTag  # only after `Server.client` has set the environment

        metrics = [Metric(*point) for point in points]
        while len(metrics) > _BATCH:
            self.client.log_batch(run_id, metrics[:_BATCH])
            metrics = metrics[_BATCH:]
        self.client.log_batch(
            run_id, metrics, list(starmap(Param, params.items())), list(starmap(RunTag, tags.items()))
        )
