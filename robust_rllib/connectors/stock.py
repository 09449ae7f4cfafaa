"""A corrector inside RLlib's own PPO, DQN and SAC learners."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete
from ray.rllib.connectors.common import BatchIndividualItems
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from robust_rllib.connectors.columns import Batch, join, take
from robust_rllib.connectors.correct import CorrectionHook
from robust_rllib.connectors.episode_context import as_executed
from robust_rllib.environments.actions import action_features
from robust_rllib.errors import InputError
from robust_rllib.ray_private import learner_pipeline

UPDATE_INTERVAL = 256  # environment steps between updates of the corrector, with replay
RECENT_BATCHES = 16  # of those sampled last, which an update learns from


class CorrectTrainBatch(ConnectorV2):
    """Hands the real steps of RLlib's train batch to `correct`, and writes back the rewards it returns."""

    def __init__(self, correct: Callable[[Batch], np.ndarray]) -> None:
        super().__init__()
        self._correct = correct

    def __call__(self, *, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        columns = batch[DEFAULT_MODULE_ID]
        steps = {name: np.asarray(columns[name]) for name in (Columns.OBS, Columns.ACTIONS, Columns.REWARDS)}
        if Columns.NEXT_OBS in columns:
            steps[Columns.NEXT_OBS] = np.asarray(columns[Columns.NEXT_OBS])
            real = np.arange(len(steps[Columns.REWARDS]))
        else:  # PPO ends every episode with a masked, fake step that holds the last observation
            steps[Columns.NEXT_OBS] = np.roll(steps[Columns.OBS], -1, 0)
            real = np.flatnonzero(columns[Columns.LOSS_MASK])
        rewards = steps[Columns.REWARDS].astype(np.float32)
        rewards[real] = self._correct(take(steps, real))
        columns[Columns.REWARDS] = rewards
        return batch


class StockCorrectionHook(CorrectionHook):
    """Mixed into a stock learner, which sees train batches only.

    PPO's are fresh. DQN's and SAC's come from replay, so the corrector learns from recent samples.
    """

    def build(self) -> None:
        super().build()
        if self.module[DEFAULT_MODULE_ID].is_stateful():
            raise InputError("a corrector needs single steps, and this module is recurrent. Set use_lstm=False.")
        self._replays = hasattr(self.config, "replay_buffer_config")
        self._recent: deque[Batch] = deque(maxlen=RECENT_BATCHES)
        self._updated_at = 0
        learner_pipeline(self).insert_after(BatchIndividualItems, CorrectTrainBatch(self._correct))

    def executed_actions(self, choices: np.ndarray) -> np.ndarray:
        space = self.module[DEFAULT_MODULE_ID].action_space
        choices = as_executed(choices, space, self.config)
        if isinstance(space, MultiDiscrete):  # not one-hot: released checkpoints hold critics of this width
            return choices.reshape(len(choices), -1)
        return action_features(space, choices)

    def _learn_rewards(self, steps: Batch) -> None:
        self.metrics.log_dict(self.update_corrector(steps), key=DEFAULT_MODULE_ID, window=1)

    def _correct(self, steps: Batch) -> np.ndarray:
        if self._replays:
            self._recent.append(steps)
        else:
            self._learn_rewards(steps)
        corrected = self.correct_rewards(batch=steps)[Columns.REWARDS]
        change = float(np.abs(corrected - np.nan_to_num(steps[Columns.REWARDS])).mean())
        self.metrics.log_value((DEFAULT_MODULE_ID, "estimated_noise"), change, window=1)
        return corrected

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().after_gradient_based_update(timesteps=timesteps)
        env_steps = timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        if self._recent and env_steps - self._updated_at >= UPDATE_INTERVAL:
            self._updated_at = env_steps
            self._learn_rewards(join(self._recent))
