"""DQN's update: a clipped gradient norm, and no double Q-learning."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from robust_rllib.algorithms.dqn import losses
from robust_rllib.algorithms.gradient_steps import Tensors
from robust_rllib.algorithms.learner import NEXT_MASK
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.outputs import QF_PREDS
from robust_rllib.algorithms.returns import one_step_targets
from robust_rllib.connectors.columns import Batch
from robust_rllib.networks.targets import follow, predict


class DQNLearner(ReplayLearner):
    """Its only phase is "q"."""

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        self.add_optimizer("q", self.module[module_id].q.parameters(), self.settings.lr)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        return losses.q_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])

    def learn(self, fresh: Batch) -> None:
        # The weights stood still while these steps were taken, so one copy serves every interval in them.
        before, interval = self.replay.added, self.settings.target_interval
        if (before + len(fresh[Columns.REWARDS])) // interval > before // interval:
            follow(self.nets.target_q, self.nets.q, 1)
        super().learn(fresh)

    def train_on(self, sampled: Batch) -> None:
        columns = self.tensors(sampled)
        next_values = losses.best_values(predict(self.nets.target_q, columns[Columns.NEXT_OBS]), columns.get(NEXT_MASK))
        columns[Columns.VALUE_TARGETS] = one_step_targets(
            columns[Columns.REWARDS], next_values, columns[Columns.TERMINATEDS], self.settings.gamma
        )
        for batch in self.minibatches(columns):
            fwd_out = self.forward("q", batch)
            self.descend(batch, fwd_out)
            self.updates += 1
        with torch.no_grad():
            values = fwd_out[QF_PREDS]
            self.iteration_metrics |= {
                "q_loss": losses.q_loss(values, batch[Columns.VALUE_TARGETS]),
                "q_mean": values.mean(),
            }
