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
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from robust_rllib.connectors.columns import PREVIOUS_REWARDS, Batch, join, take
from robust_rllib.connectors.correct import CORRECTOR_STATE, RewardCorrection
from robust_rllib.connectors.perturb import as_executed
from robust_rllib.connectors.ray_private import is_wanted, learner_pipeline
from robust_rllib.environments.actions import action_features
from robust_rllib.errors import InputError

UPDATE_INTERVAL = 256  # environment steps between updates of the corrector, with replay
RECENT_BATCHES = 16  # of those sampled last, which an update learns from
_FROM_EPISODES = "robust_rllib_steps"  # the entry of the connectors' shared data


class ReadEpisodes(ConnectorV2):
    """Notes what PPO's train batch loses: RLlib goes on to mark the end of every fragment as a truncation.

    An episode does not say which environment it came from, so the reward before its first step is unknown.
    """

    def __call__(self, *, batch: Any, episodes: list[Any], shared_data: Any = None, **_: Any) -> Any:
        shared_data[_FROM_EPISODES] = join([self._columns(episode) for episode in episodes if len(episode)])
        return batch

    @staticmethod
    def _columns(episode: Any) -> Batch:
        before = episode.get_rewards(-1, neg_index_as_lookback=True, fill=np.nan)
        is_last = np.arange(len(episode)) == len(episode) - 1
        return {
            Columns.TERMINATEDS: is_last & bool(episode.is_terminated),
            Columns.TRUNCATEDS: is_last & bool(episode.is_truncated),
            PREVIOUS_REWARDS: np.append(before, episode.get_rewards()[:-1]),
        }


class CorrectTrainBatch(ConnectorV2):
    """Hands the real steps of RLlib's train batch to `correct`, and writes back the rewards it returns."""

    def __init__(self, correct: Callable[[Batch], np.ndarray]) -> None:
        super().__init__()
        self._correct = correct

    def __call__(self, *, batch: dict[str, Any], shared_data: Any = None, **_: Any) -> dict[str, Any]:
        columns = batch[DEFAULT_MODULE_ID]
        steps = {name: np.asarray(columns[name]) for name in (Columns.OBS, Columns.ACTIONS, Columns.REWARDS)}
        if _FROM_EPISODES in shared_data:  # PPO ends every episode with a masked, fake step with the last observation
            steps[Columns.NEXT_OBS] = np.roll(steps[Columns.OBS], -1, 0)
            real, context = np.flatnonzero(columns[Columns.LOSS_MASK]), shared_data[_FROM_EPISODES]
            context[PREVIOUS_REWARDS] = context[PREVIOUS_REWARDS].astype(np.result_type(steps[Columns.REWARDS], 0.0))
        else:  # replay gives each step alone
            steps[Columns.NEXT_OBS] = np.asarray(columns[Columns.NEXT_OBS])
            real = np.arange(len(steps[Columns.REWARDS]))
            context = {name: np.asarray(columns[name], bool) for name in (Columns.TERMINATEDS, Columns.TRUNCATEDS)}
            context[PREVIOUS_REWARDS] = np.full(len(real), np.nan)
        rewards = steps[Columns.REWARDS].astype(np.float32)
        rewards[real] = self._correct(take(steps, real) | context)
        columns[Columns.REWARDS] = rewards
        return batch


class StockCorrectionHook(Learner):
    """Mixed into a stock learner, which sees train batches only.

    PPO's are fresh. DQN's and SAC's come from replay, so the corrector learns from recent samples.
    """

    def build(self) -> None:
        super().build()
        if self.module[DEFAULT_MODULE_ID].is_stateful():
            raise InputError("a corrector needs single steps, and this module is recurrent. Set use_lstm=False.")
        self.correction = RewardCorrection(self, self._executed_actions)
        self._replays = hasattr(self.config, "replay_buffer_config")
        self._recent: deque[Batch] = deque(maxlen=RECENT_BATCHES)
        self._updated_at = 0
        learner_pipeline(self).insert_after(BatchIndividualItems, CorrectTrainBatch(self._correct))
        if not self._replays:
            learner_pipeline(self).prepend(ReadEpisodes())

    def _executed_actions(self, choices: np.ndarray) -> np.ndarray:
        space = self.module[DEFAULT_MODULE_ID].action_space
        choices = as_executed(choices, space, self.config)
        if isinstance(space, MultiDiscrete):  # not one-hot: released checkpoints hold critics of this width
            return choices.reshape(len(choices), -1)
        return action_features(space, choices)

    def _learn_rewards(self, steps: Batch) -> None:
        self.metrics.log_dict(self.correction.update(steps), key=DEFAULT_MODULE_ID, window=1)

    def _correct(self, steps: Batch) -> np.ndarray:
        if self._replays:
            self._recent.append(steps)
        else:
            self._learn_rewards(steps)
        corrected = self.correction.correct(steps)[Columns.REWARDS]
        change = float(np.abs(corrected - np.nan_to_num(steps[Columns.REWARDS])).mean())
        self.metrics.log_value((DEFAULT_MODULE_ID, "estimated_noise"), change, window=1)
        return corrected

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().after_gradient_based_update(timesteps=timesteps)
        env_steps = timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        if self._recent and env_steps - self._updated_at >= UPDATE_INTERVAL:
            self._updated_at = env_steps
            self._learn_rewards(join(self._recent))

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if is_wanted(self, CORRECTOR_STATE, components, not_components):
            state |= self.correction.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.correction.set_state(state)
