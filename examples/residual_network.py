"""A network of your own: residual blocks with layer normalisation. residual_network.yaml runs it in a grid."""

from gymnasium.spaces import flatdim
from torch import nn


class Residual(nn.Module):
    def __init__(self, observation_space, width=32, blocks=1):  # `width` and `blocks` come from the file
        super().__init__()
        self.embed = nn.Linear(flatdim(observation_space), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )

    def forward(self, observations):
        features = self.embed(observations.flatten(1))
        for block in self.blocks:
            features = features + block(features)
        return features
