"""Scoring a policy, with no perturbation."""

import math
from collections.abc import Callable
from dataclasses import dataclass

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
) -> Scores:
    """Returns in the clean reward. Episode k depends on the seed and k alone, so more episodes extend the list.

    With `missing`, a NaN reward counts as the mean of its episode's others, which makes the return an estimate.
    """
    limit = max_steps or env.time_limit or UNLIMITED_EPISODE_STEPS
    returns, cut, unread, shares = [], 0, 0, 0.0
    for episode in range(episodes):
        rng = stream(seed, "evaluation", episode)
        observation, _ = env.reset(seed=draw_seed(rng))
        total, read, gaps = 0.0, 0, 0
        for _ in range(limit):
            action = policy.act(observation[None], None if deterministic else rng)[0]
            observation, _, terminated, truncated, _ = env.step(action)
            if missing and math.isnan(env.clean_reward):
                gaps += 1
            else:
                total, read = total + env.clean_reward, read + 1
            if after_step:
                after_step()
            if terminated or truncated:
                break
        else:
            cut += 1
        require_finite("reward in evaluation", total)
        unread, shares = unread + gaps, shares + gaps / (gaps + read)
        returns.append(total * (1 + gaps / read) if read else math.nan)
    return Scores(_filled(returns), cut, limit, unread, shares / episodes)
