"""Writing a stored policy as an ONNX model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.api.mirroring import choose_server, updating
from robust_rllib.api.trained_trial import find_trial
from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.store.store import Store
from robust_rllib.tracking.model import log_policy


@dataclass(frozen=True, repr=False)
class Exported(Shown):
    """What `export` returns. It prints as `robust-rllib export` does, and serves as the file's path."""

    path: Path
    trial_id: str
    description: str
    best: bool
    model_uri: str | None  # in MLflow

    def __fspath__(self) -> str:
        return str(self.path)

    def show(self, console: Console) -> None:
        console.print(self.description)
        console.print(f"Wrote {self.path}. It acts as `evaluate --deterministic{' --best' * self.best}` does.")
        if self.model_uri:
            console.print(f"MLflow model: {self.model_uri}")


@without_secrets()
def export(
    trial: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    output: str | os.PathLike[str] | None = None,
    mlflow: bool = False,
    tracking_uri: str | None = None,
    best: bool = False,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> Exported:
    """Writes a trained policy's deterministic actions as an ONNX model, which needs only a runtime.

    Args:
        trial: The first characters of a trial's id. Or an experiment, for the best seed of its best cell: a path, a
            bundled name, a dict, or the name of a study in the store.
        storage: The folder or `s3://` address where the results are kept.
        output: The file to write. By default it is `TRIAL_ID.onnx` in the working folder.
        mlflow: Whether to log it as an MLflow model of the trial's run too.
        tracking_uri: Of MLflow. By default it is `MLFLOW_TRACKING_URI`, or else a database in the store.
        best: Whether to take the policy that `evaluation.keep_best` kept, and not the last one.
        seeds: With an experiment, the number of seeds that it was run with.
        only: With an experiment, choices of cells, such as `"method=DRC"`.
        sets: With an experiment, the changes that it was run with, such as `"env_steps=4000"`.

    Returns:
        What was written. It has the `path`, the `trial_id`, and with `mlflow` the `model_uri`.

    Raises:
        InputError: If there is no such trial, or the file cannot be written.
        OSError: If MLflow cannot be reached or written.

    Example:
        After `run("quickstart")`:

        >>> from robust_rllib import export
        >>> export("quickstart", output="policy.onnx").trial_id  # doctest: +SKIP
    """
    store = Store(os.fspath(storage))
    server = choose_server(tracking_uri, store) if mlflow else None
    trained = find_trial(trial, store, seeds, only, sets)
    trained.warn()
    trial_id, model, model_uri = trained.trial.id, trained.onnx_model(store, best), None
    path = Path(output or f"{trial_id}{'-best' * best}.onnx").expanduser()
    try:
        if not output:
            path.unlink(missing_ok=True)  # in a folder that was sent, it may be a link to any file
        path.write_bytes(model.SerializeToString())
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another --output.") from None
    if server:
        with updating(server):
            model_uri = log_policy(server, store, trial_id, model, best)
    return Exported(path, trial_id, trained.description, best, model_uri)
