"""Building the networks that `algorithm.network` and `hidden` describe, and trying a user's own."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from robust_rllib.errors import InputError
from robust_rllib.networks.encoder import RowEncoder
from robust_rllib.networks.mlp import Activation, Mlp
from robust_rllib.networks.shortcuts import NotesHooks
from robust_rllib.policy.encoder import StoredEncoder
from robust_rllib.spec.algorithms import NETWORKS, PERCEPTRON
from robust_rllib.spec.part import build_part
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.spec.settings import Custom, Typed

_TOLERANCE = 1e-3  # of the largest feature


class Encoded(NotesHooks):
    """An encoder of the observation, then a perceptron. A critic's actions join at the perceptron."""

    def __init__(self, encoder: RowEncoder, head: Mlp, bfloat16: bool) -> None:
        super().__init__()
        self.encoder, self.head, self.autocasts = encoder, head, bfloat16

    def forward(self, observations: Tensor, *others: Tensor) -> Tensor:
        if not self.autocasts:
            return self.head(self.encoder(observations), *others)
        with torch.autocast(observations.device.type, torch.bfloat16):
            features = self.encoder(observations)
        return self.head(features.float(), *others)


class Ensemble(nn.ModuleList):
    """Networks of one shape. Their outputs are stacked along a first axis, unless one `member` is named."""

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
    bfloat16 = precision == "bfloat16"

    def one() -> nn.Module:
        if network == PERCEPTRON:
            return Mlp((gym.spaces.flatdim(space) + more_inputs, *widths), activation, rng, bfloat16)
        encoder, features = build_encoder(network, space, rng)
        return Encoded(encoder, Mlp((features + more_inputs, *widths), activation, rng, bfloat16), bfloat16)

    return one() if members is None else Ensemble(one() for _ in range(members))


def check_network(network: Typed, space: gym.Space) -> None:
    """It must build and run. A user's own must also give the same features once it is stored as ONNX."""
    rng = stream(0, "network check")
    encoder, _ = build_encoder(network, space, rng)
    if not isinstance(network, Custom):
        return
    stored = StoredEncoder(encoder.to_onnx())
    for count in (1, 5):
        rows = rng.random((count, encoder.inputs), np.float32)
        features = encoder.encode(rows)
        tolerance = _TOLERANCE * np.abs(features).max()
        if not np.allclose(stored.encode(rows), features, rtol=0, atol=tolerance):
            raise InputError(
                f"{network.type} gives other features once it is stored as ONNX. In evaluation mode, its forward "
                "must draw no random numbers and keep no state"
            )
    if not np.allclose(encoder.encode(rows[:1]), features[:1], rtol=0, atol=tolerance):
        raise InputError(
            f"{network.type} gives an observation other features alone than in a batch. In evaluation mode, its "
            "forward must not mix the rows"
        )
