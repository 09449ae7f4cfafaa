"""Generalised advantage estimation (Schulman et al., 2016), as a learner connector."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.returns import discounted_sums, rewards_to_go
from robust_rllib.connectors.columns import Batch, segment_ends


class EstimateAdvantages(ConnectorV2):
    """Adds standardised advantages, the values, and rewards-to-go as their targets.

    The end of the fragment bootstraps from the next state's value, and termination does not.
    """

    def __init__(
        self,
        value_of: Callable[[np.ndarray], np.ndarray],
        gamma: float,
        gae_lambda: float,
        bootstrap_time_limits: bool = True,
    ) -> None:
        super().__init__()
        self._value_of, self._gamma, self._lambda = value_of, gamma, gae_lambda
        self._bootstrap_time_limits = bootstrap_time_limits

    def __call__(self, *, batch: Batch, **_: Any) -> Batch:
        rewards, ends = batch[Columns.REWARDS], segment_ends(batch)
        terminal = batch[Columns.TERMINATEDS] | (batch[Columns.TRUNCATEDS] & (not self._bootstrap_time_limits))
        next_values = self._value_of(batch[Columns.NEXT_OBS]) * ~terminal
        values = self._value_of(batch[Columns.OBS])
        errors = rewards + self._gamma * next_values - values
        advantages = discounted_sums(errors, ends, self._gamma * self._lambda)
        return batch | {
            Columns.VF_PREDS: values,
            Columns.ADVANTAGES: (advantages - advantages.mean()) / (advantages.std() or 1),
            Columns.VALUE_TARGETS: rewards_to_go(rewards, next_values, ends, self._gamma),
        }
