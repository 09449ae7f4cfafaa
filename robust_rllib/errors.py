"""The errors that reach users as a message rather than a traceback."""

import difflib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is the one that the command line prints.

    Example:
        >>> from robust_rllib import InputError, load_results
        >>> try:
        ...     load_results("quickstrat")
        ... except InputError as error:
        ...     print(error)
        'quickstrat' is neither ... Did you mean 'quickstart'?
    """


class ContractError(InputError):
    """An environment is not one that can be trained on as it is."""

    def __init__(self, message: object) -> None:
        message = str(message)  # Gymnasium raises a worker's error again, with that error as the message
        super().__init__(message if message.endswith((".", "?")) else f"{message}.")


class UnfinishedError(RuntimeError):
    """`run` ended before every trial had finished. Those that did are safe, and the same call carries on.

    Attributes:
        waits_for_answers: Whether nothing went wrong, and all that is left needs a person's answers.

    Example:
        >>> from robust_rllib import UnfinishedError, load_results, run
        >>> try:  # doctest: +SKIP
        ...     results = run("study.yaml")
        ... except UnfinishedError:
        ...     results = load_results("study.yaml")
    """

    def __init__(self, message: str, waits_for_answers: bool = False) -> None:
        super().__init__(message)
        self.waits_for_answers = waits_for_answers


class ResultWarning(UserWarning):
    """A result is outdated, or otherwise in doubt. The commands print the same words themselves."""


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
