"""The commands that use a trained policy."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from robust_rllib.errors import InputError, NonFiniteError

if TYPE_CHECKING:
    from robust_rllib.environments.checked_env import CheckedEnv
    from robust_rllib.policy.policy import Policy
    from robust_rllib.spec.trial import EnvironmentSettings

TrialName = Annotated[
    str, typer.Argument(metavar="TRIAL", help="The start of a trial's id, or an EXPERIMENT for its best trial.")
]
UseBest = Annotated[bool, typer.Option("--best", help="The policy that evaluation.keep_best kept, not the last one.")]


def _environment(policy: "Policy", settings: "EnvironmentSettings") -> "CheckedEnv":
    from robust_rllib.environments.factory import make_env

    try:
        env = make_env(settings)
    except InputError as error:
        raise InputError(f"'{settings.env}': {error}") from None
    except Exception as error:  # making an environment runs the user's code
        raise InputError(
            f"the environment '{settings.env}' cannot be made ({type(error).__name__}: {error}). "
            "Check its env_kwargs, install what it needs, or run this from the folder that holds its module."
        ) from None
    if env.observation_space.shape != (policy.inputs,) or env.action_space != policy.actions.space:
        env.close()
        raise InputError(
            f"'{settings.env}' has other observations or actions than in training. Use that version and those keys."
        )
    return env


def _trusted(trial: Any) -> dict[str, int]:
    return {"trusted_rewards": used.count} if (used := getattr(trial, "trusted", None)) else {}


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
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="VideoRecorder the first episode, as .mp4 or .gif.")
    ] = None,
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
    from robust_rllib.cli.trial_choice import choose_trial
    from robust_rllib.cli.trusting import trusted_environment
    from robust_rllib.environments.factory import constructor_of
    from robust_rllib.environments.video import VideoRecorder, check_video_path, prepare_headless_rendering
    from robust_rllib.policy.evaluation import evaluate as play
    from robust_rllib.policy.policy import SAMPLED_HEADS
    from robust_rllib.report.text import counted, mean_and_error, number
    from robust_rllib.spec.overrides import keywords_of
    from robust_rllib.spec.secrets import has_mask, masked
    from robust_rllib.spec.settings import parse, refuse_bare_words, under
    from robust_rllib.spec.trial import Setting
    from robust_rllib.store.records import CONTRADICTED, PARTLY_ESTIMATED, Record
    from robust_rllib.store.store import Store

    if video:
        check_video_path(video)
        prepare_headless_rendering()
    store, other_keys = Store(storage), keywords_of("--env-kwargs", env_kwargs or ())
    choice = choose_trial(trial, store, seeds, only or (), sets or ())
    record, policy = choice.trial, choice.policy(store, best)
    setting = choice.own_setting or parse(Setting, record.setting)
    scored_in = setting.evaluation_environment if choice.own_setting else trusted_environment(setting, store, trust)
    conditions = scored_in.environment(other_keys)
    if has_mask(keys := conditions.model_dump(mode="json")):
        raise InputError("the store holds a secret of this trial only masked. Give it with --env-kwargs KEY=VALUE.")
    masked(keys)  # so that no message quotes one
    if any(":" in name for name in (conditions.env, *(each.type for each in conditions.wrappers))):
        sys.path += map(str, choice.module_folders)
    if deterministic is None:
        deterministic = (
            record.scored_deterministically if isinstance(record, Record) else setting.deterministic_evaluation
        )
    if deterministic is None:
        deterministic = policy.head not in SAMPLED_HEADS
    manner: dict[str, Any] = {"deterministic": deterministic, "seed": record.seed if seed is None else seed}
    missing = not setting.true_reward and setting.corrector is not None  # so that none need be imported
    (error_console if as_json else console).print(choice.description)
    limit = max_steps or setting.evaluation.max_steps
    try:
        with _environment(policy, conditions) as env:
            with under("--env-kwargs"):
                refuse_bare_words(other_keys, constructor_of(env))
            scores = play(
                policy,
                env,
                episodes=episodes or setting.evaluation.episodes,
                max_steps=limit,
                missing=missing,
                **manner,
            )
        if video:
            env = _environment(policy, conditions.environment({"render_mode": "rgb_array"}))
            with env, VideoRecorder(env, video) as film:
                play(policy, env, episodes=1, max_steps=limit, missing=missing, after_step=film.add_frame, **manner)
    except NonFiniteError as error:
        raise InputError(f"'{setting.env}' gave a {error}. Mend the environment.") from None
    returns = scores.returns
    if scores.cut:
        (error_console if as_json else console).print(
            f"Warning: {counted(scores.cut, 'episode')} had not ended after {scores.limit:,} steps, and count up to "
            "there. --max-steps sets that limit."
        )
    if scores.missing:
        (error_console if as_json else console).print(
            f"Warning: the reward was missing on {counted(scores.missing, 'step')}, and counts as its episode's mean. "
            f"So the return is an estimate, with {scores.missing_share:.1%} of it filled in."
        )
    recorded = record.marks(outdated=False) if isinstance(record, Record) else []
    marks = [PARTLY_ESTIMATED] * bool(scores.missing) + [CONTRADICTED] * (CONTRADICTED in recorded and not other_keys)
    if as_json:
        figures = {"return": sum(returns) / len(returns), "returns": returns, "cut_episodes": scores.cut}
        figures |= {"marks": marks} if marks else {}
        figures |= {"missing_share": scores.missing_share} if scores.missing else {}
        print(json.dumps({"trial_id": record.id, **manner, **figures, **_trusted(record)}))
        return
    kind = "deterministic" if deterministic else "stochastic"
    measure = " (mean ± standard error)" if len(returns) > 1 else ""
    measure += "".join(f", {mark}" for mark in marks)
    console.print(f"Return over {counted(len(returns), f'{kind} episode')}: {mean_and_error(returns)}{measure}.")
    elsewhere = ", in the trial's own conditions" if other_keys or max_steps else ""
    elsewhere += f" ({PARTLY_ESTIMATED})" if PARTLY_ESTIMATED in recorded else ""
    if best and isinstance(record, Record) and record.best:
        console.print(
            f"Recorded at step {record.best.env_steps:,}{elsewhere}: {number(record.best.score)}. It was chosen on "
            "those episodes, so use another --seed for a fair score."
        )
    elif choice.score is not None:
        console.print(f"Recorded at the end of training{elsewhere}: {number(choice.score)}.")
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
    from robust_rllib.cli.trial_choice import choose_trial
    from robust_rllib.policy.export import to_onnx
    from robust_rllib.store.store import Store
    from robust_rllib.tracking.model import log_policy
    from robust_rllib.tracking.server import Server

    store = Store(storage)
    server = Server.choose(tracking_uri, store) if mlflow else None
    choice = choose_trial(trial, store, seeds, only or (), sets or ())
    record = choice.trial
    about = {"trial_id": record.id, "env": record.setting["env"], "setting": json.dumps(record.setting)}
    about |= {name: str(count) for name, count in _trusted(record).items()}
    about |= {"policy": "best"} if best else {}
    policy = choice.policy(store, best)
    with choice.blaming_the_policy(store, best):
        model = to_onnx(policy, about)
    try:
        if output is None:
            output = Path(f"{record.id}{'-best' if best else ''}.onnx")
            output.unlink(missing_ok=True)  # in a folder that was sent, it may be a link to any file
        output.write_bytes(model.SerializeToString())
    except OSError as error:
        raise InputError(f"{output} cannot be written ({error.strerror}). Choose another --output.") from None
    console.print(choice.description)
    console.print(f"Wrote {output}. It acts as `evaluate --deterministic{' --best' if best else ''}` does.")
    if server:
        with updating_mlflow(server.describe):
            console.print(f"MLflow model: {log_policy(server, store, record.id, model, best)}")
