"""Correcting rewards on the learner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner

from robust_rllib.connectors.columns import CHARGES, PREVIOUS_REWARDS, REHEARSED, TIME, TRUSTED, Batch
from robust_rllib.connectors.settings import reward_seed, reward_settings, unit_switches
from robust_rllib.environments.observations import has_wide_bounds
from robust_rllib.environments.scales import INPUTS
from robust_rllib.errors import InputError
from robust_rllib.rewards.base import corrected_by
from robust_rllib.rewards.building import build_corrector
from robust_rllib.rewards.checks.offsets import Offsets, with_answers
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import images_problem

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


class RewardCorrection:
    """A learner's corrector, if it has one, applied to batches of columns. Stored rewards stay the observed ones.

    `executed` maps a batch's actions, which are the policy's raw choices, to what the environment did. `settle` decides
    `normalize: auto`, as in `unit_switches`. `image_values` counts the values that the networks read as images.
    """

    def __init__(
        self,
        learner: Learner,
        executed: Callable[[np.ndarray], np.ndarray],
        settle: Callable[[str, bool], bool] = lambda subject, own: own,
        image_values: int = 0,
    ) -> None:
        config, module = learner.config, learner.module[DEFAULT_MODULE_ID]
        rewards, normalize = reward_settings(config), unit_switches(config, INPUTS, settle)
        if problem := images_problem(rewards.corrector, image_values):
            raise InputError(f"{problem}.")
        if image_values and normalize.observations:  # a dark image's median hides its bright pixels
            normalize = normalize.model_copy(update={"observations": True})
        wide_bounds = has_wide_bounds(module.observation_space, module.action_space)
        self.corrector = build_corrector(rewards, reward_seed(config), str(learner.device), normalize, wide_bounds)
        self._executed = executed
        #: What the answers to a budget of checks have taught. The algorithm keeps it up to date.
        self.offsets: Offsets | None = None

    def transitions(self, batch: Batch) -> Transitions:
        actions = self._executed(batch[Columns.ACTIONS])
        # Copies, so that a corrector which works in place cannot alter the stored ones.
        fields = {field: batch[column].copy() for field, column in _COLUMN_OF.items() if column in batch}
        return Transitions(batch[Columns.OBS], actions, batch[Columns.NEXT_OBS], **fields)

    def update(self, fresh: Batch) -> dict[str, float]:
        """Trains the corrector, and returns its metrics."""
        if self.corrector is None:
            return {}
        metrics = self.corrector.update(self.transitions(fresh)) or {}
        return {f"critic_{name}": float(value) for name, value in metrics.items()}

    def correct(self, batch: Batch) -> Batch:
        """The batch with corrected rewards, and without the columns that only a corrector may see."""
        onward = {name: batch[name] for name in batch if name not in (TRUSTED, TIME, PREVIOUS_REWARDS)}
        if self.corrector is None:
            return onward
        rewards = corrected_by(self.corrector, steps := self.transitions(batch))
        if self.offsets is None:
            return onward | {Columns.REWARDS: rewards}
        corrected, charges = with_answers(self.offsets, steps, rewards)
        return onward | {Columns.REWARDS: corrected, CHARGES: charges}

    def before_answers(self, steps: Transitions) -> np.ndarray:
        """Their rewards as the corrector alone gives them."""
        return steps.rewards if self.corrector is None else corrected_by(self.corrector, steps)

    def get_state(self) -> dict[str, Any]:
        """Its entry in the learner's state. RLlib would drop a connector's state on restore."""
        return {} if self.corrector is None else {CORRECTOR_STATE: self.corrector.get_state()}

    def set_state(self, learner_state: dict[str, Any]) -> None:
        if self.corrector is not None and CORRECTOR_STATE in learner_state:
            self.corrector.set_state(learner_state[CORRECTOR_STATE])
