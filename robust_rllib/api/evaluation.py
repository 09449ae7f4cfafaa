"""The work of `evaluate`: choosing an environment that is safe to make, playing in it, and wording the result.

A record can name any code, and anyone can have written it.
"""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from robust_rllib.api.trained_trial import TrainedTrial
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.factory import constructor_of, make_env
from robust_rllib.environments.video import VideoRecorder
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.policy.evaluation import Scores, evaluate
from robust_rllib.policy.policy import SAMPLED_HEADS, Policy
from robust_rllib.reporting.text import counted, mean_and_error, number, plain
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.settings import parse, refuse_bare_words, under
from robust_rllib.spec.trial import EnvironmentSettings, Setting
from robust_rllib.spec.yaml_loader import MAX_BYTES
from robust_rllib.store.plan import candidates_of
from robust_rllib.store.records import ALARMED, CONTRADICTED, PARTLY_ESTIMATED
from robust_rllib.store.store import Store

#: A module, a path, a variable of the environment, or the one wrapper of Gymnasium's that writes files.
_REACHES_OUT = re.compile(r"[:/\\]|^(xml_file|from_env|RecordVideo)$")


def _is_harmless(value: object) -> bool:
    """Whether these keys can only make one of Gymnasium's own tasks."""
    if isinstance(value, dict):
        return all(map(_is_harmless, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_harmless, value))
    return not (isinstance(value, str) and _REACHES_OUT.search(value))


def _shown(settings: EnvironmentSettings) -> dict[str, object]:
    return masked(settings.model_dump(mode="json", exclude_defaults=True))


def _own_environments(env: str, store: Store) -> Iterator[EnvironmentSettings]:
    """Those of the bundled experiments, and of the experiment files in the working folder that are not the store's."""
    folder = store.files.folder
    here = (
        path for path in sorted(Path.cwd().glob("*.y*ml")) if not (folder and path.resolve().is_relative_to(folder))
    )
    for path in (*here, *bundled_experiments().values()):
        with contextlib.suppress(InputError, OSError):  # it need not be an experiment
            if path.is_file() and path.stat().st_size <= MAX_BYTES and env.encode() in path.read_bytes():
                experiment = load_experiment(str(path))
                for cell in experiment.cells:
                    candidates = candidates_of(experiment, cell, store)
                    yield from (each.setting.evaluation_environment for each in candidates)


def _safe_environment(stored: Setting, store: Store, on_trust: bool) -> EnvironmentSettings:
    """The one that the trial was scored in. Where the user's own file has it, that has its secrets too."""
    wanted = stored.evaluation_environment
    keys = _shown(wanted)
    if _is_harmless(keys) and not has_mask(keys):
        return wanted
    if own := next((each for each in _own_environments(wanted.env, store) if _shown(each) == keys), None):
        return own
    if on_trust or _is_harmless(keys):
        return wanted
    raise InputError(
        f"this trial's record asks for an environment that no experiment file in this folder has: "
        f"{plain(json.dumps(keys)):.2000}. Making it may run code, and anyone can have written a record. Give the "
        "trial's experiment file in place of its id, or add --trust if that environment is what you expect."
    )


def _make(policy: Policy, settings: EnvironmentSettings) -> CheckedEnv:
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


class Evaluation:
    """A stored policy, and how it is to be scored. An option that is None is as the trial was scored."""

    def __init__(
        self,
        trained: TrainedTrial,
        store: Store,
        *,
        best: bool,
        trust: bool,
        env_kwargs: dict[str, Any],
        deterministic: bool | None,
        seed: int | None,
        max_steps: int | None,
    ) -> None:
        self._trained, self._best, self._env_kwargs, self._max_steps = trained, best, env_kwargs, max_steps
        self._policy = trained.policy(store, best)
        self._setting = setting = trained.own_setting or parse(Setting, trained.trial.setting)
        scored_in = setting.evaluation_environment if trained.own_setting else _safe_environment(setting, store, trust)
        self._conditions = conditions = scored_in.environment(env_kwargs)
        if has_mask(keys := conditions.model_dump(mode="json")):
            raise InputError("the store holds a secret of this trial only masked. Give it with --env-kwargs KEY=VALUE.")
        masked(keys)  # so that no message quotes one
        if any(":" in name for name in (conditions.env, *(each.type for each in conditions.wrappers))):
            sys.path += map(str, trained.module_folders)
        record = trained.record
        if deterministic is None:
            deterministic = record.deterministic if record else setting.deterministic_evaluation
        self._deterministic = self._policy.head not in SAMPLED_HEADS if deterministic is None else deterministic
        self._seed = trained.trial.seed if seed is None else seed
        self._recorded_marks = record.marks(outdated=False) if record else []

    def play(self, episodes: int | None, video: Path | None) -> Scores:
        """Scores the episodes, and then films the first of them again."""
        setting, policy = self._setting, self._policy
        play = partial(
            evaluate,
            policy,
            deterministic=self._deterministic,
            seed=self._seed,
            max_steps=self._max_steps or setting.evaluation.max_steps,
            missing=not setting.true_reward and setting.corrector is not None,  # so that none need be imported
        )
        try:
            with _make(policy, self._conditions) as env:
                with under("--env-kwargs"):
                    refuse_bare_words(self._env_kwargs, constructor_of(env))
                scores = play(env, episodes=episodes or setting.evaluation.episodes)
            if video:
                env = _make(policy, self._conditions.environment({"render_mode": "rgb_array"}))
                with env, VideoRecorder(env, video) as film:
                    play(env, episodes=1, after_step=film.add_frame)
        except NonFiniteError as error:
            raise InputError(f"'{setting.env}' gave a {error}. Mend the environment.") from None
        return scores

    def _marks(self, scores: Scores) -> list[str]:
        is_contradicted = CONTRADICTED in self._recorded_marks and not self._env_kwargs
        is_alarmed = ALARMED in self._recorded_marks and not self._env_kwargs
        return [PARTLY_ESTIMATED] * bool(scores.missing) + [CONTRADICTED] * is_contradicted + [ALARMED] * is_alarmed

    def figures(self, scores: Scores) -> dict[str, Any]:
        """What --json prints."""
        figures = {
            "trial_id": self._trained.trial.id,
            "deterministic": self._deterministic,
            "seed": self._seed,
            "return": sum(scores.returns) / len(scores.returns),
            "returns": scores.returns,
            "cut_episodes": scores.cut,
        }
        if marks := self._marks(scores):
            figures["marks"] = marks
        if scores.missing:
            figures["missing_share"] = scores.missing_share
        return figures | self._trained.declared

    def summary(self, scores: Scores) -> Iterator[str]:
        """The return, and the recorded one to compare it with."""
        returns, record = scores.returns, self._trained.record
        episodes = counted(len(returns), f"{'deterministic' if self._deterministic else 'stochastic'} episode")
        measure = " (mean ± standard error)" if len(returns) > 1 else ""
        measure += "".join(f", {mark}" for mark in self._marks(scores))
        yield f"Return over {episodes}: {mean_and_error(returns)}{measure}."
        elsewhere = ", in the trial's own conditions" if self._env_kwargs or self._max_steps else ""
        elsewhere += f" ({PARTLY_ESTIMATED})" if PARTLY_ESTIMATED in self._recorded_marks else ""
        if record and self._best and record.best:
            yield (
                f"Recorded at step {record.best.env_steps:,}{elsewhere}: {number(record.best.score)}. It was chosen on "
                "those episodes, so use another --seed for a fair score."
            )
        elif record:
            yield f"Recorded at the end of training{elsewhere}: {number(record.score)}."


def warnings_of(scores: Scores) -> Iterator[str]:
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
