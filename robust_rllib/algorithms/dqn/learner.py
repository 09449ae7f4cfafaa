"""DQN's update (Mnih et al., 2015): a Huber loss, a clipped gradient norm, and no double Q-learning."""

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn import functional

from robust_rllib.algorithms.learner import NEXT_MASK, Tensors
from robust_rllib.algorithms.module import QF_PREDS
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.returns import one_step_targets
from robust_rllib.connectors.columns import Batch
from robust_rllib.networks.training import follow, predict


def best_values(q_values: Tensor, allowed: Tensor | None) -> Tensor:
    """From shape (rows, actions). An episode's last state may allow no action, and then all count."""
    if allowed is not None:
        q_values = q_values.masked_fill(~allowed & allowed.any(1, keepdim=True), -torch.inf)
    return q_values.amax(1)


class DQNLearner(ReplayLearner):
    """The learner of `PaperDQNConfig`. RLlib builds it from the config. Derive from it for a loss of your own.

    Attributes:
        phase: Always "q".

    Example:
        >>> from robust_rllib import DQNLearner, PaperDQNConfig
        >>> class Squared(DQNLearner):
        ...     def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
        ...         return (fwd_out["qf_preds"] - batch["value_targets"]).square().mean()
        >>> config = PaperDQNConfig().environment("CartPole-v1").learners(learner_class=Squared)
    """

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        """Registers Adam as "q"."""
        self.add_optimizer("q", self.module[module_id].q.parameters(), self.settings.lr)

    def learn(self, fresh: Batch) -> None:
        # The weights stood still while these steps were taken, so one copy serves every interval in them.
        before, interval = self.replay.added, self.settings.target_interval
        if (before + len(fresh[Columns.REWARDS])) // interval > before // interval:
            follow(self.nets.target_q, self.nets.q, 1)
        super().learn(fresh)

    def train_on(self, sampled: Batch) -> None:
        columns = self.tensors(sampled)
        next_values = best_values(predict(self.nets.target_q, columns[Columns.NEXT_OBS]), columns.get(NEXT_MASK))
        columns[Columns.VALUE_TARGETS] = one_step_targets(
            columns[Columns.REWARDS], next_values, columns[Columns.TERMINATEDS], self.settings.gamma
        )
        for batch in self.minibatches(columns):
            fwd_out = self.forward("q", batch)
            self.gradient_step(batch, fwd_out)
            self.updates += 1
        values = fwd_out[QF_PREDS].detach()
        self.iteration_metrics |= {
            "q_loss": functional.huber_loss(values, batch[Columns.VALUE_TARGETS].detach()),
            "q_mean": values.mean(),
        }

    def compute_loss_for_module(
        self, *, module_id: str, config: AlgorithmConfig, batch: Tensors, fwd_out: Tensors
    ) -> Tensor:
        """The loss of one gradient step. Override it to change what is learnt.

        Args:
            module_id: RLlib's name for the only module.
            config: The algorithm's config, with any keys that your subclass declares.
            batch: `obs` and `new_obs` of shape (rows, inputs); `actions` of shape (rows,), counted from 0; and
                `rewards`, `terminateds` and `value_targets` of shape (rows,). Rewards are corrected, and all is in the
                networks' units.
            fwd_out: `q_values` of shape (rows, actions); and `qf_preds`, those of the batch's actions, of shape
                (rows,).

        Returns:
            A tensor that holds one number.
        """
        return functional.huber_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])
