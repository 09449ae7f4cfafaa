"""The errors that reach users as a message rather than a traceback."""

import difflib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class ContractError(InputError):
    """An environment is not one that can be trained on as it is."""

    def __init__(self, message: object) -> None:
        message = str(message)  # Gymnasium raises a worker's error again, with that error as the message
        super().__init__(message if message.endswith((".", "?")) else f"{message}.")


class NonFiniteError(ArithmeticError):
    """A reward or a loss is NaN or infinite. The same seed would meet it again, so it is not retried."""


def is_finite(values: ArrayLike) -> bool:
    finite = np.isfinite(values)
    return bool(np.count_nonzero(finite) == finite.size)  # on a few values, `all` takes twice as long


def require_finite(what: str, values: ArrayLike) -> None:
    if not is_finite(values):
        raise NonFiniteError(f"non-finite {what} (NaN or infinity)")


def suggest(word: object, known: Iterable[object]) -> str:
    """The remedy for a name that is not among `known`: the nearest one, or else all of them."""
    names = {str(name).lower(): str(name) for name in known}
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(list(names.values())[:30])}." if names else "Remove it."
