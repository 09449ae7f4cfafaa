"""Scoring a policy, with no perturbation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.errors import ContractError, require_finite
from robust_rllib.policy.policy import Policy
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS


@dataclass(frozen=True)
class Scores:
    returns: list[float]
    cut: int  # episodes that had not ended at the limit
    limit: int
    missing: int = 0  # steps whose reward was NaN
    #: The share of an episode's steps that those are, as a mean over episodes. That much of the return is filled in.
    missing_share: float = 0


class Step(NamedTuple):
    #: What its episode was reset with, and began with.
    seed: int
    first_observation: np.ndarray
    action: Any
    observation: np.ndarray  # that it led to
    reading: float
    clean_reward: float
    terminated: bool
    truncated: bool


def step_limit(env: CheckedEnv, max_steps: int | None) -> int:
    return max_steps or env.time_limit or UNLIMITED_EPISODE_STEPS


def play(
    policy: Policy, env: CheckedEnv, episode: int, *, deterministic: bool, seed: int, max_steps: int | None = None
) -> Iterator[Step]:
    """The steps of the episode with that number, which depend on it and on the seed alone."""
    rng = stream(seed, "evaluation", episode)
    observation, _ = env.reset(seed=(reset_seed := draw_seed(rng)))
    first = observation.copy()
    for _ in range(step_limit(env, max_steps)):
        action = policy.act(observation[None], None if deterministic else rng)[0]
        observation, reading, terminated, truncated, _ = env.step(action)
        yield Step(reset_seed, first, action, observation, reading, env.clean_reward, terminated, truncated)
        if terminated or truncated:
            return


def _filled(returns: list[float]) -> list[float]:
    """An episode without one reading counts as the mean of the others."""
    known = [each for each in returns if not math.isnan(each)]
    if not known:
        raise ContractError("every reward in evaluation was NaN, so there is no return. Mend the environment")
    return [sum(known) / len(known) if math.isnan(each) else each for each in returns]


def evaluate(
    policy: Policy,
    env: CheckedEnv,
    *,
    episodes: int,
    deterministic: bool,
    seed: int,
    max_steps: int | None = None,
    missing: bool = False,
    after_step: Callable[[], None] | None = None,
    watch: Callable[[Iterator[Step]], Iterator[Step]] = iter,
) -> Scores:
    """Returns in the clean reward. Episode k depends on the seed and k alone, so more episodes extend the list.

    With `missing`, a NaN reward counts as the mean of its episode's others, which makes the return an estimate.
    `watch` is given each episode's steps, and passes them on.
    """
    returns, cut, unread, shares = [], 0, 0, 0.0
    for episode in range(episodes):
        total, read, gaps = 0.0, 0, 0
        for step in watch(play(policy, env, episode, deterministic=deterministic, seed=seed, max_steps=max_steps)):
            if missing and math.isnan(step.clean_reward):
                gaps += 1
            else:
                total, read = total + step.clean_reward, read + 1
            if after_step:
                after_step()
        cut += not (step.terminated or step.truncated)
        require_finite("reward in evaluation", total)
        unread, shares = unread + gaps, shares + gaps / (gaps + read)
        returns.append(total * (1 + gaps / read) if read else math.nan)
    return Scores(_filled(returns), cut, step_limit(env, max_steps), unread, shares / episodes)
