"""PPO's networks."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.module import PolicyModule
from robust_rllib.algorithms.outputs import Maker, Outputs
from robust_rllib.algorithms.ppo import distributions
from robust_rllib.environments.layout import MASK_KEY
from robust_rllib.policy.policy import Policy

ENTROPY, _LOG_CHANCES = "entropy", "log_chances"


class PPOModule(PolicyModule):
    """Separate networks for the policy and the value, and a log standard deviation per continuous action."""

    activation = "tanh"

    def setup(self) -> None:
        super().setup()
        self._counts = self.actions.counts
        outputs = sum(self._counts) or flatdim(self.action_space)
        self.actor, self.value = self.make_network(outputs), self.make_network(1)
        log_std = torch.full((outputs,), float(self.model_config["initial_log_std"]))
        self.log_std = torch.nn.Parameter(log_std, requires_grad=not self._counts)

    def phases(self) -> dict[str, list[torch.nn.Parameter]]:
        return {"policy": [*self.actor.parameters(), self.log_std], "value": [*self.value.parameters()]}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> Outputs:
        networks: dict[str, Maker] = {
            Columns.ACTION_DIST_INPUTS: lambda _: self.actor(batch[Columns.OBS]),
            Columns.VF_PREDS: lambda _: self.value(batch[Columns.OBS]).squeeze(1),
        }
        return Outputs(networks | (self._categorical(batch) if self._counts else self._gaussian(batch)))

    def _gaussian(self, batch: dict[str, Any]) -> dict[str, Maker]:
        return {
            Columns.ACTION_LOGP: lambda out: distributions.gaussian_log_prob(
                out[Columns.ACTION_DIST_INPUTS], self.log_std, batch[Columns.ACTIONS]
            ),
            ENTROPY: lambda _: distributions.gaussian_entropy(self.log_std).expand(len(batch[Columns.OBS])),
        }

    def _categorical(self, batch: dict[str, Any]) -> dict[str, Maker]:
        return {
            _LOG_CHANCES: lambda out: distributions.log_chances(
                out[Columns.ACTION_DIST_INPUTS], self._counts, batch.get(MASK_KEY)
            ),
            Columns.ACTION_LOGP: lambda out: distributions.categorical_log_prob(
                out[_LOG_CHANCES], self._counts, batch[Columns.ACTIONS]
            ),
            ENTROPY: lambda out: distributions.categorical_entropy(out[_LOG_CHANCES]),
        }

    def policy(self, env_steps: int | None = None) -> Policy:
        std = np.exp(self.log_std.detach().cpu().numpy())
        return self.policy_of(self.actor, "softmax" if self._counts else "gaussian", std)
