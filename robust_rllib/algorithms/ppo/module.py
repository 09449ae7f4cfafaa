"""PPO's networks, and the chances of its choices, from outputs of shape (rows, outputs)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from torch import Tensor

from robust_rllib.algorithms.module import LazyOutputs, Maker, PolicyModule
from robust_rllib.environments.observations import MASK_KEY
from robust_rllib.networks.training import target_copy
from robust_rllib.policy.policy import Policy

ENTROPY, _LOG_CHANCES = "entropy", "log_chances"
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_IMPOSSIBLE = -1e30  # finite, so that a chance of zero times its logarithm is zero


def gaussian_log_prob(means: Tensor, log_std: Tensor, choices: Tensor) -> Tensor:
    errors = means - choices
    return (errors * errors) @ (-0.5 * (-2 * log_std).exp()) - (log_std + _LOG_ROOT_TWO_PI).sum()


def gaussian_entropy(log_std: Tensor) -> Tensor:
    return (log_std + _LOG_ROOT_TWO_PI + 0.5).sum()


def log_chances(logits: Tensor, counts: Sequence[int], allowed: Tensor | None) -> Tensor:
    """Of every value of every entry, side by side. An entry has `counts` values, and is independent of the others."""
    if allowed is not None:
        logits = logits.masked_fill(~allowed, _IMPOSSIBLE)
    # Transposed, since a reduction over a short last axis is not vectorised.
    return torch.cat([entry.log_softmax(0) for entry in logits.T.split(list(counts))]).T


def categorical_log_prob(chances: Tensor, counts: Sequence[int], choices: Tensor) -> Tensor:
    """`chances` are `log_chances`."""
    sizes = torch.tensor(counts, device=choices.device)
    return chances.gather(1, choices.reshape(len(choices), -1) + sizes.cumsum(0) - sizes).sum(1)


def categorical_entropy(chances: Tensor) -> Tensor:
    return -(chances.exp() * chances).sum(1)


class PPOModule(PolicyModule):
    """Separate networks for the policy and the value, and a log standard deviation per continuous action.

    A state's value is `value_level` plus `value_scale` times the value network's output. The learner sets those two.
    With a `policy_tau` below 1, `target_actor` is a moving average of the actor that explores.
    """

    activation = "tanh"
    value_level: Tensor
    value_scale: Tensor

    def setup(self) -> None:
        super().setup()
        self._counts = self.actions.counts
        outputs = sum(self._counts) or flatdim(self.action_space)
        self.actor, self.value = self.make_network(outputs), self.make_network(1)
        log_std = torch.full((outputs,), float(self.model_config["initial_log_std"]))
        self.log_std = torch.nn.Parameter(log_std, requires_grad=not self._counts)
        self.register_buffer("value_level", torch.tensor(0.0))
        self.register_buffer("value_scale", torch.tensor(1.0))
        if self.model_config.get("zero_output_layers"):
            for network in self.actor, self.value:
                perceptron: Any = getattr(network, "head", network)
                for parameter in perceptron[-1].parameters():
                    torch.nn.init.zeros_(parameter)
        self.averages = self.model_config.get("policy_tau", 1) < 1
        if self.averages:
            self.target_actor = target_copy(self.actor)

    def as_values(self, outputs: Tensor) -> Tensor:
        """From the value network's, of shape (rows, 1)."""
        return torch.addcmul(self.value_level, self.value_scale, outputs.squeeze(1))

    def phases(self) -> dict[str, list[torch.nn.Parameter]]:
        return {"policy": [*self.actor.parameters(), self.log_std], "value": [*self.value.parameters()]}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> LazyOutputs:
        networks: dict[str, Maker] = {
            Columns.ACTION_DIST_INPUTS: lambda _: self.actor(batch[Columns.OBS]),
            Columns.VF_PREDS: lambda _: self.as_values(self.value(batch[Columns.OBS])),
        }
        return LazyOutputs(networks | (self._categorical(batch) if self._counts else self._gaussian(batch)))

    def _gaussian(self, batch: dict[str, Any]) -> dict[str, Maker]:
        return {
            Columns.ACTION_LOGP: lambda out: gaussian_log_prob(
                out[Columns.ACTION_DIST_INPUTS], self.log_std, batch[Columns.ACTIONS]
            ),
            ENTROPY: lambda _: gaussian_entropy(self.log_std).expand(len(batch[Columns.OBS])),
        }

    def _categorical(self, batch: dict[str, Any]) -> dict[str, Maker]:
        return {
            _LOG_CHANCES: lambda out: log_chances(out[Columns.ACTION_DIST_INPUTS], self._counts, batch.get(MASK_KEY)),
            Columns.ACTION_LOGP: lambda out: categorical_log_prob(
                out[_LOG_CHANCES], self._counts, batch[Columns.ACTIONS]
            ),
            ENTROPY: lambda out: categorical_entropy(out[_LOG_CHANCES]),
        }

    def policy(self, env_steps: int | None = None) -> Policy:
        std = np.exp(self.log_std.detach().cpu().numpy())
        actor = self.target_actor if self.averages and env_steps is None else self.actor
        return self.policy_of(actor, "softmax" if self._counts else "gaussian", std)
