"""Where an observation's images and its action mask lie in its row."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib.environments.actions import category_counts
from robust_rllib.environments.observations import fields_of
from robust_rllib.errors import ContractError

MASK_KEY = "action_mask"


def leaves(space: gym.Space) -> Iterator[gym.Space]:
    """In the order of the row."""
    fields = fields_of(space)
    if fields is None:
        yield space
    for field in (fields or {}).values():
        yield from leaves(field)


def _holds_bytes(space: gym.Space) -> bool:
    return space.dtype in (np.uint8, np.bool_)


def is_image(space: gym.Space) -> bool:
    """A Box with three axes or more, or one of bytes with two."""
    return isinstance(space, spaces.Box) and len(space.shape) >= (2 if _holds_bytes(space) else 3)


def image_columns(space: gym.Space, *, of_bytes: bool = False) -> np.ndarray:
    """True for each column that belongs to an image."""
    marked = [is_image(leaf) and (_holds_bytes(leaf) or not of_bytes) for leaf in leaves(space)]
    return np.repeat(marked, [spaces.flatdim(leaf) for leaf in leaves(space)])


def require_bytes(pixels: np.ndarray) -> None:
    if not np.array_equal(pixels, pixels.clip(0, 255).round()):
        raise ContractError(
            "the observation space declares an image of bytes, and its values are not whole numbers from 0 to 255. "
            "Leave the pixels unscaled, since the network scales them, or declare a Box of floats"
        )


def mask_columns(observation_space: gym.Space, action_space: gym.Space) -> slice | None:
    """None if there is no mask, or if the actions are continuous, where it is one more feature."""
    fields, counts = fields_of(observation_space) or {}, category_counts(action_space)
    if MASK_KEY not in fields or not counts:
        return None
    sizes = [spaces.flatdim(field) for field in fields.values()]
    position = list(fields).index(MASK_KEY)
    is_flags = all(isinstance(leaf, spaces.Box | spaces.MultiBinary) for leaf in leaves(fields[MASK_KEY]))
    if not is_flags or sizes[position] != sum(counts):
        raise ContractError(
            f"{MASK_KEY} is {fields[MASK_KEY]!s:.100}, and actions in {action_space!s:.100} need a Box or MultiBinary "
            f"of {sum(counts)} flags, one for each value of each entry. Give it that size, or another name"
        )
    return slice(sum(sizes[:position]), sum(sizes[: position + 1]))


def allowed_in(observations: np.ndarray, mask: slice | None) -> np.ndarray | None:
    """Which actions each row allows."""
    return None if mask is None else np.asarray(observations)[:, mask] != 0
