"""SAC's update (Haarnoja et al., 2018). `log_probs` are of actions that the policy has just sampled."""

import torch
from gymnasium.spaces import flatdim
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn import functional

from robust_rllib.algorithms.learner import Tensors
from robust_rllib.algorithms.module import POLICY_Q, QF_PREDS
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.returns import one_step_targets
from robust_rllib.connectors.columns import Batch
from robust_rllib.networks.training import follow

ADAM_EPSILON = 1e-7  # RLlib's


def critics_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """The sum of the critics' Huber losses, from shapes (critics, rows) and (rows,)."""
    return len(q_values) * functional.huber_loss(q_values, targets.expand_as(q_values))


def actor_loss(policy_values: Tensor, log_probs: Tensor, log_temperature: Tensor) -> Tensor:
    return (log_temperature.detach().exp() * log_probs - policy_values).mean()


def temperature_loss(log_temperature: Tensor, log_probs: Tensor, target_entropy: float) -> Tensor:
    return -torch.mean(log_temperature * (log_probs.detach() + target_entropy))


class SACLearner(ReplayLearner):
    """The learner of `ArraySACConfig`. RLlib builds it from the config. Derive from it for a loss of your own.

    Attributes:
        phase: Always "all": one step moves the critics, the actor and the temperature together.

    Example:
        >>> from robust_rllib import ArraySACConfig, SACLearner
        >>> class Gentle(SACLearner):
        ...     def compute_loss_for_module(self, *, fwd_out, **others):
        ...         loss = super().compute_loss_for_module(fwd_out=fwd_out, **others)
        ...         return loss + 0.1 * fwd_out["policy_actions"].square().mean()
        >>> config = ArraySACConfig().environment("Pendulum-v1").learners(learner_class=Gentle)
    """

    reward_powers = ReplayLearner.reward_powers | {"temperature": 1}

    def build(self) -> None:
        super().build()
        given = self.settings.target_entropy
        self._target_entropy = -flatdim(self.nets.action_space) if given == "auto" else given

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        """Registers an Adam each as "actor", "critics" and "temperature"."""
        nets, lr = self.module[module_id], self.settings.lr
        self.add_optimizer("actor", nets.actor.parameters(), lr, ADAM_EPSILON)
        self.add_optimizer("critics", nets.critics.parameters(), self.settings.critic_lr or lr, ADAM_EPSILON)
        self.add_optimizer("temperature", [nets.log_temperature], lr, ADAM_EPSILON)

    def train_on(self, sampled: Batch) -> None:
        nets = self.nets
        for batch in self.minibatches(self.tensors(sampled)):
            fwd_out, log_temperature = self.forward("all", batch), nets.log_temperature.detach().clone()
            batch[Columns.VALUE_TARGETS] = targets = self._targets(batch)
            self.gradient_step(batch, fwd_out)
            follow(nets.target_critics, nets.critics, self.settings.tau)
            self.updates += 1
        with torch.no_grad():
            self.iteration_metrics |= {
                "q_loss": critics_loss(fwd_out[QF_PREDS][:1], targets),
                "policy_loss": actor_loss(fwd_out[POLICY_Q], fwd_out[Columns.ACTION_LOGP], log_temperature),
                "q_mean": fwd_out[POLICY_Q].mean(),
                "temperature": log_temperature.exp(),
            }

    @torch.no_grad()
    def _targets(self, batch: Tensors) -> Tensor:
        nets, next_states = self.nets, batch[Columns.NEXT_OBS]
        actions, log_probs = nets.sample(nets.actor(next_states))
        next_values = nets.target_critics(next_states, actions)[..., 0].amin(0) - nets.log_temperature.exp() * log_probs
        return one_step_targets(batch[Columns.REWARDS], next_values, batch[Columns.TERMINATEDS], self.settings.gamma)

    def compute_loss_for_module(
        self, *, module_id: str, config: AlgorithmConfig, batch: Tensors, fwd_out: Tensors
    ) -> Tensor:
        """The loss of one gradient step. Override it to change what is learnt.

        Args:
            module_id: RLlib's name for the only module.
            config: The algorithm's config, with any keys that your subclass declares.
            batch: `obs` and `new_obs` of shape (rows, inputs); `actions` of shape (rows, entries), in [-1, 1]; and
                `rewards`, `terminateds` and `value_targets` of shape (rows,). Rewards are corrected, and all is in the
                networks' units.
            fwd_out: `qf_preds`, the values of the batch's actions, of shape (2, rows); `action_dist_inputs`, means
                beside log deviations, of shape (rows, 2 x entries); the sampled `policy_actions` of shape
                (rows, entries); and their `action_logp` and their lower value `policy_q`, of shape (rows,).

        Returns:
            A tensor that holds one number.
        """
        log_temperature, log_probs = self.nets.log_temperature, fwd_out[Columns.ACTION_LOGP]
        return (
            critics_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])
            + actor_loss(fwd_out[POLICY_Q], log_probs, log_temperature)
            + temperature_loss(log_temperature, log_probs, self._target_entropy)
        )
