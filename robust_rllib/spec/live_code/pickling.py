"""Pickling live code by value."""

import enum
import functools
from typing import Any

import cloudpickle

from robust_rllib.spec.live_code.names import MAIN

CachedFunction: Any = type(functools.cache(len))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class LivePickler(cloudpickle.Pickler):
    """Unlike cloudpickle's own, what it writes loads as a new class even in the process that has the original."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CachedFunction) and value.__module__ == MAIN:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:  # which holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) == 2:
            return reduced
        make, (*arguments, _identity, extra), *rest = reduced
        if not issubclass(value, enum.Enum):
            arguments[-1]["__qualname__"] = value.__qualname__  # by which a checkpoint names it
        return make, (*arguments, None, extra), *rest
