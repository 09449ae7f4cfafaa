"""The update of TD3 (Fujimoto et al., 2018), with the target of ADER (arXiv 2109.03443)."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn import functional

from robust_rllib.algorithms.learner import Tensors
from robust_rllib.algorithms.module import POLICY_Q, QF_PREDS
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.returns import one_step_targets, q_bias
from robust_rllib.connectors.columns import Batch, segment_ends
from robust_rllib.networks.training import follow, predict
from robust_rllib.spec.algorithms import ADERSettings


def eta(alpha: float, kappa: float, env_steps: int, eta_steps: int) -> float:
    """ADER's penalty: alpha - kappa sqrt(ln t / t), with t = 2 + env_steps / K."""
    t = 2 + env_steps / eta_steps
    return alpha - kappa * math.sqrt(math.log(t) / t)


def spread(q_values: Tensor) -> Tensor:
    """The population standard deviation of one or two critics, shape (critics, ...)."""
    return (q_values[0] - q_values[-1]).abs() / 2


def penalised_value(q_values: Tensor, penalty: float) -> Tensor:
    """mean - eta x spread. At eta 1 this is the minimum of two critics; one critic is left as it is."""
    first, last = q_values[0], q_values[-1]
    lower = torch.minimum(first, last)
    return lower if penalty == 1 else lower.lerp(torch.maximum(first, last), (1 - penalty) / 2)


def critics_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    """The sum of the critics' mean squared errors, from shapes (critics, rows) and (rows,)."""
    return len(q_values) * functional.mse_loss(q_values, targets.expand_as(q_values))


def actor_loss(policy_values: Tensor) -> Tensor:
    return -policy_values.mean()


class TD3Learner(ReplayLearner):
    """The learner of `TD3Config`, `DDPGConfig` and `ADERConfig`. RLlib builds it from the config.

    Derive from it for a loss of your own.

    Attributes:
        phase: "critics" in every update, and then "actor" in every `policy_delay`-th.

    Example:
        >>> from robust_rllib import TD3Config, TD3Learner
        >>> class Gentle(TD3Learner):
        ...     def compute_loss_for_module(self, *, fwd_out, **others):
        ...         loss = super().compute_loss_for_module(fwd_out=fwd_out, **others)
        ...         if self.phase == "actor":
        ...             return loss + 0.1 * fwd_out["policy_actions"].square().mean()
        ...         return loss
        >>> config = TD3Config().environment("Pendulum-v1").learners(learner_class=Gentle)
    """

    reward_powers = ReplayLearner.reward_powers | {"q_bias": 1, "q_spread": 1}

    def build(self) -> None:
        super().build()
        self._last_fit: tuple[Tensor, Tensor] | None = None  # this iteration's last values and targets
        self._adapts = isinstance(self.settings, ADERSettings)
        self.eta = self._eta_at(0) if self._adapts else 1.0

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        """Registers an Adam each as "actor" and "critics"."""
        phases, lr = self.module[module_id].phases(), self.settings.lr
        self.add_optimizer("actor", phases["actor"], lr)
        self.add_optimizer("critics", phases["critics"], self.settings.critic_lr or lr)

    def train_on(self, sampled: Batch) -> None:
        nets, settings = self.nets, self.settings
        for batch in self.minibatches(self.tensors(sampled)):
            batch[Columns.VALUE_TARGETS] = self._targets(batch)
            fwd_out = self.forward("critics", batch)
            self.gradient_step(batch, fwd_out)
            self._last_fit = fwd_out[QF_PREDS].detach(), batch[Columns.VALUE_TARGETS].detach()
            self.updates += 1

            if self.updates % settings.policy_delay == 0:
                fwd_out = self.forward("actor", batch)
                self.gradient_step(batch, fwd_out)
                self.iteration_metrics["policy_loss"] = actor_loss(fwd_out[POLICY_Q].detach())
                follow(nets.target_actor, nets.actor, settings.tau)
                follow(nets.target_critics, nets.critics, settings.tau)

            if self._adapts and self.updates % settings.eta_hold == 0:
                self.eta = self._eta_at(self.replay.added)

    @torch.no_grad()
    def _targets(self, batch: Tensors) -> Tensor:
        nets, settings, next_states = self.nets, self.settings, batch[Columns.NEXT_OBS]
        actions = nets.target_actor(next_states).tanh()
        if settings.target_noise:
            noise = self.rng.standard_normal(tuple(actions.shape), np.float32) * settings.target_noise
            limit = settings.target_noise_clip
            actions = (actions + self.tensor(noise.clip(-limit, limit))).clamp(-1, 1)
        next_values = penalised_value(nets.target_critics(next_states, actions)[..., 0], self.eta)
        return one_step_targets(batch[Columns.REWARDS], next_values, batch[Columns.TERMINATEDS], settings.gamma)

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
            fwd_out: `qf_preds`, the values of the batch's actions, of shape (critics, rows); `policy_actions` of shape
                (rows, entries); and `policy_q`, the first critic's values of those, of shape (rows,).

        Returns:
            A tensor that holds one number.
        """
        if self.phase == "actor":
            return actor_loss(fwd_out[POLICY_Q])
        return critics_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])

    def _eta_at(self, env_steps: int) -> float:
        return eta(self.settings.alpha, self.settings.kappa, env_steps, self.settings.eta_steps)

    def measure(self, corrected: Batch) -> dict[str, Any]:
        if not self.updates:
            return {}
        fresh = self.in_network_units(corrected)
        states, actions, next_states = (
            self.tensor(fresh[name]) for name in (Columns.OBS, Columns.ACTIONS, Columns.NEXT_OBS)
        )
        q_values = predict(self.nets.critics, states, actions)[..., 0]
        next_q_values = predict(self.nets.critics, next_states, predict(self.nets.actor, next_states).tanh())[..., 0]
        bias = q_bias(
            q_values.mean(0).cpu().numpy(),
            next_q_values.mean(0).cpu().numpy(),
            fresh[Columns.REWARDS],
            fresh[Columns.TERMINATEDS],
            segment_ends(fresh),
            self.settings.gamma,
        )
        metrics = {"q_mean": float(q_values.mean())}
        if self._last_fit:
            metrics["q_loss"], self._last_fit = float(critics_loss(*self._last_fit)) / len(q_values), None
        if bias is not None:
            metrics["q_bias"] = bias
        if len(q_values) > 1:
            metrics.update(eta=self.eta, q_spread=float(spread(q_values).mean()))
        return metrics

    def get_progress(self) -> dict[str, Any]:
        return super().get_progress() | {"eta": self.eta}

    def set_progress(self, progress: dict[str, Any]) -> None:
        super().set_progress(progress)
        self.eta = progress["eta"]
