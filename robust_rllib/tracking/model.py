"""An exported policy as an MLflow model, linked to its trial's run."""

import tempfile
from pathlib import Path
from typing import Any

import onnx

from robust_rllib.errors import InputError
from robust_rllib.policy.encoder import without_telemetry
from robust_rllib.store.store import Store
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.run_data import STEPS_TAG, TRIAL_TAG
from robust_rllib.tracking.server import Server


def log_policy(server: Server, store: Store, trial_id: str, model: onnx.ModelProto, best: bool = False) -> str:
    """Logs it in the first study that has the trial. Returns the model's URI."""
    found = ((study, member) for study in store.studies() for member in store.members(study) if member.id == trial_id)
    if not (first := next(found, None)):
        raise InputError(f"no study in the store lists trial {trial_id}. Run its experiment again, or drop --mlflow.")
    study, member = first
    mirror = Mirror(server, store, study)
    mirror.sync(member)
    client, experiment_id = mirror.client, mirror.experiment_id
    (run,) = mirror.search(f"tags.{TRIAL_TAG} = '{trial_id}'")

    from mlflow.entities import LoggedModelOutput  # only after `Server.client` has set the environment
    from mlflow.models import ModelSignature
    from mlflow.onnx import save_model

    without_telemetry()  # MLflow loads the model to check it
    with tempfile.TemporaryDirectory() as parent:
        folder = str(Path(parent, "model"))
        save_model(
            model,
            folder,
            signature=ModelSignature(_schema(model.graph.input[0]), _schema(model.graph.output[0])),
            pip_requirements=["onnx", "onnxruntime"],
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
        )
        name = f"{'best-' if best else ''}policy-{trial_id}"
        logged = client.create_logged_model(experiment_id, name, run.info.run_id, {TRIAL_TAG: trial_id})
        server.artifacts(logged.artifact_location).log_artifacts(folder)
    client.log_outputs(run.info.run_id, [LoggedModelOutput(logged.model_id, int(run.data.tags[STEPS_TAG]))])
    return client.finalize_logged_model(logged.model_id, "READY").model_uri


def _schema(value: onnx.ValueInfoProto) -> Any:
    from mlflow.types import Schema, TensorSpec

    tensor = value.type.tensor_type
    shape = [dimension.dim_value or -1 for dimension in tensor.shape.dim]
    return Schema([TensorSpec(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape, value.name)])
