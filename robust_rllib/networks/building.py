"""The networks that `algorithm.network` and `hidden` describe."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from robust_rllib.networks.encoder import RowEncoder
from robust_rllib.networks.kernels import Activation
from robust_rllib.networks.mlp import Mlp
from robust_rllib.spec.networks import NETWORKS, PERCEPTRON
from robust_rllib.spec.part import build_part
from robust_rllib.spec.seeding import draw_seed
from robust_rllib.spec.settings import Typed


class Encoded(nn.Module):
    """An encoder of the observation, then a perceptron. A critic's actions join at the perceptron."""

    def __init__(self, encoder: RowEncoder, head: Mlp) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, observations: Tensor, *others: Tensor) -> Tensor:
        if not self.head.inner:
            return self.head(self.encoder(observations), *others)
        with torch.autocast(observations.device.type, self.head.inner):
            features = self.encoder(observations)
        return self.head(features.float(), *others)


class Ensemble(nn.ModuleList):
    """Networks that are called as an `Mlp` with members is."""

    def forward(self, *columns: Tensor, member: int | None = None) -> Tensor:
        return torch.stack([net(*columns) for net in self]) if member is None else self[member](*columns)


def build_encoder(network: Typed, space: gym.Space, rng: np.random.Generator) -> tuple[RowEncoder, int]:
    """With the number of its features. torch's layers draw their weights from its global generator."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(draw_seed(rng))
        encoder = RowEncoder(space, build_part(network, NETWORKS, nn.Module, {"observation_space": space}))
        return encoder, encoder.encode(np.zeros((2, encoder.inputs))).shape[1]


def build_network(
    network: Typed,
    space: gym.Space,
    widths: Sequence[int],
    activation: Activation,
    rng: np.random.Generator,
    *,
    more_inputs: int = 0,
    members: int | None = None,
    precision: str = "float32",
) -> nn.Module:
    """`widths` are the perceptron's, with its outputs last. Members share nothing."""
    inner = None if precision == "float32" else getattr(torch, precision)
    if network == PERCEPTRON:
        return Mlp((gym.spaces.flatdim(space) + more_inputs, *widths), activation, rng, members, inner)

    def one() -> Encoded:
        encoder, features = build_encoder(network, space, rng)
        return Encoded(encoder, Mlp((features + more_inputs, *widths), activation, rng, inner=inner))

    return one() if members is None else Ensemble(one() for _ in range(members))
