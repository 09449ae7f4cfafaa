"""Comparing one run with what the store has, and writing the difference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np

from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.format import DamagedFile
from robust_rllib.store.records import Failure, Member, Record
from robust_rllib.store.store import Store
from robust_rllib.store.trials import Curve
from robust_rllib.tracking import content
from robust_rllib.tracking.content import SPEED, Point
from robust_rllib.tracking.ledger import LEDGER_TAG, REPLACED_TAG, STEPS_TAG, Ledger, root

_METRICS, _PARAMETERS = 800, 90  # per call; MLflow allows 1,000 values of all kinds, and 100 parameters

#: Name, step and value. A point's time is left out, since a step that is repeated exactly needs no new run.
Value = tuple[str, int, float]


def _values(points: Iterable[Point]) -> list[Value]:
    return sorted({(name, step, value) for name, value, _, step in points})


def log(
    client: Any, run_id: str, params: Mapping[str, str], points: Sequence[Point], tags: Mapping[str, str] = {}
) -> None:
    """The tags go with the last batch, since they say that the rest has arrived."""
    from mlflow.entities import Metric, Param, RunTag  # only after `Server.client` has set the environment

    metrics, parameters = list(starmap(Metric, points)), list(starmap(Param, params.items()))
    while len(metrics) > _METRICS or len(parameters) + len(tags) > max(_PARAMETERS, len(tags)):
        client.log_batch(run_id, metrics[:_METRICS], parameters[:_PARAMETERS])
        metrics, parameters = metrics[_METRICS:], parameters[_PARAMETERS:]
    client.log_batch(run_id, metrics, parameters, list(starmap(RunTag, tags.items())))


def shows_record(run: Any, member: Member, record: Record) -> bool:
    """Whether a run is that of a finished trial, in all but its curves."""
    info, data, ledger = run.info, run.data, Ledger.of(run)
    if (info.status, info.end_time) != ("FINISHED", int(record.finished_at * 1000)):
        return False
    if LEDGER_TAG in data.tags:
        return ledger.stamp == content.stamp(member, record)
    tags = content.tags(member, record, None)
    parameters = content.comparable(data.params, content.parameters(member, record))
    return (
        info.run_name == member.name[:250]
        and all(content.legal_name(axis) in data.params for axis in member.labels)
        and all(parameters.get(name, value) == value for name, value in data.params.items())
        and all(data.metrics.get(name) == value for name, value, *_ in content.final_points(record))
        and all((data.tags.get(name) or None) == tags.get(name) for name in {*ledger.tags, *tags} - {STEPS_TAG})
    )


class Wanted:
    """A trial's run as the store has it now. A damaged file counts as absent."""

    def __init__(self, member: Member, store: Store) -> None:
        self.damage: list[str] = []
        record, curve = None, Curve()
        try:
            record = store.record(member.id)  # before the curve, which is whole once the record exists
        except DamagedFile as error:
            self.damage.append(str(error))
        failure = None if record else Failure(message=self.damage[0]) if self.damage else store.failure(member.id)
        try:
            curve = store.curve(member.id)
        except DamagedFile as error:
            self.damage.append(str(error))
        steps = curve.get("env_steps", np.empty(0))

        self.name = member.name[:250]
        self.axes = set(map(content.legal_name, member.labels))
        self.status = content.status(record, failure, curve)
        self.stamp = content.stamp(member, record)
        self.parameters = content.parameters(member, record)
        self.tags = content.tags(member, record, failure)
        self.steps = int(steps[-1]) if len(steps) else 0
        self.points = content.curve_points(curve, member.setting["env_steps"])
        self.points += content.final_points(record) if record else []
        self.started_at = int(curve["timestamp"][0] * 1000) if len(steps) else None
        self.ended_at = int(record.finished_at * 1000) if record else None

    def ledger(self, points: Sequence[Point]) -> Ledger:
        """The names that a run with these points has."""
        return Ledger(
            tags=sorted({*self.tags, STEPS_TAG}),
            parameter_roots=sorted(set(map(root, self.parameters))),
            metrics=sorted({name for name, *_ in points}),
        )

    def create(self, client: Any, experiment_id: str) -> Any:
        tags = self.tags | {LEDGER_TAG: self.ledger(self.points).text}
        return client.create_run(experiment_id, self.started_at, tags, self.name)


@dataclass
class Comparison:
    client: Any
    run: Any
    wanted: Wanted

    @cached_property
    def ledger(self) -> Ledger:
        """A run from before ledgers: where it shows the store's labels or attempt, other names are a user's."""
        ledger, info, wanted = Ledger.of(self.run), self.run.info, self.wanted
        if LEDGER_TAG not in self.run.data.tags:
            names = wanted.ledger(wanted.points)
            if info.run_name == wanted.name and wanted.axes <= self.run.data.params.keys():
                ledger.parameter_roots = names.parameter_roots
            if wanted.ended_at and (info.start_time, info.end_time) == (wanted.started_at, wanted.ended_at):
                ledger.metrics = names.metrics
        return ledger

    @cached_property
    def _points(self) -> list[Point]:
        """The speed waits for the record: a resumed or rival attempt would change it, and so cost a new run."""
        with_speed = self.wanted.stamp or SPEED in self.run.data.metrics
        return [point for point in self.wanted.points if with_speed or point[0] != SPEED]

    @cached_property
    def _held(self) -> list[Value]:
        """The mirror's points on the run. They are fetched only if the ledger cannot vouch for them."""
        ledger, named = self.ledger, {name for name, *_ in self._points}
        latest = {
            name: value for name, value in self.run.data.metrics.items() if name in named or ledger.owns_metric(name)
        }
        earlier = [each for each in _values(self._points) if each[0] in latest and each[1] <= ledger.last_step]
        if fingerprint(earlier) == ledger.points and {name: value for name, _, value in earlier} == latest:
            return earlier
        histories = (self.client.get_metric_history(self.run.info.run_id, name) for name in latest)
        return [(point.key, point.step, point.value) for history in histories for point in history]

    @cached_property
    def stale_points(self) -> set[Value]:
        held = set(self._held)
        return held if len(held) < len(self._held) else held.difference(_values(self._points))

    @cached_property
    def _parameters(self) -> dict[str, str]:
        return content.comparable(self.run.data.params, self.wanted.parameters)

    @property
    def _stale_parameters(self) -> bool:
        held, wanted = self.run.data.params, self._parameters
        return any(
            wanted[name] != value if name in wanted else self.ledger.owns_parameter(name)
            for name, value in held.items()
        )

    @property
    def mendable(self) -> bool:
        """MLflow can neither change a parameter nor remove a point."""
        return not (self._stale_parameters or self.stale_points)

    @property
    def only_ahead(self) -> bool:
        """Whether the run agrees with the store as far as the store's curve goes."""
        return not self._stale_parameters and all(step > self.wanted.steps for _, step, _ in self.stale_points)

    @cached_property
    def _missing_points(self) -> list[Point]:
        held = set(self._held)
        return [point for point in self._points if (point[0], point[3], point[1]) not in held]

    @cached_property
    def _missing_parameters(self) -> dict[str, str]:
        return dict(self._parameters.items() - self.run.data.params.items())

    @cached_property
    def _tags(self) -> dict[str, str]:
        return self.wanted.tags | {STEPS_TAG: str(self.wanted.steps)}

    @cached_property
    def _stale_tags(self) -> list[str]:
        return [
            name for name in (*self.ledger.tags, REPLACED_TAG) if name in self.run.data.tags and name not in self._tags
        ]

    @property
    def _wrong_status(self) -> bool:
        info, wanted = self.run.info, self.wanted
        return info.status != wanted.status or wanted.ended_at not in (None, info.end_time)

    @cached_property
    def _final_ledger(self) -> str:
        values = _values(self._points)
        last_step = max((step for _, step, _ in values), default=0)
        vouched = {"points": fingerprint(values), "last_step": last_step, "stamp": self.wanted.stamp}
        return self.wanted.ledger(self._points).model_copy(update=vouched).text

    @property
    def equal(self) -> bool:
        return (
            self.mendable
            and not (self._missing_points or self._missing_parameters or self._stale_tags or self._wrong_status)
            and self._tags.items() <= self.run.data.tags.items()
            and self.run.info.run_name == self.wanted.name
        )

    @property
    def settled(self) -> bool:
        """Equal, and the ledger says so."""
        return self.run.data.tags.get(LEDGER_TAG) == self._final_ledger and self.equal

    def mend(self) -> None:
        """In an order that leaves the ledger true wherever it is interrupted."""
        client, run_id, wanted = self.client, self.run.info.run_id, self.wanted
        for name in self._stale_tags:
            client.delete_tag(run_id, name)
        begun = wanted.ledger(wanted.points).text
        if not self.equal and self.run.data.tags.get(LEDGER_TAG) != begun:
            client.set_tag(run_id, LEDGER_TAG, begun)
        if self.run.info.run_name != wanted.name:
            client.update_run(run_id, name=wanted.name)
        tags = self._tags | {LEDGER_TAG: self._final_ledger}
        log(client, run_id, self._missing_parameters, self._missing_points, tags)
        if self._wrong_status and wanted.status in ("RUNNING", "SCHEDULED"):
            client.update_run(run_id, wanted.status)
        elif self._wrong_status:
            client.set_terminated(run_id, wanted.status, wanted.ended_at)
