"""Observations of any nesting as one row of float32, and where their images and action mask lie in it.

The order is that of `gymnasium.spaces.flatten`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from robust_rllib.environments.actions import NO_BOUND, ActionMap, category_counts
from robust_rllib.environments.scales import LARGE_FEATURE
from robust_rllib.errors import ContractError

MASK_KEY = "action_mask"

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
    """The user's own space. A checkpoint of format 1 holds a plain Box, which is its own source."""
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

    def one_category(value: Any) -> np.ndarray:
        """Gymnasium's checks take several times as long as a small environment's step."""
        if not (isinstance(value, (int, np.integer)) and 0 <= (place := int(value) - first) < size):
            return categories(value)
        row = np.zeros(size, np.float32)
        row[place] = 1
        return row

    def other(value: Any) -> np.ndarray:
        return numbers(spaces.flatten(space, value))

    convert = nested if fields is not None else other
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        convert = numbers
    elif isinstance(space, spaces.Discrete):
        convert, first = one_category, int(space.start)
    elif isinstance(space, spaces.MultiDiscrete):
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


def leaves(space: gym.Space) -> Iterator[gym.Space]:
    """In the order of the row."""
    fields = fields_of(space)
    if fields is None:
        yield space
    for field in (fields or {}).values():
        yield from leaves(field)


def _holds_bytes(space: gym.Space) -> bool:
    return space.dtype in (np.uint8, np.bool_)


def channels_come_last(shape: tuple[int, ...]) -> bool:
    """Two equal neighbours are the height and the width. Otherwise the channels are the shorter end."""
    first, middle, last = shape[-3:]
    return first == middle or (middle != last and last <= first)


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


def random_policy(
    observation_space: gym.Space, action_space: gym.Space, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from rows of observations to a random action for each, which its mask allows."""
    actions, mask = ActionMap.of(action_space, scales=True), mask_columns(source_of(observation_space), action_space)
    return lambda rows: actions(actions.choose_randomly(len(rows), rng, allowed_in(rows, mask)))
