"""Finding out early that something cannot go into a checkpoint."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.store.unpickling import Allowed, Refused, unpickle

_MAX_DEPTH = 12


def _problem(value: Any, allowed: Allowed | None) -> Exception | None:
    try:
        content = pickle.dumps(value, protocol=5)
        _ = unpickle(io.BytesIO(content), allowed) if allowed else pickle.loads(content)
    except Exception as error:  # pickling runs the user's code
        return error
    return None


def _path_to_fault(value: Any, allowed: Allowed | None, depth: int = 0) -> list[str]:
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            if _problem(inner, allowed):
                return [str(key), *_path_to_fault(inner, allowed, depth + 1)]
    return []


def require_savable(owner: str, get_state: Callable[[], Any], allowed: Allowed | None = None) -> None:
    """Leave out `allowed` for a part that has just been built, since all that it then holds is."""
    problem: Exception | None
    try:
        state = get_state()
    except Exception as error:  # the user's code, or copying their attributes
        state, problem = None, error
    else:
        problem = _problem(state, allowed)
    if problem:
        where = f", for its '{'.'.join(path)}'" if (path := _path_to_fault(state, allowed)) else ""
        if isinstance(problem, Refused):
            raise InputError(f"{owner} could not be loaded from a checkpoint{where}: {problem}.")
        raise InputError(
            f"{owner} cannot be saved in a checkpoint{where} ({type(problem).__name__}: {problem}). Use a module's own "
            "function in place of a lambda, or define get_state and set_state to leave out what cannot be pickled."
        )
