"""An episode's flat rows as named series of numbers, and as the images that its observations hold."""

from collections.abc import Iterator
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib.environments.observations import channels_come_last, fields_of, is_image
from robust_rllib.reporting.text import plain
from robust_rllib.rewards.checks.questions import Episode

_MOST_PLANES = 8  # of one image, side by side
_DARKEST_PHOTO = 32  # bytes that all lie below this are codes, which would look black


@dataclass(frozen=True)
class Signals:
    """Observations have a value before each step and one after the last. Actions have one for each step."""

    observations: dict[str, np.ndarray]
    actions: dict[str, np.ndarray]
    #: For each image in an observation, its values at each of those moments.
    images: list[np.ndarray]

    @classmethod
    def of(cls, episode: Episode, observation_space: gym.Space | None, action_space: gym.Space | None) -> "Signals":
        """Without spaces, or with some that do not fit the rows, each column is a series."""
        observed = list(_fields(observation_space, episode.observations, "observation"))
        if episode.played is None:
            acted = list(_fields(action_space, episode.actions, "action"))
        else:
            acted = [("action", None, episode.played[-len(episode) :].reshape(len(episode), -1))]
        images = {
            name: rows.reshape(-1, *space.shape)
            for name, space, rows in observed
            if isinstance(space, spaces.Box) and is_image(space)
        }
        return cls(_series([each for each in observed if each[0] not in images]), _series(acted), list(images.values()))


_Field = tuple[str, gym.Space | None, np.ndarray]


def _fields(space: gym.Space | None, rows: np.ndarray, name: str) -> Iterator[_Field]:
    if space is None or spaces.flatdim(space) != rows.shape[1]:
        yield name, None, rows
    elif (fields := fields_of(space)) is None:
        yield name, space, rows
    else:
        parts = np.split(rows, np.cumsum([spaces.flatdim(each) for each in fields.values()])[:-1], axis=1)
        for (key, field), part in zip(fields.items(), parts, strict=True):
            yield from _fields(field, part, f"{name}.{plain(key)}")


def _series(fields: list[_Field]) -> dict[str, np.ndarray]:
    series: dict[str, np.ndarray] = {}
    for name, space, rows in fields:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # these are one-hot
            rows = np.array([spaces.unflatten(space, row) for row in rows]).reshape(len(rows), -1)
        names = [name] if rows.shape[1] == 1 else [f"{name}[{index}]" for index in range(rows.shape[1])]
        series |= dict(zip(names, rows.T, strict=True))
    return series


def as_pixels(images: np.ndarray, moments: list[int]) -> np.ndarray:
    """One image at those moments, as RGB bytes. Stacked frames, and channels that are not colours, lie side by side."""
    low, high = float(images.min()), float(images.max())
    if low >= 0 and _DARKEST_PHOTO <= high <= 255:
        low, high = 0, 255
    shown = ((images[moments] - low) * (255 / ((high - low) or 1))).round().astype(np.uint8)
    if shown.ndim == 3:
        shown = shown[:, None]
    if channels_come_last(shown.shape):
        shown = np.moveaxis(shown, -1, -3)
    colours = 3 if shown.shape[-3] == 3 else 1
    planes = shown.reshape(len(shown), -1, colours, *shown.shape[-2:])[:, -_MOST_PLANES:]
    return np.concatenate(list(planes.transpose(1, 0, 3, 4, 2)), axis=2).repeat(3 // colours, axis=3)
