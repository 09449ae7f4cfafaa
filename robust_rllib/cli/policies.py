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
)

TrialName = Annotated[
    str, typer.Argument(metavar="TRIAL", help="The start of a trial's id, or an EXPERIMENT for its best trial.")
]
UseBest = Annotated[bool, typer.Option("--best", help="The policy that evaluation.keep_best kept, not the last one.")]


@app.command()
def evaluate(
    trial: TrialName,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many to play. By default, as the trial was scored.")
    ] = None,
    deterministic: Annotated[
        bool | None, typer.Option("--deterministic/--stochastic", help="By default, as the trial was scored.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The episodes' seed. The default repeats the recorded ones.")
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
    """Score a trained policy on the environment's own reward, or its true one.

    The best trial was chosen on its recorded episodes, so give another --seed for a fair score.

    Making an environment runs its code, and anyone can have written a record. So with an id or a study's name, it makes
    only Gymnasium's own tasks and those that an experiment file in the working folder names, unless you give --trust.

    MP4 files and the classic-control tasks need the extra `video`. Without a screen, MuJoCo draws through EGL (on
    Debian, libegl1 and libgl1-mesa-dri).
    """
    from robust_rllib.api.evaluation import evaluate
    from robust_rllib.spec.overrides import keywords_of

    evaluation = evaluate(
        trial,
        storage,
        episodes=episodes,
        deterministic=deterministic,
        seed=seed,
        env_kwargs=keywords_of("--env-kwargs", env_kwargs or ()),
        max_steps=max_steps,
        video=video,
        trust=trust,
        best=best,
        seeds=seeds,
        only=only or (),
        sets=sets or (),
    )
    if as_json:
        evaluation.show_notes(error_console)
        print(json.dumps(evaluation.summary))
    else:
        evaluation.show(console)


@app.command()
def export(
    trial: TrialName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The file. By default, TRIAL_ID.onnx here.")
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
    """Write a trained policy's deterministic actions as an ONNX model.

    The input `observations` is float32 of shape (rows, values), in the environment's units and after its wrappers.
    Flatten any other kind with `gymnasium.spaces.flatten`. The output `actions` has a row of what `env.step` takes for
    each. PPO's recorded return is of its sampling policy, so run `evaluate --deterministic` before you deploy one.
    """
    from robust_rllib.api.exporting import export

    export(
        trial,
        storage,
        output=output,
        mlflow=mlflow,
        tracking_uri=tracking_uri,
        best=best,
        seeds=seeds,
        only=only or (),
        sets=sets or (),
    ).show(console)
