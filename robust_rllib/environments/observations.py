"""Observations of any nesting as one row of float32, in the order of `gymnasium.spaces.flatten`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib.environments.actions import NO_BOUND
from robust_rllib.environments.scales import LARGE_FEATURE
from robust_rllib.errors import ContractError

Flatten = Callable[[Any], np.ndarray]


def fields_of(space: gym.Space) -> dict[Any, gym.Space] | None:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def _is_numeric(space: gym.Space) -> bool:
    if (fields := fields_of(space)) is not None:
        return all(map(_is_numeric, fields.values()))
    if isinstance(space, spaces.Text):  # Gymnasium would flatten it to character codes
        return False
    try:
        return isinstance(spaces.flatten_space(space), spaces.Box)
    except NotImplementedError:
        return False


def _refusal(space: gym.Space) -> ContractError:
    fields = fields_of(space) or {}
    kept = [key for key in fields if _is_numeric(fields[key])]
    if not kept:
        return ContractError(
            f"observations in {space!s:.200} are not a fixed number of numbers. Add a wrapper that makes them a Box"
        )
    key = next(key for key in fields if key not in kept)
    return ContractError(
        f"the observation's field {key!r} is a {type(fields[key]).__name__}, and a network needs a fixed number of "
        f"numbers. Encode it in a wrapper, or drop it: wrappers: [{{type: FilterObservation, filter_keys: {kept}}}]"
    )


class RowSpace(spaces.Box):
    """The space of the rows. RLlib hands it to the networks, which may need the user's own, `source`."""

    def __init__(self, source: gym.Space) -> None:
        flat: Any = spaces.flatten_space(source)
        with np.errstate(over="ignore"):  # the largest float64 becomes infinity
            super().__init__(flat.low.astype(np.float32), flat.high.astype(np.float32))
        self.source = source


def source_of(rows: gym.Space) -> gym.Space:
    """Checkpoints before format 3 hold a plain Box."""
    return rows.source if isinstance(rows, RowSpace) else rows


def columns_of(rows: spaces.Box, columns: np.ndarray) -> spaces.Box:
    return spaces.Box(rows.low[columns], rows.high[columns])


def has_wide_bounds(*given: gym.Space) -> bool:
    """Whether any of these spaces declares a real bound that is large for a network."""
    boxes = [space for space in given if isinstance(space, spaces.Box)]
    sizes = [np.abs(bound.astype(float)) for box in boxes for bound in (box.low, box.high)]
    return any(((size > LARGE_FEATURE) & (size < NO_BOUND)).any() for size in sizes)


def flattener(space: gym.Space, name: str = "observation") -> Flatten:
    """Takes any form with the right number of values, such as a list or a bare number. The row is a copy."""
    if not _is_numeric(space):
        raise _refusal(space)
    return _flattener(space, name)


def _flattener(space: gym.Space, name: str) -> Flatten:
    fields = fields_of(space)
    inner = {key: _flattener(field, f"{name}[{key!r}]") for key, field in (fields or {}).items()}
    size = spaces.flatdim(space)

    def nested(value: Any) -> np.ndarray:
        return np.concatenate([flatten(value[key]) for key, flatten in inner.items()])

    def numbers(value: Any) -> np.ndarray:
        return np.array(value, np.float32).reshape(size)

    def categories(value: Any) -> np.ndarray:
        given = np.reshape(value, space.shape or ())
        whole = given.astype(space.dtype)
        if not (np.array_equal(whole, given) and space.contains(whole)):  # a one-hot index would wrap around
            raise ValueError
        return np.array(spaces.flatten(space, whole), np.float32)

    def other(value: Any) -> np.ndarray:
        return numbers(spaces.flatten(space, value))

    convert = nested if fields is not None else other
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        convert = numbers
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        convert = categories

    def flatten(value: Any) -> np.ndarray:
        try:
            return convert(value)
        except ContractError:
            raise
        except (ValueError, TypeError, LookupError):
            shown = f"an array of shape {value.shape}" if getattr(value, "size", 1) > 8 else f"{value!r:.100}"
            raise ContractError(
                f"the {name} is {shown}, which does not fit {space!s:.200}. "
                f"Make it and {name.partition('[')[0]}_space agree"
            ) from None

    return flatten
