"""The update of TD3 (Fujimoto et al., 2018), with ADER's target."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.td3.bias import q_bias
from robust_rllib.algorithms.td3.targets import eta, penalised_value, spread
from robust_rllib.connectors.columns import Batch, segment_ends
from robust_rllib.nets.kernels import tanh_
from robust_rllib.spec.algorithms import ADERSettings


class TD3Learner(ReplayLearner):
    reward_powers = ReplayLearner.reward_powers | {"q_bias": 1, "q_spread": 1}

    def build(self) -> None:
        super().build()
        self._adapts = isinstance(self.settings, ADERSettings)
        self.eta = self._eta_at(0) if self._adapts else 1.0

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        nets, lr = self.module[module_id], self.settings.lr
        self._actor_optimizer = self.add_optimizer("actor", [nets.actor.weights], lr)
        self._critic_optimizer = self.add_optimizer("critics", [nets.critics.weights], self.settings.critic_lr or lr)

    def _eta_at(self, env_steps: int) -> float:
        return eta(self.settings.alpha, self.settings.kappa, env_steps, self.settings.eta_steps)

    def train_on(self, sampled: Batch, minibatches: list[slice]) -> None:
        nets, settings = self.nets, self.settings
        states, actions, next_states, rewards = (
            self.tensor(sampled[name]) for name in (Columns.OBS, Columns.ACTIONS, Columns.NEXT_OBS, Columns.REWARDS)
        )
        # A time limit is not a terminal state: only termination stops the bootstrap.
        discounts = self.tensor(settings.gamma * ~sampled[Columns.TERMINATEDS])
        for rows in minibatches:
            targets = torch.addcmul(rewards[rows], discounts[rows], self._next_values(next_states[rows]))
            self._improve_critics(torch.cat([states[rows], actions[rows]], 1), targets)
            self.updates += 1
            if self.updates % settings.policy_delay == 0:
                self._improve_actor(states[rows])
                nets.target_actor.weights.lerp_(nets.actor.weights, settings.tau)
                nets.target_critics.weights.lerp_(nets.critics.weights, settings.tau)
            if self._adapts and self.updates % settings.eta_hold == 0:
                self.eta = self._eta_at(self.replay.added)

    def _next_values(self, next_states: Tensor) -> Tensor:
        actions = tanh_(self.nets.target_actor(next_states))
        if self.settings.target_noise:
            noise = self.rng.standard_normal(tuple(actions.shape), np.float32) * self.settings.target_noise
            limit = self.settings.target_noise_clip
            actions.add_(self.tensor(noise.clip(-limit, limit))).clamp_(-1, 1)
        return penalised_value(self.nets.target_critics(torch.cat([next_states, actions], 1))[..., 0], self.eta)

    def _improve_critics(self, pairs: Tensor, targets: Tensor) -> None:
        """Minimises the sum of the critics' mean squared errors."""
        trace = self.nets.critics.trace(pairs)
        errors = trace[-1] - targets[:, None]
        self.nets.critics.backward(trace, errors * (2 / len(pairs)))
        self._critic_optimizer.step()
        self.iteration_metrics["q_loss"] = errors.square_().mean()

    def _improve_actor(self, states: Tensor) -> None:
        """Maximises the first critic's mean value."""
        actor_trace = self.nets.actor.trace(states)
        actions = tanh_(actor_trace[-1])
        critic_trace = self.nets.critics.trace(torch.cat([states, actions], 1), member=0)
        by_value = torch.full_like(critic_trace[-1], -1 / len(states))
        by_action = self.nets.critics.input_gradient(critic_trace, by_value, member=0)[:, states.shape[1] :]
        self.nets.actor.backward(actor_trace, by_action * (1 - actions * actions))
        self._actor_optimizer.step()
        self.iteration_metrics["policy_loss"] = -critic_trace[-1].mean()

    def measure(self, corrected: Batch) -> dict[str, Any]:
        if not self.updates:
            return {}
        fresh = self.normalise_batch(batch=corrected)
        states, actions, next_states = (
            self.tensor(fresh[name]) for name in (Columns.OBS, Columns.ACTIONS, Columns.NEXT_OBS)
        )
        q_values = self.nets.critics(torch.cat([states, actions], 1))[..., 0]
        next_q_values = self.nets.critics(torch.cat([next_states, tanh_(self.nets.actor(next_states))], 1))[..., 0]
        bias = q_bias(
            q_values.mean(0).cpu().numpy(),
            next_q_values.mean(0).cpu().numpy(),
            fresh[Columns.REWARDS],
            fresh[Columns.TERMINATEDS],
            segment_ends(fresh),
            self.settings.gamma,
        )
        metrics = {"q_mean": float(q_values.mean())}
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
