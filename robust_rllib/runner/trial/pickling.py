"""Finding out early that something cannot go into a checkpoint."""

import pickle
from collections.abc import Callable
from typing import Any

from robust_rllib.errors import InputError

_MAX_DEPTH = 12


def _problem(value: Any) -> Exception | None:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception as error:  # pickling runs the user's code
        return error
    return None


def _path_to_fault(value: Any, depth: int = 0) -> list[str]:
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            if _problem(inner):
                return [str(key), *_path_to_fault(inner, depth + 1)]
    return []


def require_savable(owner: str, get_state: Callable[[], Any]) -> None:
    problem: Exception | None
    try:
        state = get_state()
    except Exception as error:  # the user's code, or copying their attributes
        state, problem = None, error
    else:
        problem = _problem(state)
    if problem:
        where = f", for its '{'.'.join(path)}'" if (path := _path_to_fault(state)) else ""
        raise InputError(
            f"{owner} cannot be saved in a checkpoint{where} ({type(problem).__name__}: {problem}). Use a module's own "
            "function in place of a lambda, or define get_state and set_state to leave out what cannot be pickled."
        )
