"""Correcting rewards on the learner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner

from robust_rllib.connectors.columns import PREVIOUS_REWARDS, REHEARSED, TIME, TRUSTED, Batch
from robust_rllib.connectors.config_entry import normalize_settings, reward_seed, reward_settings
from robust_rllib.connectors.ray_private import is_wanted
from robust_rllib.environments.observations import has_wide_bounds
from robust_rllib.environments.scales import INPUTS, REWARDS
from robust_rllib.errors import InputError
from robust_rllib.rewards.building import build_corrector
from robust_rllib.rewards.interfaces import Corrector, corrected_by
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import images_problem
from robust_rllib.spec.environment import Normalize

CORRECTOR_STATE = "corrector"
#: The column behind each field of `Transitions` that has one entry a row.
_COLUMN_OF = {
    "rewards": Columns.REWARDS,
    "trusted": TRUSTED,
    "rehearsed": REHEARSED,
    "times": TIME,
    "terminated": Columns.TERMINATEDS,
    "truncated": Columns.TRUNCATEDS,
    "previous_rewards": PREVIOUS_REWARDS,
}


class CorrectRewards(ConnectorV2):
    """A learner connector that replaces a batch's rewards column. Stored rewards stay the observed ones.

    `executed` maps the batch's actions, which are the policy's raw choices, to what the environment did.
    """

    def __init__(self, corrector: Corrector | None, executed: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__()
        self.corrector, self._executed = corrector, executed

    def transitions(self, batch: Batch) -> Transitions:
        actions = self._executed(batch[Columns.ACTIONS])
        # Copies, so that a corrector which works in place cannot alter the stored ones.
        fields = {field: batch[column].copy() for field, column in _COLUMN_OF.items() if column in batch}
        return Transitions(batch[Columns.OBS], actions, batch[Columns.NEXT_OBS], **fields)

    def __call__(self, *, batch: Batch, **_: Any) -> Batch:
        onward = {name: batch[name] for name in batch if name not in (TRUSTED, TIME, PREVIOUS_REWARDS)}
        if self.corrector is None:
            return onward
        return onward | {Columns.REWARDS: corrected_by(self.corrector, self.transitions(batch))}


class CorrectionHook(Learner):
    """Gives a Learner a corrector: builds it, trains it, and keeps it in checkpoints.

    RLlib drops the state of learner connectors on restore, so the Learner holds it.
    """

    def build(self) -> None:
        super().build()
        config, module = self.config, self.module[DEFAULT_MODULE_ID]
        rewards, normalize = reward_settings(config), self.unit_switches(INPUTS)
        if problem := images_problem(rewards.corrector, self.image_values()):
            raise InputError(f"{problem}.")
        if self.image_values() and normalize.observations:  # a dark image's median hides its bright pixels
            normalize = normalize.model_copy(update={"observations": True})
        wide_bounds = has_wide_bounds(module.observation_space, module.action_space)
        self.corrector = build_corrector(rewards, reward_seed(config), str(self.device), normalize, wide_bounds)
        self.correct_rewards = CorrectRewards(self.corrector, self.executed_actions)

    def settle_auto(self, subject: str, own: bool) -> bool:
        """Settles `normalize: auto`, given what this learner's steps say. A trial replaces it, to follow its cell."""
        return own

    def unit_switches(self, features: str) -> Normalize:
        """Those of `normalize`, with `auto` left to `settle_auto`. `features` says whose observations they are for."""
        given, subjects = normalize_settings(self.config), {"observations": features, "rewards": REWARDS}
        left = [key for key in subjects if getattr(given, key) == "auto"]
        return given.model_copy(update={key: lambda own, key=key: self.settle_auto(subjects[key], own) for key in left})

    def image_values(self) -> int:
        """How many of an observation's values the networks read as images."""
        return 0

    def executed_actions(self, choices: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def update_corrector(self, fresh: Batch) -> dict[str, float]:
        if self.corrector is None:
            return {}
        metrics = self.corrector.update(self.correct_rewards.transitions(fresh)) or {}
        return {f"critic_{name}": float(value) for name, value in metrics.items()}

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self.corrector is not None and is_wanted(self, CORRECTOR_STATE, components, not_components):
            state[CORRECTOR_STATE] = self.corrector.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if self.corrector is not None and CORRECTOR_STATE in state:
            self.corrector.set_state(state[CORRECTOR_STATE])
