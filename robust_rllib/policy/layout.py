"""How an environment's observations are laid out, as JSON, so that a stored policy can flatten them by itself.

Bounds play no part in that, and are left out.
"""

import json
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def _described(space: gym.Space) -> list[Any]:
    match space:
        case spaces.Dict():
            return ["dict", [[key, _described(field)] for key, field in space.spaces.items()]]
        case spaces.Tuple():
            return ["tuple", [_described(field) for field in space.spaces]]
        case spaces.OneOf():
            return ["one of", [_described(field) for field in space.spaces]]
        case spaces.Discrete():
            return ["category", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["categories", space.nvec.tolist(), space.start.tolist()]
        case spaces.Box() | spaces.MultiBinary():
            return ["numbers", space.shape]
    raise TypeError


def layout_of(space: gym.Space) -> str | None:
    """None for a kind of space that is the user's own, or a key that JSON cannot hold."""
    try:
        return json.dumps(_described(space))
    except TypeError:
        return None


def _built(described: list[Any], most: int) -> gym.Space:
    match described:
        case ["dict", fields]:
            pairs: Any = [(tuple(key) if isinstance(key, list) else key, _built(field, most)) for key, field in fields]
            return spaces.Dict(pairs)  # a list keeps its order
        case ["tuple", fields]:
            return spaces.Tuple(_built(field, most) for field in fields)
        case ["one of", fields]:
            return spaces.OneOf(_built(field, most) for field in fields)
        case ["category", count, start]:
            return spaces.Discrete(count, start=start)
        case ["categories", counts, starts]:
            return spaces.MultiDiscrete(counts, start=starts)
        case ["numbers", shape] if math.prod(map(int, shape)) <= most:
            return spaces.Box(-np.inf, np.inf, tuple(shape))
    raise ValueError("the layout of its observations is not valid")


def space_of(layout: str, inputs: int) -> gym.Space:
    """A space that flattens as the original did, to that many numbers."""
    if spaces.flatdim(space := _built(json.loads(layout), inputs)) != inputs:
        raise ValueError("the layout of its observations does not fit its weights")
    return space
