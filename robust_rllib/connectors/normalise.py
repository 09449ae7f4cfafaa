"""Taking a batch from the user's units to the networks'."""

from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns

from robust_rllib.connectors.columns import Batch
from robust_rllib.environments.normaliser import Normaliser


class NormaliseBatch(ConnectorV2):
    """A learner connector that follows `CorrectRewards`, so that correctors and replay see the user's units."""

    def __init__(self, normaliser: Normaliser) -> None:
        super().__init__()
        self._normaliser = normaliser

    def __call__(self, *, batch: Batch, **_: Any) -> Batch:
        if standard := self._normaliser.standard:
            batch = batch | {name: standard(batch[name]) for name in (Columns.OBS, Columns.NEXT_OBS)}
        return batch | {Columns.REWARDS: batch[Columns.REWARDS] / self._normaliser.reward_size}
