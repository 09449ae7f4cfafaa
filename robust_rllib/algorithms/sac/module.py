"""RLlib's SAC module, with the SAC paper's critics, readable as a `Policy`."""

from typing import Any

import torch
from gymnasium.spaces import flatdim
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.base import ENCODER_OUT
from torch import nn

from robust_rllib.algorithms.module import ModuleWithUnits
from robust_rllib.policy.policy import Policy


class _PairEncoder(nn.Sequential):
    def forward(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        pairs = torch.cat([batch[Columns.OBS], batch[Columns.ACTIONS].flatten(1)], 1)
        return {ENCODER_OUT: super().forward(pairs)}


class _Catalog(SACCatalog):
    def build_qf_encoder(self, framework: str) -> nn.Module:
        """One network over (state, action), as TD3 has. RLlib's default has three, and is far larger."""
        inputs = flatdim(self.observation_space) + flatdim(self.action_space)
        layers: list[nn.Module] = []
        for width in self._model_config_dict["fcnet_hiddens"]:
            layers += [nn.Linear(inputs, width), nn.ReLU()]
            inputs = width
        return _PairEncoder(*layers)


class SACModule(ModuleWithUnits, DefaultSACTorchRLModule):
    squashed = True

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments | {"catalog_class": _Catalog})

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        """Exploration comes here too. Training does not: the learner has standardised its batches."""
        if self.standard:
            raw = batch[Columns.OBS]
            batch = batch | {Columns.OBS: torch.from_numpy(self.standard(raw.cpu().numpy())).to(raw.device)}
        return super()._forward_inference(batch)

    def policy(self, env_steps: int | None = None) -> Policy:
        layers = [
            (layer.weight.detach().cpu().numpy().T, layer.bias.detach().cpu().numpy())
            for layer in (*self.pi_encoder.modules(), *self.pi.modules())
            if isinstance(layer, nn.Linear)
        ]
        return Policy(layers, "relu", "tanh_gaussian", 0.0, self.actions, self.standard)
