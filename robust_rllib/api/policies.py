"""A stored policy that acts on an environment's own values."""

import math
import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.api.environments import harmless_space
from robust_rllib.api.trained_trial import TrainedTrial, find_trial
from robust_rllib.environments.observations import fields_of, flattener
from robust_rllib.errors import ContractError, InputError, is_finite
from robust_rllib.policy.policy import Policy
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import Setting
from robust_rllib.store.store import Store


def _require_same_axes(space: gym.Space, value: Any) -> None:
    """An image whose channels come at the other end has the right number of values, and means something else."""
    for key, field in (fields_of(space) or {}).items():
        _require_same_axes(field, value[key])
    if len(wanted := space.shape or ()) > 1:
        given = [length for length in np.shape(value) if length > 1]
        if given not in ([length for length in wanted if length > 1], [math.prod(wanted)]):
            raise ContractError(f"an array has the shape {np.shape(value)}, where training had {wanted}")


class TrainedPolicy(Shown):
    """What `load_policy` returns. It prints as a description of its trial.

    Attributes:
        trial_id: The id of the trial that trained it.
        action_space: The actions that it takes.
    """

    def __init__(self, trained: TrainedTrial, policy: Policy, space: gym.Space | None, seed: int | None) -> None:
        self.trial_id: str = trained.trial.id
        self.action_space: gym.Space = policy.actions.space
        self._description, self._policy, self._rng = trained.description, policy, np.random.default_rng(seed)
        self._space = gym.spaces.Box(-np.inf, np.inf, (policy.inputs,)) if space is None else space
        self._flatten = flattener(self._space)
        self._remedy = (
            "Its release did not store how observations are laid out, so give load_policy the observation_space."
            if space is None
            else "Give one observation at a time, as the environment gives it after the trial's `wrappers`."
        )

    def act(self, observation: Any, *, deterministic: bool = True) -> Any:
        """Chooses an action.

        Args:
            observation: One observation, as `env.reset` or `env.step` returns it, after the trial's `wrappers`.
            deterministic: If false, the action is sampled as in training. PPO's recorded return is of such actions.

        Returns:
            The action, as `env.step` takes it.

        Raises:
            InputError: If the observation does not fit, or is not finite.
        """
        try:
            row = self._flatten(observation)
            _require_same_axes(self._space, observation)
        except ContractError as error:
            cause = str(error).partition(". Make it")[0].rstrip(".")
            raise InputError(f"{cause}. {self._remedy}") from None
        if not is_finite(row):
            raise InputError("the observation holds NaN or infinity, for which the policy has no action. Fill it in.")
        action = self._policy.act(row[None], None if deterministic else self._rng)[0]
        return int(action) if isinstance(self.action_space, gym.spaces.Discrete) else action

    def show(self, console: Console) -> None:
        console.print(self._description)


@without_secrets()
def load_policy(
    trial: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seed: int | None = None,
    observation_space: gym.Space | None = None,
    best: bool = False,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> TrainedPolicy:
    """Loads a trained policy. It needs neither Ray nor the code that trained it, and warns if it is outdated.

    Args:
        trial: The first characters of a trial's id. Or an experiment, for the best seed of its best cell: a path, a
            bundled name, a dict, or the name of a study in the store.
        storage: The folder or `s3://` address where the results are kept.
        seed: Of the actions that `act` samples. By default they differ from call to call.
        observation_space: Needed only for a policy that release 0.1 stored, whose environment is not Gymnasium's and
            has observations that are not one array of numbers.
        best: Whether to take the policy that `evaluation.keep_best` kept, and not the last one.
        seeds: With an experiment, the number of seeds that it was run with.
        only: With an experiment, choices of cells, such as `"method=DRC"`.
        sets: With an experiment, the changes that it was run with, such as `"env_steps=4000"`.

    Returns:
        The policy. Its `act(observation)` takes and gives the environment's own values.

    Raises:
        InputError: If there is no such trial.

    Example:
        After `run("quickstart")`:

        >>> import gymnasium as gym
        >>> from robust_rllib import load_policy
        >>> env = gym.make("Reacher-v5")
        >>> observation, _ = env.reset(seed=0)
        >>> env.step(load_policy("quickstart").act(observation))  # doctest: +SKIP
    """
    trained = find_trial(trial, store := Store(os.fspath(storage)), seeds, only, sets)
    trained.warn()
    policy = trained.policy(store, best)
    space = policy.observations if observation_space is None else observation_space
    if space is None:
        space = harmless_space(parse(Setting, trained.trial.setting))
    if space is not None and gym.spaces.flatdim(space) != policy.inputs:
        raise InputError(
            f"trial {trained.trial.id} was trained on {policy.inputs:,} numbers, and {space!s:.200} has "
            f"{gym.spaces.flatdim(space):,}. Give load_policy the observation_space that it was trained with."
        )
    return TrainedPolicy(trained, policy, space, seed)
