"""Refuses an input that merely repeats the reward. It would vouch for every reading, and any log would look clean."""

from collections.abc import Iterator, Sequence

import numpy as np

from robust_rllib.audit.logs.cells import Column
from robust_rllib.errors import InputError

_ROUNDING = 0.02  # of the rewards' usual range
_REPEATS = "repeats the reward"
_FIRST_ROWS = 2000  # which rule out most columns quickly


def _is_a_line_in(readings: np.ndarray, values: np.ndarray, tolerance: float) -> bool:
    """Whether every reading is one multiple of its value, plus a constant. Any exception shows a second source."""
    known = np.isfinite(readings) & np.isfinite(values)
    if not known.any():
        return True
    readings, values = readings[known] - readings[known].mean(), values[known] - values[known].mean()
    return bool(np.abs(readings - values * (values @ readings / (values @ values or 1))).max() <= tolerance)


def _views(values: np.ndarray, ends: np.ndarray, reached: np.ndarray | None) -> Iterator[tuple[str, np.ndarray]]:
    """What the models read of an observation."""
    following = np.where(ends, np.nan, np.roll(values, -1)) if reached is None else reached
    yield _REPEATS, values
    yield "repeats the reward, a step later", following
    yield "changes by the reward at each step, as a running total does", following - values


def refuse_repeats(
    readings: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    observations: Sequence[Column],
    actions: Sequence[Column],
    next_observations: Sequence[Column],
) -> str:
    """`readings` and `ends` go episode by episode, and `rows` put the columns in that order.

    The only input cannot be left out, and a reward may well be a multiple of it. This then returns the doubt.
    """
    if not len(known := readings[~np.isnan(readings)]):
        return ""
    tolerance = _ROUNDING * (np.ptp(np.percentile(known, [25, 75])) or known.std())
    reached = dict(zip((each.name for each in observations), next_observations, strict=False))
    for column in (*observations, *actions):
        if column.categories:
            continue
        twin = reached.get(column.name)
        for fault, values in _views(column.values[rows], ends, twin.values[rows] if twin else None):
            if (
                _is_a_line_in(readings[:_FIRST_ROWS], values[:_FIRST_ROWS], tolerance)
                and _is_a_line_in(readings, values, tolerance)
                and len(np.unique(readings[np.isfinite(readings + values)])) > 1
            ):
                is_copy = np.nanmax(np.abs(readings - values)) <= tolerance
                if len(observations) + len(actions) == 1 and fault == _REPEATS and not is_copy:
                    return (
                        f"The reward is a multiple of the only input, {column.name!r}, plus a constant. A fault that "
                        "they share cannot show, unless you check some rows."
                    )
                raise InputError(
                    f"the input {column.name!r} {fault}, so any log would look clean. Leave it out of the inputs. "
                    "If it is measured apart from the reward, the two agree on every row."
                )
    return ""
