"""Retiring a run that cannot be mended, without losing what users added to it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from robust_rllib.tracking.ledger import REPLACED_TAG, STEPS_TAG
from robust_rllib.tracking.runs import Comparison, log
from robust_rllib.tracking.server import Server

EARLIER_TAG = "robust_rllib.earlier_result"  # of a model: its trial's result has changed since it was logged


def retire(old: Comparison, heir: Any, server: Server) -> None:
    """The old run is deleted last, so an interrupted call can be repeated."""
    client, heir = old.client, old.client.get_run(heir.info.run_id)
    _pass_on_values(old, heir)
    _pass_on_artifacts(server, old.run, heir)
    _pass_on_models(old, heir)
    client.set_tag(old.run.info.run_id, REPLACED_TAG, heir.info.run_id)
    client.delete_run(old.run.info.run_id)


def _in_use(heir: Any) -> bool:
    """What it has then stands. Before it is first filled, that may be half of an interrupted copy."""
    return STEPS_TAG in heir.data.tags


def _pass_on_values(old: Comparison, heir: Any) -> None:
    client, data, ledger = old.client, old.run.data, old.ledger
    taken = {*old.wanted.tags, *(heir.data.tags if _in_use(heir) else ())}
    for name, value in data.tags.items():
        if name not in taken and not ledger.owns_tag(name):
            client.set_tag(heir.info.run_id, name, value)
    taken = {*heir.data.params, *old.wanted.parameters}
    params = {name: value for name, value in data.params.items() if not (name in taken or ledger.owns_parameter(name))}
    taken = {name for name, *_ in old.wanted.points}
    points = [
        (name, point.value, point.timestamp, point.step)
        for name in data.metrics
        if not (name in taken or ledger.owns_metric(name))
        for point in client.get_metric_history(old.run.info.run_id, name)
    ]
    log(client, heir.info.run_id, params, points)


def _files(artifacts: Any, folder: str | None = None) -> Iterator[str]:
    for entry in artifacts.list_artifacts(folder):
        yield from _files(artifacts, entry.path) if entry.is_dir else [entry.path]


def _pass_on_artifacts(server: Server, run: Any, heir: Any) -> None:
    source, target = server.artifacts(run.info.artifact_uri), server.artifacts(heir.info.artifact_uri)
    kept = set(_files(target)) if _in_use(heir) else set()
    for name in set(_files(source)) - kept:
        with tempfile.TemporaryDirectory() as copy:
            source.download_artifacts(name, copy)
            target.log_artifact(str(Path(copy, name)), "/".join(PurePosixPath(name).parts[:-1]) or None)


def _pass_on_models(old: Comparison, heir: Any) -> None:
    """A model outlives its source run, which cannot be changed. It becomes an output of the heir."""
    from mlflow.entities import LoggedModelOutput  # only after `Server.client` has set the environment

    client, info = old.client, old.run.info
    models, token = _outputs(client.get_run(info.run_id)), None
    while True:
        page = client.search_logged_models([info.experiment_id], f"source_run_id = '{info.run_id}'", page_token=token)
        models = {model.model_id: 0 for model in page} | models
        if not (token := page.token):
            break
    for model_id in models.keys() - _outputs(heir).keys():
        if old.stale_points and _exists(client, model_id):
            client.set_logged_model_tags(model_id, {EARLIER_TAG: "true"})
        client.log_outputs(heir.info.run_id, [LoggedModelOutput(model_id, models[model_id])])


def _outputs(run: Any) -> dict[str, int]:
    return {output.model_id: output.step for output in run.outputs.model_outputs} if run.outputs else {}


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
