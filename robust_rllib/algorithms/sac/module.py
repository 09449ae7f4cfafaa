"""SAC's networks."""

import math
from typing import Any

import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI
from torch import Tensor
from torch.nn import functional

from robust_rllib.algorithms.module import POLICY_ACTIONS, POLICY_Q, QF_PREDS, LazyOutputs, PolicyModule
from robust_rllib.networks.training import frozen, target_copy
from robust_rllib.policy.policy import LOG_STD_LIMITS, Policy
from robust_rllib.store import upgrade

_Catalog = None  # RLlib's checkpoints of format 1 name it


class SACModule(PolicyModule, InferenceOnlyAPI):
    """An actor, two critics with their targets, and the temperature. Actions lie in [-1, 1]."""

    squashed = True

    def setup(self) -> None:
        self.model_config: dict[str, Any] = upgrade.sac_model_config(self.model_config)
        super().setup()
        self.actor = self.make_network(2 * flatdim(self.action_space))
        self.critics = self.make_network(1, reads_actions=True, members=2)
        self.target_critics = target_copy(self.critics)
        self.log_temperature = torch.nn.Parameter(torch.tensor([math.log(self.model_config["initial_alpha"])]))

    def get_non_inference_attributes(self) -> list[str]:
        return ["critics", "target_critics", "log_temperature"]

    def sample(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions in [-1, 1] and their log-densities, from the actor's means beside its log deviations."""
        means, log_std = outputs.chunk(2, 1)
        log_std, noise = log_std.clamp(*LOG_STD_LIMITS), torch.randn(means.shape, device=means.device)
        samples = means + log_std.exp() * noise
        log_slopes = 2 * (math.log(2) - samples - functional.softplus(-2 * samples))  # of tanh, without overflow
        return samples.tanh(), (-noise.square() / 2 - math.log(2 * math.pi) / 2 - log_std - log_slopes).sum(1)

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> LazyOutputs:
        observations = batch[Columns.OBS]

        def lower_value(out: LazyOutputs) -> Tensor:
            with frozen(self.critics):
                return self.critics(observations, out[POLICY_ACTIONS]).squeeze(-1).amin(0)

        out = LazyOutputs(
            {QF_PREDS: lambda _: self.critics(observations, batch[Columns.ACTIONS]).squeeze(-1), POLICY_Q: lower_value}
        )
        out[Columns.ACTION_DIST_INPUTS] = self.actor(observations)
        out[POLICY_ACTIONS], out[Columns.ACTION_LOGP] = self.sample(out[Columns.ACTION_DIST_INPUTS])
        return out

    def policy(self, env_steps: int | None = None) -> Policy:
        return self.policy_of(self.actor, "tanh_gaussian", 0.0)
