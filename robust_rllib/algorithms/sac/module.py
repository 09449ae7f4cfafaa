"""SAC's networks."""

import math
from typing import Any

import torch
from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI
from torch import Tensor

from robust_rllib.algorithms.module import PolicyModule
from robust_rllib.algorithms.outputs import POLICY_ACTIONS, POLICY_Q, QF_PREDS, Outputs
from robust_rllib.algorithms.sac.earlier_formats import upgraded_model_config, upgraded_weights
from robust_rllib.algorithms.sac.losses import squashed_sample
from robust_rllib.networks.targets import frozen, target_copy
from robust_rllib.policy.policy import Policy

_Catalog = None  # RLlib's checkpoints before format 3 name it


class SACModule(PolicyModule, InferenceOnlyAPI):
    """An actor, two critics with their targets, and the temperature. Actions lie in [-1, 1]."""

    squashed = True

    def setup(self) -> None:
        self.model_config: dict[str, Any] = upgraded_model_config(self.model_config)
        super().setup()
        self.action_dist_cls = TorchSquashedGaussian
        self.actor = self.make_network(2 * flatdim(self.action_space))
        self.critics = self.make_network(1, reads_actions=True, members=2)
        self.target_critics = target_copy(self.critics)
        self.log_temperature = torch.nn.Parameter(torch.tensor([math.log(self.model_config["initial_alpha"])]))

    def get_non_inference_attributes(self) -> list[str]:
        return ["critics", "target_critics", "log_temperature"]

    def sample(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_sample(outputs, torch.randn(len(outputs), outputs.shape[1] // 2, device=outputs.device))

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> Outputs:
        observations = batch[Columns.OBS]

        def lower_value(out: Outputs) -> Tensor:
            with frozen(self.critics):
                return self.critics(observations, out[POLICY_ACTIONS]).squeeze(-1).amin(0)

        out = Outputs(
            {QF_PREDS: lambda _: self.critics(observations, batch[Columns.ACTIONS]).squeeze(-1), POLICY_Q: lower_value}
        )
        out[Columns.ACTION_DIST_INPUTS] = self.actor(observations)
        out[POLICY_ACTIONS], out[Columns.ACTION_LOGP] = self.sample(out[Columns.ACTION_DIST_INPUTS])
        return out

    def _distribution(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        """As RLlib's own SAC module gives it."""
        return {Columns.ACTION_DIST_INPUTS: torch.from_numpy(self.policy().outputs(batch[Columns.OBS].cpu().numpy()))}

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return super()._forward_inference(batch) | self._distribution(batch)

    def _forward_exploration(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return super()._forward_exploration(batch) | self._distribution(batch)

    def policy(self, env_steps: int | None = None) -> Policy:
        return self.policy_of(self.actor, "tanh_gaussian", 0.0)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(upgraded_weights(state))
