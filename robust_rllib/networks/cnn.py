"""A small convolutional network over each image of an observation."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from robust_rllib.environments.observations import channels_come_last, is_image, leaves
from robust_rllib.errors import InputError

MAX_UNSTRIDED_SIDE = 6


class _Convolutions(nn.Sequential):
    """Axes ahead of the last three, such as stacked frames, count as channels."""

    def __init__(self, shape: tuple[int, ...], channels: Sequence[int]) -> None:
        super().__init__()
        self._channels_last = len(shape) > 2 and channels_come_last(shape)
        _, inputs, *sides = self._channels_first(torch.zeros(1, *shape)).shape
        for width in channels:
            strides = [1 if side <= MAX_UNSTRIDED_SIDE else 2 for side in sides]
            self.extend([nn.Conv2d(inputs, width, 3, (strides[0], strides[1]), padding=1), nn.ReLU()])
            inputs, sides = width, [-(-side // stride) for side, stride in zip(sides, strides, strict=True)]
        for layer in self.children():
            if isinstance(layer, nn.Conv2d):  # torch's default shrinks the signal at every layer
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def _channels_first(self, images: Tensor) -> Tensor:
        images = images.movedim(-1, -3) if self._channels_last else images
        return images.unsqueeze(1).flatten(1, -3)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(self._channels_first(images)).flatten(1)


def _tensors(observations: Any) -> Iterator[Tensor]:
    if isinstance(observations, Tensor):
        yield observations
    else:
        for field in observations.values() if isinstance(observations, dict) else observations:
            yield from _tensors(field)


class Cnn(nn.Module):
    """Fields that are not images join the features as they are."""

    def __init__(self, observation_space: gym.Space, channels: Sequence[int]) -> None:
        super().__init__()
        fields = list(leaves(observation_space))
        if not any(map(is_image, fields)):
            raise InputError(
                f"cnn needs an image, which is a Box with three axes or one of bytes with two, and "
                f"{observation_space!s:.200} has none. Use mlp, or add a channel axis with ReshapeObservation"
            )
        self.readers = nn.ModuleList(
            _Convolutions(field.shape or (), channels) if is_image(field) else nn.Identity() for field in fields
        )

    def forward(self, observations: Any) -> Tensor:
        read = zip(self.readers, _tensors(observations), strict=True)
        return torch.cat([reader(field).unsqueeze(-1).flatten(1) for reader, field in read], 1)
