"""Scoring a policy, with no perturbation."""

from collections.abc import Callable
from dataclasses import dataclass

from robust_rllib.environments.adapter import Environment
from robust_rllib.errors import require_finite
from robust_rllib.policy.policy import Policy
from robust_rllib.seeding import draw_seed, stream
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS


@dataclass(frozen=True)
class Scores:
    returns: list[float]
    cut: int  # episodes that had not ended at the limit
    limit: int


def evaluate(
    policy: Policy,
    env: Environment,
    *,
    episodes: int,
    deterministic: bool,
    seed: int,
    max_steps: int | None = None,
    after_step: Callable[[], None] | None = None,
) -> Scores:
    """Returns in the clean reward. Episode k depends on the seed and k alone, so more episodes extend the list."""
    limit = max_steps or env.time_limit or UNLIMITED_EPISODE_STEPS
    returns, cut = [], 0
    for episode in range(episodes):
        rng = stream(seed, "evaluation", episode)
        observation, _ = env.reset(seed=draw_seed(rng))
        total = 0.0
        for _ in range(limit):
            action = policy.act(observation[None], None if deterministic else rng)[0]
            observation, _, terminated, truncated, _ = env.step(action)
            total += env.clean_reward
            if after_step:
                after_step()
            if terminated or truncated:
                break
        else:
            cut += 1
        require_finite("reward in evaluation", total)
        returns.append(total)
    return Scores(returns, cut, limit)
