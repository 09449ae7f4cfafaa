"""SAC's update."""

from typing import Any

import torch
from gymnasium.spaces import flatdim
from ray.rllib.core import COMPONENT_OPTIMIZER
from ray.rllib.core.columns import Columns
from torch import Tensor

from robust_rllib.algorithms.gradient_steps import Tensors
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.outputs import POLICY_Q, QF_PREDS
from robust_rllib.algorithms.returns import one_step_targets
from robust_rllib.algorithms.sac import losses
from robust_rllib.algorithms.sac.earlier_formats import upgraded_learner_state
from robust_rllib.connectors.columns import Batch
from robust_rllib.networks.targets import follow

ADAM_EPSILON = 1e-7  # RLlib's


class SACLearner(ReplayLearner):
    """Its only phase, "all", moves the critics, the actor and the temperature together."""

    reward_powers = ReplayLearner.reward_powers | {"temperature": 1}

    def build(self) -> None:
        super().build()
        given = self.settings.target_entropy
        self._target_entropy = -flatdim(self.nets.action_space) if given == "auto" else given

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        nets, lr = self.module[module_id], self.settings.lr
        self.add_optimizer("actor", nets.actor.parameters(), lr, ADAM_EPSILON)
        self.add_optimizer("critics", nets.critics.parameters(), self.settings.critic_lr or lr, ADAM_EPSILON)
        self.add_optimizer("temperature", [nets.log_temperature], lr, ADAM_EPSILON)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        log_temperature, log_probs = self.nets.log_temperature, fwd_out[Columns.ACTION_LOGP]
        return (
            losses.critics_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])
            + losses.actor_loss(fwd_out[POLICY_Q], log_probs, log_temperature)
            + losses.temperature_loss(log_temperature, log_probs, self._target_entropy)
        )

    def train_on(self, sampled: Batch) -> None:
        nets, settings, columns = self.nets, self.settings, self.tensors(sampled)
        for batch in self.minibatches(columns):
            fwd_out, log_temperature = self.forward("all", batch), nets.log_temperature.detach().clone()
            batch[Columns.VALUE_TARGETS] = targets = one_step_targets(
                batch[Columns.REWARDS],
                self._next_values(batch[Columns.NEXT_OBS]),
                batch[Columns.TERMINATEDS],
                settings.gamma,
            )
            self.descend(batch, fwd_out)
            follow(nets.target_critics, nets.critics, settings.tau)
            self.updates += 1
        with torch.no_grad():
            self.iteration_metrics |= {
                "q_loss": losses.critics_loss(fwd_out[QF_PREDS][:1], targets),
                "policy_loss": losses.actor_loss(fwd_out[POLICY_Q], fwd_out[Columns.ACTION_LOGP], log_temperature),
                "q_mean": fwd_out[POLICY_Q].mean(),
                "temperature": log_temperature.exp(),
            }

    @torch.no_grad()
    def _next_values(self, next_states: Tensor) -> Tensor:
        nets = self.nets
        actions, log_probs = nets.sample(nets.actor(next_states))
        return nets.target_critics(next_states, actions).squeeze(-1).amin(0) - nets.log_temperature.exp() * log_probs

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(upgraded_learner_state(state, self.get_state(COMPONENT_OPTIMIZER)[COMPONENT_OPTIMIZER]))

    def set_progress(self, progress: dict[str, Any]) -> None:
        super().set_progress(progress)
        if "log_alpha" in progress:  # before format 3
            self.nets.log_temperature.data.fill_(progress["log_alpha"])
