"""Scoring a stored policy, and wording the result."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.api.environments import make_for, safe_environment
from robust_rllib.api.trained_trial import TrainedTrial, find_trial
from robust_rllib.environments.factory import constructor_of
from robust_rllib.environments.video import VideoRecorder, check_video_path, prepare_headless_rendering
from robust_rllib.errors import InputError, NonFiniteError, ResultWarning
from robust_rllib.policy import evaluation
from robust_rllib.policy.evaluation import Scores
from robust_rllib.policy.policy import SAMPLED_HEADS, Policy
from robust_rllib.reporting.text import counted, mean_and_error, number
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.settings import Count, Data, Settings, Whole, parse, refuse_bare_words, under
from robust_rllib.spec.trial import EnvironmentSettings, Setting
from robust_rllib.store.records import ALARMED, CONTRADICTED, PARTLY_ESTIMATED
from robust_rllib.store.store import Store


class _Options(Settings):
    """One that is None is as the trial was scored."""

    episodes: Count | None
    deterministic: bool | None
    seed: Annotated[Whole, Field(ge=0)] | None
    max_steps: Count | None
    env_kwargs: dict[str, Data]
    best: bool
    trust: bool
    video: Path | None


def _conditions(trained: TrainedTrial, setting: Setting, store: Store, options: _Options) -> EnvironmentSettings:
    """The environment to play in, whose modules can then be imported."""
    is_own = trained.own_setting is not None
    scored_in = setting.evaluation_environment if is_own else safe_environment(setting, store, options.trust)
    conditions = scored_in.environment(options.env_kwargs)
    if has_mask(keys := conditions.model_dump(mode="json")):
        raise InputError("the store holds a secret of this trial only masked. Give it with --env-kwargs KEY=VALUE.")
    masked(keys)  # so that no message quotes one
    if any(":" in name for name in (conditions.env, *(each.type for each in conditions.wrappers))):
        sys.path += [folder for folder in map(str, trained.module_folders) if folder not in sys.path]
    return conditions


class Evaluation(Shown):
    """What `evaluate` returns. It prints as `robust-rllib evaluate` does.

    Attributes:
        returns: The return of each episode.
        summary: What `evaluate --json` prints, with their mean as `return`.
    """

    def __init__(self, trained: TrainedTrial, store: Store, options: _Options) -> None:
        self._trained, self._options = trained, options
        policy, record = trained.policy(store, options.best), trained.record
        setting = trained.own_setting or parse(Setting, trained.trial.setting)
        deterministic = options.deterministic
        if deterministic is None:
            deterministic = record.deterministic if record else setting.deterministic_evaluation
        self._deterministic = policy.head not in SAMPLED_HEADS if deterministic is None else deterministic
        self._seed = trained.trial.seed if options.seed is None else options.seed
        self._recorded_marks = record.marks(outdated=False) if record else []
        self._scores = self._play(policy, setting, _conditions(trained, setting, store, options))
        self.returns: list[float] = self._scores.returns
        self.summary: dict[str, Any] = self._figures()

    def _play(self, policy: Policy, setting: Setting, conditions: EnvironmentSettings) -> Scores:
        """Scores the episodes, and then films the first of them again."""
        options = self._options
        play = partial(
            evaluation.evaluate,
            policy,
            deterministic=self._deterministic,
            seed=self._seed,
            max_steps=options.max_steps or setting.evaluation.max_steps,
            missing=not setting.true_reward and setting.corrector is not None,  # so that none need be imported
        )
        try:
            with make_for(policy, conditions) as env:
                with under("--env-kwargs"):
                    refuse_bare_words(options.env_kwargs, constructor_of(env))
                scores = play(env, episodes=options.episodes or setting.evaluation.episodes)
            if options.video:
                env = make_for(policy, conditions.environment({"render_mode": "rgb_array"}))
                with env, VideoRecorder(env, options.video) as film:
                    play(env, episodes=1, after_step=film.add_frame)
        except NonFiniteError as error:
            raise InputError(f"'{setting.env}' gave a {error}. Mend the environment.") from None
        return scores

    def _marks(self) -> list[str]:
        of_the_readings = (CONTRADICTED, ALARMED) if not self._options.env_kwargs else ()
        recorded = [mark for mark in of_the_readings if mark in self._recorded_marks]
        return [PARTLY_ESTIMATED] * bool(self._scores.missing) + recorded

    def _figures(self) -> dict[str, Any]:
        scores = self._scores
        figures = {
            "trial_id": self._trained.trial.id,
            "deterministic": self._deterministic,
            "seed": self._seed,
            "return": sum(scores.returns) / len(scores.returns),
            "returns": scores.returns,
            "cut_episodes": scores.cut,
        }
        if marks := self._marks():
            figures["marks"] = marks
        if scores.missing:
            figures["missing_share"] = scores.missing_share
        return figures | self._trained.declared

    def doubts(self) -> Iterator[str]:
        scores = self._scores
        if scores.cut:
            yield (
                f"{counted(scores.cut, 'episode')} had not ended after {scores.limit:,} steps, and count up to there. "
                "--max-steps sets that limit."
            )
        if scores.missing:
            yield (
                f"the reward was missing on {counted(scores.missing, 'step')}, and counts as its episode's mean. "
                f"So the return is an estimate, with {scores.missing_share:.1%} of it filled in."
            )

    def show_notes(self, console: Console) -> None:
        console.print(self._trained.description)
        for doubt in self.doubts():
            console.print(f"Warning: {doubt}")

    def show(self, console: Console) -> None:
        """The return, and the recorded one to compare it with."""
        self.show_notes(console)
        returns, record, options = self.returns, self._trained.record, self._options
        episodes = counted(len(returns), f"{'deterministic' if self._deterministic else 'stochastic'} episode")
        measure = " (mean ± standard error)" if len(returns) > 1 else ""
        measure += "".join(f", {mark}" for mark in self._marks())
        console.print(f"Return over {episodes}: {mean_and_error(returns)}{measure}.")
        elsewhere = ", in the trial's own conditions" if options.env_kwargs or options.max_steps else ""
        elsewhere += f" ({PARTLY_ESTIMATED})" if PARTLY_ESTIMATED in self._recorded_marks else ""
        if record and options.best and record.best:
            console.print(
                f"Recorded at step {record.best.env_steps:,}{elsewhere}: {number(record.best.score)}. It was chosen on "
                "those episodes, so use another --seed for a fair score."
            )
        elif record:
            console.print(f"Recorded at the end of training{elsewhere}: {number(record.score)}.")
        if options.video:
            console.print(f"Video of the first episode: {options.video}")


@without_secrets()
def evaluate(
    trial: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    episodes: int | None = None,
    deterministic: bool | None = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    video: str | os.PathLike[str] | None = None,
    trust: bool = False,
    best: bool = False,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> Evaluation:
    """Scores a trained policy on the environment's own reward, or its true one. It needs no Ray.

    Args:
        trial: The first characters of a trial's id. Or an experiment, for the best seed of its best cell: a path, a
            bundled name, a dict, or the name of a study in the store.
        storage: The folder or `s3://` address where the results are kept.
        episodes: How many to play. By default as many as the trial was scored on.
        deterministic: Whether the policy takes its likeliest action. By default it acts as it was scored.
        seed: Of the episodes. The default repeats the recorded ones, so give another for a fair score of a best trial.
        env_kwargs: Other conditions, over those that the trial was scored in.
        max_steps: Where to cut an episode. By default as in training.
        video: A file ending in `.mp4` or `.gif`, for a film of the first episode.
        trust: Whether to make an environment that only the store names, which may run code.
        best: Whether to take the policy that `evaluation.keep_best` kept, and not the last one.
        seeds: With an experiment, the number of seeds that it was run with.
        only: With an experiment, choices of cells, such as `"method=DRC"`.
        sets: With an experiment, the changes that it was run with, such as `"env_steps=4000"`.

    Returns:
        The scores. They print as the command does, and have the list `returns` and the dict `summary`.

    Raises:
        InputError: If there is no such trial, or its environment cannot be made.

    Example:
        After `run("quickstart")`:

        >>> from robust_rllib import evaluate
        >>> evaluate("quickstart", episodes=100, seed=1000).summary["return"]  # doctest: +SKIP
    """
    given: dict[str, Any] = {"episodes": episodes, "deterministic": deterministic, "seed": seed, "max_steps": max_steps}
    given |= {"env_kwargs": env_kwargs or {}, "best": best, "trust": trust, "video": video and Path(video).expanduser()}
    options = parse(_Options, given)
    if options.video:
        check_video_path(options.video)
        prepare_headless_rendering()
    trained = find_trial(trial, store := Store(os.fspath(storage)), seeds, only, sets)
    trained.warn()
    result = Evaluation(trained, store, options)
    for doubt in result.doubts():
        warnings.warn(doubt, ResultWarning, stacklevel=3)
    return result
