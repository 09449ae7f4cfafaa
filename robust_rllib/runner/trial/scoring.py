"""A trial's figures: its policy's evaluations, and the means over the last fifth of its training."""

import collections
import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.metrics import RewardMetrics
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.episodes import can_be_filmed
from robust_rllib.environments.factory import make_env
from robust_rllib.policy.evaluation import Scores, evaluate, play
from robust_rllib.policy.policy import Policy
from robust_rllib.rewards.building import build_perturbation, fills_missing
from robust_rllib.runner.trial.final_episodes import FinalEpisodes
from robust_rllib.runner.trial.resuming import Arrays, History
from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import (
    LAST_FIFTH_BEGINS,
    MISSING_METRIC,
    MOST_MISSING,
    TrustedUse,
    cut_note,
    failed_evaluation_note,
)

_LAST_FIFTH = (
    "reward_error",
    "observed_error",
    "observed_return",
    "corrected_return",
    "changed_share",
    "estimated_noise",
    "missing_share",
)


class Scorer:
    def __init__(self, trial: Trial, algorithm: ArrayAlgorithm, history: History, warn: Callable[[str], None]) -> None:
        self._trial, self._algorithm, self._history, self._warn = trial, algorithm, history, warn
        self.deterministic = trial.setting.evaluation.is_deterministic(algorithm.config.name)

    @property
    def _manner(self) -> dict[str, Any]:
        limit = self._trial.setting.evaluation.max_steps
        return {"deterministic": self.deterministic, "seed": self._trial.seed, "max_steps": limit}

    def _score_in(self, env: CheckedEnv, policy: Policy, **keywords: Any) -> Scores:
        setting = self._trial.setting
        missing = not setting.true_reward and fills_missing(setting)
        return evaluate(policy, env, episodes=setting.evaluation.episodes, missing=missing, **self._manner, **keywords)

    def _score(self, policy: Policy) -> Scores:
        with make_env(self._trial.setting.evaluation_environment) as env:
            return self._score_in(env, policy)

    def in_passing(self) -> dict[str, float]:
        """Training goes on whatever becomes of it. A lone environment may be a simulator's only client."""
        runner, history, env_steps = self._algorithm.env_runner, self._history, self._algorithm.reward_metrics.env_steps
        if runner.num_envs == 1 and not runner.environments[0].coexists:
            runner.close_environments()
        try:
            scores = self._score(policy := self._algorithm.policy())
        except Exception as error:  # evaluating runs the user's code
            cause = f"{type(error).__name__}: {error}"[:300]
            history.failed_evaluations.append({"env_steps": env_steps, "cause": cause})
            self._warn(failed_evaluation_note(cause))
            return {}
        mean = float(np.mean(scores.returns))
        competes = self._trial.setting.evaluation.keep_best and scores.missing_share <= MOST_MISSING
        if competes and (not history.best or mean > history.best[0]):
            history.best = mean, env_steps, copy.deepcopy(policy.to_arrays())  # else they are views
        if scores.cut:
            self._warn(cut_note(scores.limit))
        flaws = {"evaluation_cut_episodes": scores.cut, MISSING_METRIC: scores.missing_share}
        return {"evaluation_return": mean} | {name: value for name, value in flaws.items() if value}

    def final(self, stored: Arrays) -> Scores:
        """Of the policy as it is stored, so that `evaluate` repeats it. Closes the training environments."""
        self._algorithm.env_runner.close_environments()
        return self._score(Policy.from_arrays(stored))

    def final_to_check(self, stored: Arrays, checks: int) -> tuple[Scores, FinalEpisodes]:
        """The same scores, with their episodes and enough further ones for that many checks."""
        setting, runner, policy = self._trial.setting, self._algorithm.env_runner, Policy.from_arrays(stored)
        assert setting.trusted
        runner.close_environments()
        perturbation = build_perturbation(setting, self._trial.seed)  # a copy, since a drift goes on from where it is
        perturbation.set_state(runner.perturb_rewards.perturbations[0].get_state())
        with make_env(setting.evaluation_environment) as env:
            kept = FinalEpisodes(env, perturbation, self._algorithm.reward_metrics.env_steps)
            scores = self._score_in(env, policy, watch=kept.watch)
            for number in kept.numbers_to_add(checks, setting.trusted.per == "episode"):
                collections.deque(kept.watch(play(policy, env, number, **self._manner)), maxlen=0)
            kept.can_be_filmed = not setting.knows_clean_reward and can_be_filmed(env)
        return scores, kept


def trusted_use(reward_metrics: RewardMetrics) -> TrustedUse:
    estimate = reward_metrics.estimated_return(after=LAST_FIFTH_BEGINS * reward_metrics.env_steps)
    return TrustedUse(
        count=reward_metrics.trusted_rewards,
        differing=reward_metrics.trusted_differing,
        contradict=reward_metrics.trusted_contradict,
        estimate=estimate,
    )


def trusted_uneven(reward_metrics: RewardMetrics) -> str | None:
    return reward_metrics.unevenness(after=LAST_FIFTH_BEGINS * reward_metrics.env_steps)


def last_fifth_means(curve: list[dict[str, float]]) -> dict[str, float | None]:
    return {name: _last_fifth(curve, name) for name in _LAST_FIFTH}


def _last_fifth(curve: list[dict[str, float]], name: str) -> float | None:
    starts = [0, *(row["env_steps"] for row in curve)]
    begins, values, weights = LAST_FIFTH_BEGINS * starts[-1], [], []
    for start, row in zip(starts, curve, strict=False):
        if name in row and row["env_steps"] > begins:
            values.append(row[name])
            steps_inside = row["env_steps"] - max(start, begins)
            weights.append(row["episodes"] if name.endswith("return") else steps_inside)
    return float(np.average(values, weights=weights)) if values else None
