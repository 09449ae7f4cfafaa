"""Trying a network before anything trains with it."""

import gymnasium as gym
import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.networks.building import build_encoder
from robust_rllib.policy.encoder import StoredEncoder
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.settings import Custom, Typed

_TOLERANCE = 1e-3  # of the largest feature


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
