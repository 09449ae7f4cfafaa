"""A value that changes over training, in RLlib's form: a list of [environment step, value] pairs."""

import itertools
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from robust_rllib.spec.settings import CountOrZero, NonNegative, Positive

Schedule = tuple[tuple[int, float], ...]
MAX_POINTS = 1000
_EXAMPLE = "[[0, 3e-4], [1_000_000, 0]]"
_POINTS = TypeAdapter(tuple[tuple[CountOrZero, NonNegative], ...], config={"allow_inf_nan": False})


def _schedule(points: Any) -> Schedule:
    if len(points) > MAX_POINTS:
        raise ValueError(f"a schedule has at most {MAX_POINTS:,} points. Leave out those that lie between others")
    if len(points) < 2 or not all(isinstance(point, list | tuple) and len(point) == 2 for point in points):
        raise ValueError(
            f"{points!r:.60} is no schedule, which has two or more [step, value] pairs, as in {_EXAMPLE}. "
            "To try each value in turn, write {grid: [...]}"
        )
    try:
        schedule = _POINTS.validate_python(points)
    except ValidationError as error:
        point = points[error.errors()[0]["loc"][0]]
        raise ValueError(
            f"{point!r:.60} is no point of a schedule. Write a whole step and then a value of 0 or more, as in "
            f"{_EXAMPLE}"
        ) from None
    steps = [step for step, _ in schedule]
    if steps[0] or any(later <= earlier for earlier, later in itertools.pairwise(steps)):
        raise ValueError(f"a schedule's steps begin at 0 and rise, as in {_EXAMPLE}. Put its points in that order")
    return schedule


def _number_or_schedule(value: Any, as_number: ValidatorFunctionWrapHandler) -> float | Schedule:
    return _schedule(value) if isinstance(value, list | tuple) else as_number(value)


def _ever_learns(lr: float | Schedule) -> float | Schedule:
    if isinstance(lr, tuple) and not any(value for _, value in lr):
        raise ValueError("this schedule stays at 0, so nothing would be learnt. Raise one of its values")
    return lr


_OR_SCHEDULE, _AS_IT_IS = WrapValidator(_number_or_schedule), PlainSerializer(lambda value: value)
LearningRate = Annotated[Positive, _OR_SCHEDULE, _AS_IT_IS, AfterValidator(_ever_learns)]
LossWeight = Annotated[NonNegative, _OR_SCHEDULE, _AS_IT_IS]


def value_at(scheduled: float | Schedule, env_steps: int) -> float:
    """A schedule runs straight from each point to the next, and keeps its last value."""
    if isinstance(scheduled, list | tuple):
        return float(np.interp(env_steps, *np.transpose(scheduled)))
    return scheduled
