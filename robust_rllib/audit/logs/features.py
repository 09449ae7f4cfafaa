"""A log's observations and actions as the features from which its rewards are predicted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robust_rllib.audit.logs.columns import Column
from robust_rllib.audit.logs.log import MAX_INPUTS
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import counted
from robust_rllib.rewards.stats import ends_early
from robust_rllib.rewards.transitions import Transitions

_VALUES_AT_ONCE = 4_000_000
_ROUNDING = 0.02  # of the rewards' usual range
_REPEATS = "repeats the reward"
_FIRST_ROWS = 2000  # which rule out most columns quickly


@dataclass(frozen=True)
class Inputs:
    """Columns of the log. NaN marks a missing value."""

    values: np.ndarray
    #: For each column, how many categories its codes stand for; or 0, for a number.
    levels: np.ndarray

    @property
    def width(self) -> int:
        return int(np.maximum(self.levels, 1).sum())

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.values).any(1)

    def encoded(self, rows: np.ndarray) -> np.ndarray:
        """One-hot only now, since a million rows may not fit in that form."""
        values = np.nan_to_num(self.values[rows])
        flags = [values[:, [column]] == np.arange(self.levels[column]) for column in np.flatnonzero(self.levels)]
        return np.concatenate([values[:, self.levels == 0], *flags], 1, dtype=np.float32)


@dataclass(frozen=True)
class LoggedSteps:
    """A log's inputs, episode after episode."""

    observations: Inputs
    actions: Inputs
    #: None where the following row's observation stands in.
    next_observations: Inputs | None
    #: Marks each episode's last row.
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def _following(self) -> np.ndarray:
        """A last row follows itself, and its mark among the features tells the models so."""
        return np.arange(len(self)) + ~self.ends

    @cached_property
    def complete(self) -> np.ndarray:
        """The rows that lack no input."""
        gaps = self.observations.gaps
        following = self.next_observations.gaps if self.next_observations else gaps[self._following]
        return ~(gaps | self.actions.gaps | following)

    @cached_property
    def ends_early(self) -> bool:
        """The log's last row is marked as an end, though its episode may have been cut."""
        return ends_early(np.append(self.ends[:-1], False))

    @property
    def width(self) -> int:
        return 3 * self.observations.width + self.actions.width + 1

    def transitions(self, rows: np.ndarray) -> Transitions:
        """Their rewards are all 0."""
        if self.next_observations:
            reached = self.next_observations.encoded(rows)
        else:
            reached = self.observations.encoded(self._following[rows])
        return Transitions(self.observations.encoded(rows), self.actions.encoded(rows), reached, np.zeros(len(rows)))

    def features(self, rows: np.ndarray) -> np.ndarray:
        steps = self.transitions(rows)
        return replace(steps, actions=np.column_stack([steps.actions, self.ends[rows]])).features_with_change()

    def pieces(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows with their features, a few at a time."""
        count = _VALUES_AT_ONCE // self.width
        for start in range(0, len(rows), count):
            yield rows[start : start + count], self.features(rows[start : start + count])


def _inputs(columns: Sequence[Column], rows: np.ndarray, like: Sequence[Column] = ()) -> Inputs:
    """`like` are the columns whose centres they share. Centring keeps the detail of large values in float32."""
    values = np.empty((len(rows), len(columns)), np.float32)
    for index, (column, model) in enumerate(zip(columns, like or columns, strict=True)):
        values[:, index] = column.values[rows] - (0 if column.categories else np.nanmedian(model.values))
    return Inputs(values, np.array([len(column.categories or ()) for column in columns], int))


def _with_shared_categories(*pair: Column) -> tuple[Column, ...]:
    """Numbered by their text, and without those that never occur."""
    if all(column.categories is None for column in pair):
        return pair
    coded = [column.as_categories() for column in pair]
    texts = [np.array(column.categories) for column in coded]
    shared = np.unique(np.concatenate([texts[at][np.unique(each.values).astype(int)] for at, each in enumerate(coded)]))
    return tuple(
        Column(column.name, np.searchsorted(shared, text)[column.values.astype(int)].astype(float), shared.tolist())
        for column, text in zip(coded, texts, strict=True)
    )


def logged_steps(
    observations: list[Column], actions: list[Column], following: list[Column], *, rows: np.ndarray, ends: np.ndarray
) -> LoggedSteps:
    """`following` are the next observations, if the log has them. `rows` put the columns episode by episode."""
    if following and len(following) != len(observations):
        raise InputError(
            f"there are {counted(len(observations), 'observation')} and {len(following)} next ones. "
            "Give the same quantities for both, in the same order."
        )
    paired = [_with_shared_categories(*each) for each in zip(observations, *[following] * bool(following), strict=True)]
    observations, actions = [each[0] for each in paired], [_with_shared_categories(each)[0] for each in actions]
    reached = _inputs([each[1] for each in paired], rows, observations) if following else None
    steps = LoggedSteps(_inputs(observations, rows), _inputs(actions, rows), reached, ends)
    if (width := steps.observations.width + steps.actions.width) > MAX_INPUTS:
        raise InputError(
            f"the observations and actions make {width:,} inputs, counting each category, and the limit is "
            f"{MAX_INPUTS:,}. Give fewer."
        )
    return steps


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
    """Refuses an input that merely repeats the reward. It would vouch for every reading, and any log would look clean.

    `readings` and `ends` go episode by episode, and `rows` put the columns in that order.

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
