"""The commands that use a trained policy."""

import json
from pathlib import Path
from typing import Annotated

import typer

from robust_rllib.cli.app import (
    DEFAULT_STORAGE,
    Only,
    Seeds,
    Sets,
    Storage,
    TrackingUri,
    app,
    console,
    error_console,
    updating_mlflow,
)
from robust_rllib.errors import InputError

TrialName = Annotated[
    str, typer.Argument(metavar="TRIAL", help="The start of a trial's id, or an EXPERIMENT for its best trial.")
]
UseBest = Annotated[bool, typer.Option("--best", help="The policy that evaluation.keep_best kept, not the last one.")]


@app.command()
def evaluate(
    trial: TrialName,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, as many as in training.")
    ] = None,
    deterministic: Annotated[
        bool | None, typer.Option("--deterministic/--stochastic", help="By default, as the trial was scored.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Of the episodes. The default repeats the recorded ones.")
    ] = None,
    env_kwargs: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Other conditions, over the trial's. Repeatable.")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Cut an episode here. By default, as in training.")
    ] = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Film the first episode, as .mp4 or .gif.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every episode's return as JSON.")] = False,
    trust: Annotated[
        bool, typer.Option("--trust", help="Make the environment that a trial's record names, which may run code.")
    ] = False,
    best: UseBest = False,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Score a trained policy on the environment's own reward, or its true one."""
    from robust_rllib.api.evaluation import Evaluation, warnings_of
    from robust_rllib.api.trained_trial import find_trial
    from robust_rllib.environments.video import check_video_path, prepare_headless_rendering
    from robust_rllib.spec.overrides import keywords_of
    from robust_rllib.store.store import Store

    if video:
        check_video_path(video)
        prepare_headless_rendering()
    store, other_keys = Store(storage), keywords_of("--env-kwargs", env_kwargs or ())
    trained = find_trial(trial, store, seeds, only or (), sets or ())
    evaluation = Evaluation(
        trained,
        store,
        best=best,
        trust=trust,
        env_kwargs=other_keys,
        deterministic=deterministic,
        seed=seed,
        max_steps=max_steps,
    )
    notes = error_console if as_json else console
    notes.print(trained.description)
    scores = evaluation.play(episodes, video)
    for warning in warnings_of(scores):
        notes.print(f"Warning: {warning}")
    if as_json:
        print(json.dumps(evaluation.figures(scores)))
        return
    for line in evaluation.summary(scores):
        console.print(line)
    if video:
        console.print(f"Video of the first episode: {video}")


@app.command()
def export(
    trial: TrialName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, TRIAL_ID.onnx here.")
    ] = None,
    mlflow: Annotated[
        bool, typer.Option("--mlflow", help="Also log it as an MLflow model of the trial's run.")
    ] = False,
    tracking_uri: TrackingUri = None,
    best: UseBest = False,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write a trained policy's deterministic actions as an ONNX model."""
    from robust_rllib.api.trained_trial import find_trial
    from robust_rllib.store.store import Store
    from robust_rllib.tracking.model import log_policy
    from robust_rllib.tracking.server import Server

    store = Store(storage)
    server = Server.choose(tracking_uri, store) if mlflow else None
    trained = find_trial(trial, store, seeds, only or (), sets or ())
    trial_id, model = trained.trial.id, trained.onnx_model(store, best)
    try:
        if output is None:
            output = Path(f"{trial_id}{'-best' if best else ''}.onnx")
            output.unlink(missing_ok=True)  # in a folder that was sent, it may be a link to any file
        output.write_bytes(model.SerializeToString())
    except OSError as error:
        raise InputError(f"{output} cannot be written ({error.strerror}). Choose another --output.") from None
    console.print(trained.description)
    console.print(f"Wrote {output}. It acts as `evaluate --deterministic{' --best' if best else ''}` does.")
    if server:
        with updating_mlflow(server.describe):
            console.print(f"MLflow model: {log_policy(server, store, trial_id, model, best)}")
