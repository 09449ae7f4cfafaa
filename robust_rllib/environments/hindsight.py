"""Hindsight replay asks an environment for rewards directly, past the `step` of every wrapper."""

from collections.abc import Callable
from typing import Any, NoReturn

import gymnasium as gym

from robust_rllib.errors import InputError


def refused_compute_reward(wrapper: gym.Wrapper, outcome: str, remedy: str) -> Callable[..., NoReturn]:
    """A wrapper's `compute_reward`, which it has only around an environment that has one."""
    if not wrapper.env.has_wrapper_attr("compute_reward"):
        raise AttributeError(f"the environment in this {type(wrapper).__name__} has no compute_reward")

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"compute_reward was called through a {type(wrapper).__name__}, as hindsight replay does. It is given "
            f"goals and not whole steps, so its rewards would reach the learner {outcome}. Use a replay buffer without "
            f"hindsight, or {remedy}."
        )

    return refuse
