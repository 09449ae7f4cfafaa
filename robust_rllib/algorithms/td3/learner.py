"""The update of TD3 (Fujimoto et al., 2018), with ADER's target."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from robust_rllib.algorithms.gradient_steps import Tensors
from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.algorithms.outputs import POLICY_Q, QF_PREDS
from robust_rllib.algorithms.returns import one_step_targets
from robust_rllib.algorithms.td3 import losses
from robust_rllib.algorithms.td3.bias import q_bias
from robust_rllib.algorithms.td3.targets import eta, penalised_value, spread
from robust_rllib.connectors.columns import Batch, segment_ends
from robust_rllib.networks.kernels import tanh_
from robust_rllib.networks.targets import follow, predict
from robust_rllib.spec.algorithms import ADERSettings


class TD3Learner(ReplayLearner):
    """Its phases are "critics" and, after every `policy_delay` of those, "actor"."""

    reward_powers = ReplayLearner.reward_powers | {"q_bias": 1, "q_spread": 1}

    def build(self) -> None:
        super().build()
        # Of this iteration's last updates. Their losses are worked out only once, for the metrics.
        self._last_fit: tuple[Tensor, Tensor] | None = None
        self._last_policy_values: Tensor | None = None
        self._adapts = isinstance(self.settings, ADERSettings)
        self.eta = self._eta_at(0) if self._adapts else 1.0

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        phases, lr = self.module[module_id].phases(), self.settings.lr
        self.add_optimizer("actor", phases["actor"], lr)
        self.add_optimizer("critics", phases["critics"], self.settings.critic_lr or lr)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        if self.phase == "actor":
            return losses.actor_loss(fwd_out[POLICY_Q])
        return losses.critics_loss(fwd_out[QF_PREDS], batch[Columns.VALUE_TARGETS])

    def _eta_at(self, env_steps: int) -> float:
        return eta(self.settings.alpha, self.settings.kappa, env_steps, self.settings.eta_steps)

    def train_on(self, sampled: Batch) -> None:
        nets, settings = self.nets, self.settings
        for batch in self._with_targets(self.tensors(sampled)):
            fwd_out = self.forward("critics", batch)
            self.descend(batch, fwd_out)
            self._last_fit = fwd_out[QF_PREDS].detach(), batch[Columns.VALUE_TARGETS]
            self.updates += 1
            if self.updates % settings.policy_delay == 0:
                fwd_out = self.forward("actor", batch)
                self.descend(batch, fwd_out)
                self._last_policy_values = fwd_out[POLICY_Q].detach()
                follow(nets.target_actor, nets.actor, settings.tau)
                follow(nets.target_critics, nets.critics, settings.tau)
            if self._adapts and self.updates % settings.eta_hold == 0:
                self.eta = self._eta_at(self.replay.added)

    def _with_targets(self, columns: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
        """The minibatches. Two share one pass of the target networks, unless those move in between."""
        settings, batches = self.settings, self.minibatches(columns)
        ahead: Sequence[Tensor] = ()
        for index, batch in enumerate(batches):
            if ahead:
                next_q_values, ahead = ahead[0], ()
            elif index + 1 < len(batches) and (self.updates + 1) % settings.policy_delay:
                both = torch.cat([batch[Columns.NEXT_OBS], batches[index + 1][Columns.NEXT_OBS]])
                next_q_values, *ahead = self._next_q_values(both).chunk(2, 1)
            else:
                next_q_values = self._next_q_values(batch[Columns.NEXT_OBS])
            batch[Columns.VALUE_TARGETS] = one_step_targets(
                batch[Columns.REWARDS],
                penalised_value(next_q_values, self.eta),
                batch[Columns.TERMINATEDS],
                settings.gamma,
            )
            yield batch

    def _next_q_values(self, next_states: Tensor) -> Tensor:
        actions = tanh_(self.nets.target_actor(next_states))
        if self.settings.target_noise:
            noise = self.rng.standard_normal(tuple(actions.shape), np.float32) * self.settings.target_noise
            limit = self.settings.target_noise_clip
            actions.add_(self.tensor(noise.clip(-limit, limit))).clamp_(-1, 1)
        return self.nets.target_critics(next_states, actions)[..., 0]

    def measure(self, corrected: Batch) -> dict[str, Any]:
        if not self.updates:
            return {}
        fresh = self.normalise_batch(batch=corrected)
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
            metrics["q_loss"] = float(losses.critics_loss(*self._last_fit)) / len(q_values)
        if self._last_policy_values is not None:
            metrics["policy_loss"] = float(losses.actor_loss(self._last_policy_values))
        self._last_fit = self._last_policy_values = None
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
