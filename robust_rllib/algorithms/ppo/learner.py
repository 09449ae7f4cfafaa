"""PPO's update."""

from typing import Any

import numpy as np
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.learner import ArrayLearner
from robust_rllib.algorithms.ppo.advantages import EstimateAdvantages
from robust_rllib.algorithms.ppo.surrogate import ClippedSurrogate
from robust_rllib.connectors.columns import Batch
from robust_rllib.nets.full_batch import FullBatch
from robust_rllib.nets.training import fit, mean_loss, squared_error


class PPOLearner(ArrayLearner):
    """Updates the corrector, corrects, normalises, estimates advantages, then takes full-batch steps."""

    reward_powers = {"value_loss": 2}

    def build(self) -> None:
        super().build()
        settings = self.settings
        advantages = EstimateAdvantages(
            self._value_of, settings.gamma, settings.gae_lambda, settings.bootstrap_time_limits
        )
        self._prepare = ConnectorPipelineV2(connectors=[self.correct_rewards, self.normalise_batch, advantages])

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        nets, settings = self.module[module_id], self.settings
        self._policy_optimizer = self.add_optimizer("policy", [nets.actor.weights, nets.log_std], settings.lr)
        self._value_optimizer = self.add_optimizer("value", [nets.value.weights], settings.value_lr)

    def _value_of(self, observations: np.ndarray) -> np.ndarray:
        return self.nets.value(self.tensor(observations))[:, 0].cpu().numpy()

    def learn(self, fresh: Batch) -> None:
        self.iteration_metrics |= self.update_corrector(fresh)
        self.update_normaliser(fresh)
        batch = self._prepare(rl_module=self.module, batch=fresh, episodes=[])
        self._improve_policy(batch)

        observations = self.tensor(batch[Columns.OBS])
        value_loss = squared_error(self.tensor(batch[Columns.VALUE_TARGETS]))
        fit(self.nets.value, self._value_optimizer, observations, value_loss, self.settings.value_steps)
        self.iteration_metrics["value_loss"] = mean_loss(self.nets.value, observations, value_loss)

    def _improve_policy(self, batch: Batch) -> None:
        nets, settings = self.nets, self.settings
        observations = self.tensor(batch[Columns.OBS])
        surrogate = ClippedSurrogate(
            nets.actor(observations),
            None if nets.discrete else nets.log_std,
            self.tensor(batch[Columns.ACTIONS]),
            self.tensor(batch[Columns.ADVANTAGES]),
            settings.clip_param,
        )
        rows, taken = FullBatch(nets.actor, observations), 0
        while taken < settings.policy_steps:
            loss = rows.gradient(surrogate)
            if settings.max_kl is not None and surrogate.kl > settings.max_kl:
                break
            if not nets.discrete:
                nets.log_std.grad = surrogate.log_std_gradient
            self._policy_optimizer.step()
            taken += 1
        self.iteration_metrics |= {"policy_loss": loss, "kl": surrogate.kl, "policy_steps": taken}
