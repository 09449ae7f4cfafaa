"""A trial's run as MLflow has it: how it differs from the store, and how to update or retire it.

MLflow can add to a run, but can neither change a parameter nor remove a point. A run that would need either is
retired, and what users added to it passes to a new run, its heir.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from robust_rllib.spec.trial import fingerprint
from robust_rllib.tracking.run_data import (
    DETERMINISTIC,
    FORMAT_TAGS,
    MAX_TAG,
    SPEED,
    STEPS_TAG,
    TRIAL_TAG,
    Point,
    RunData,
)
from robust_rllib.tracking.server import Server, all_pages

WRITTEN_TAG = "robust_rllib.ledger"  # holds a `Written`
REPLACED_TAG = "robust_rllib.replaced_by"
EARLIER_TAG = "robust_rllib.earlier_result"  # of a model: its trial's result has changed since it was logged
_METRICS, _PARAMETERS = 800, 90  # per call; MLflow allows 1,000 values of all kinds, and 100 parameters

#: Name, step and value. A point's time is left out, since a step that is repeated exactly needs no new run.
Value = tuple[str, int, float]


def _values(points: Iterable[Point]) -> list[Value]:
    return sorted({(name, step, value) for name, value, _, step in points})


def _root(parameter: str) -> str:
    return parameter.partition(".")[0]


class Written(BaseModel):
    """What this package wrote on a run. Anything else there is a user's."""

    tags: list[str]
    # None where the names are not known, and none counts as a user's.
    parameter_roots: list[str] | None = None
    metrics: list[str] | None = None
    # These three are empty until an update is complete.
    points: str = ""  # a digest of them, which saves fetching them
    last_step: int = 0
    stamp: str = ""

    @classmethod
    def begun(cls, wanted: RunData) -> Self:
        return cls(
            tags=sorted(wanted.tags),
            parameter_roots=sorted(set(map(_root, wanted.parameters))),
            metrics=sorted({name for name, *_ in wanted.points}),
        )

    @classmethod
    def complete(cls, wanted: RunData) -> Self:
        values = _values(wanted.points)
        last_step = max((step for _, step, _ in values), default=0)
        digests = {"points": fingerprint(values), "last_step": last_step, "stamp": wanted.stamp}
        return cls.begun(wanted).model_copy(update=digests)

    @classmethod
    def on(cls, run: Any) -> Self | None:
        """None for a run of the first release, which did not say."""
        try:
            return cls.model_validate_json(run.data.tags.get(WRITTEN_TAG, ""))
        except ValidationError:
            return None

    @classmethod
    def by_first_release(cls, run: Any, wanted: RunData) -> Self:
        """Where the run has the store's labels, other parameters are a user's. So are metrics, for the same attempt."""
        info, data, today = run.info, run.data, cls.begun(wanted)
        same_labels = info.run_name == wanted.name and wanted.axes <= data.params.keys()
        has_no_other_result = "return" not in data.metrics or (wanted.ended_at and info.end_time == wanted.ended_at)
        same_attempt = info.start_time == wanted.started_at and has_no_other_result
        notes = ["notes"] if data.tags.get("notes", "").startswith("It ") else []
        return cls(
            tags=[TRIAL_TAG, STEPS_TAG, *FORMAT_TAGS, "error", *notes],
            parameter_roots=today.parameter_roots if same_labels else None,
            metrics=today.metrics if same_attempt else None,
        )

    @property
    def text(self) -> str:
        text = self.model_dump_json()
        return text if len(text) <= MAX_TAG else self.model_dump_json(exclude={"parameter_roots", "metrics"})


def create_run(client: Any, experiment_id: str, wanted: RunData) -> None:
    """An empty one, for `LoggedRun.update` to fill."""
    tags = {TRIAL_TAG: wanted.tags[TRIAL_TAG], WRITTEN_TAG: Written.begun(wanted).text}
    client.create_run(experiment_id, wanted.started_at, tags, wanted.name)


def was_filled(run: Any) -> bool:
    return STEPS_TAG in run.data.tags


class LoggedRun:
    """`tags`, `parameters` and `points` are this package's part of the run, to set beside `wanted`'s."""

    def __init__(self, client: Any, run: Any, wanted: RunData) -> None:
        self.client, self.run, self.id, self.wanted = client, run, run.info.run_id, wanted
        written, data = Written.on(run) or Written.by_first_release(run, wanted), run.data

        own_tags = {*wanted.tags, *written.tags, REPLACED_TAG}
        self.tags = {name: value for name, value in data.tags.items() if name in own_tags}

        roots = written.parameter_roots
        self.parameters = {
            name: value
            for name, value in data.params.items()
            if name in wanted.parameters or roots is None or _root(name) in roots
        }
        if self.parameters.get(DETERMINISTIC) == "null":  # as both releases logged it, which is not worth a new run
            del self.parameters[DETERMINISTIC]
            if DETERMINISTIC in wanted.parameters:
                self.parameters[DETERMINISTIC] = wanted.parameters[DETERMINISTIC]

        named = data.metrics if written.metrics is None else written.metrics
        self._metrics = data.metrics.keys() & {*named, *(name for name, *_ in wanted.points), SPEED}
        self.points = self._read_points(written)
        held = set(self.points)
        has_repeats = len(held) < len(self.points)
        self.stale_points = held if has_repeats else held.difference(_values(wanted.points))

    def _read_points(self, written: Written) -> list[Value]:
        """They are fetched only if the digest does not show them to be the start of the store's."""
        names = self._metrics if self.wanted.stamp else self._metrics - {SPEED}  # the first release logged it early
        latest = {name: self.run.data.metrics[name] for name in names}
        start = [each for each in _values(self.wanted.points) if each[0] in names and each[1] <= written.last_step]
        if fingerprint(start) == written.points and {name: value for name, _, value in start} == latest:
            return start
        return sorted((name, step, value) for name, value, _, step in self._histories(names))

    def _histories(self, names: Iterable[str]) -> list[Point]:
        points = (point for name in names for point in self.client.get_metric_history(self.id, name))
        return [(point.key, point.value, point.timestamp, point.step) for point in points]

    @property
    def _has_wanted_parameters_only(self) -> bool:
        return self.parameters.items() <= self.wanted.parameters.items()

    @property
    def can_be_updated(self) -> bool:
        return self._has_wanted_parameters_only and not self.stale_points

    @property
    def is_only_ahead(self) -> bool:
        """Whether the run agrees with the store as far as the store's curve goes."""
        return self._has_wanted_parameters_only and all(step > self.wanted.steps for _, step, _ in self.stale_points)

    @property
    def _has_status(self) -> bool:
        return self.run.info.status == self.wanted.status and self.wanted.ended_at in (None, self.run.info.end_time)

    @property
    def is_equal(self) -> bool:
        wanted = self.wanted
        held = self.run.info.run_name, self.tags, self.parameters, self.points
        return self._has_status and held == (wanted.name, wanted.tags, wanted.parameters, _values(wanted.points))

    @property
    def needs_update(self) -> bool:
        """An equal run needs one too if its tag does not yet say so."""
        return not self.is_equal or self.run.data.tags.get(WRITTEN_TAG) != Written.complete(self.wanted).text

    def update(self) -> None:
        """Adds what is missing, in an order that leaves `Written` true wherever it is interrupted."""
        client, wanted = self.client, self.wanted
        for name in self.tags.keys() - wanted.tags.keys():
            client.delete_tag(self.id, name)
        if self.run.data.tags.get(WRITTEN_TAG) != (begun := Written.begun(wanted).text):
            client.set_tag(self.id, WRITTEN_TAG, begun)
        if self.run.info.run_name != wanted.name:
            client.update_run(self.id, name=wanted.name)
        held = set(self.points)
        points = [point for point in wanted.points if (point[0], point[3], point[1]) not in held]
        parameters = dict(wanted.parameters.items() - self.parameters.items())
        _log(client, self.id, parameters, points, wanted.tags | {WRITTEN_TAG: Written.complete(wanted).text})
        if self._has_status:
            return
        if wanted.status in ("RUNNING", "SCHEDULED"):
            client.update_run(self.id, wanted.status)
        else:
            client.set_terminated(self.id, wanted.status, wanted.ended_at)

    def retire(self, heir_id: str, server: Server) -> bool:
        """Passes on what users added. This run is deleted last, so an interrupted call can be repeated.

        Returns False, and keeps this run, if a driver on another machine has meanwhile retired the heir.
        """
        client, data, heir = self.client, self.run.data, self.client.get_run(heir_id)
        if heir.info.lifecycle_stage == "deleted":
            return False
        # What a filled heir has stands. What an empty one has may be half of an interrupted copy.
        kept_tags = heir.data.tags.keys() if was_filled(heir) else set()
        for name in data.tags.keys() - {*self.tags, *kept_tags, WRITTEN_TAG, "mlflow.runName"}:
            client.set_tag(heir_id, name, data.tags[name])
        names = data.params.keys() - {*self.parameters, *heir.data.params, DETERMINISTIC}
        points = self._histories(data.metrics.keys() - self._metrics)
        _log(client, heir_id, {name: data.params[name] for name in names}, points, {})
        _copy_artifacts(server, self.run, heir)
        _link_models(client, client.get_run(self.id), heir, result_changed=bool(self.stale_points))
        if client.get_run(heir_id).info.lifecycle_stage == "deleted":  # copying artifacts takes long
            return False
        client.set_tag(self.id, REPLACED_TAG, heir_id)
        client.delete_run(self.id)
        return True


def _log(
    client: Any, run_id: str, parameters: Mapping[str, str], points: Sequence[Point], tags: Mapping[str, str]
) -> None:
    """The tags go with the last batch, since they say that the rest has arrived."""
    from mlflow.entities import Metric, Param, RunTag  # only after `Server.client` has set the environment

    metrics, params = list(starmap(Metric, points)), list(starmap(Param, parameters.items()))
    while len(metrics) > _METRICS or len(params) + len(tags) > max(_PARAMETERS, len(tags)):
        client.log_batch(run_id, metrics[:_METRICS], params[:_PARAMETERS])
        metrics, params = metrics[_METRICS:], params[_PARAMETERS:]
    client.log_batch(run_id, metrics, params, list(starmap(RunTag, tags.items())))


def _files(artifacts: Any, folder: str | None = None) -> Iterator[str]:
    for entry in artifacts.list_artifacts(folder):
        yield from _files(artifacts, entry.path) if entry.is_dir else [entry.path]


def _copy_artifacts(server: Server, run: Any, heir: Any) -> None:
    source, target = server.artifacts(run.info.artifact_uri), server.artifacts(heir.info.artifact_uri)
    kept = set(_files(target)) if was_filled(heir) else set()
    for name in set(_files(source)) - kept:
        with tempfile.TemporaryDirectory() as copy:
            source.download_artifacts(name, copy)
            target.log_artifact(str(Path(copy, name)), "/".join(PurePosixPath(name).parts[:-1]) or None)


def _output_steps(run: Any) -> dict[str, int]:
    return {output.model_id: output.step for output in run.outputs.model_outputs} if run.outputs else {}


def _link_models(client: Any, run: Any, heir: Any, result_changed: bool) -> None:
    """A model outlives its source run, which cannot be changed. It becomes an output of the heir."""
    from mlflow.entities import LoggedModelOutput

    search = partial(client.search_logged_models, [run.info.experiment_id], f"source_run_id = '{run.info.run_id}'")
    steps = {model.model_id: 0 for model in all_pages(search)} | _output_steps(run)
    for model_id in steps.keys() - _output_steps(heir).keys():
        if result_changed and _exists(client, model_id):
            client.set_logged_model_tags(model_id, {EARLIER_TAG: "true"})
        client.log_outputs(heir.info.run_id, [LoggedModelOutput(model_id, steps[model_id])])


def _exists(client: Any, model_id: str) -> bool:
    """A run still lists a model that was deleted."""
    from mlflow import MlflowException

    try:
        client.get_logged_model(model_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
    return True
