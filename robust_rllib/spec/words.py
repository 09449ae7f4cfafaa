"""Refusing a word such as `no` where the user's own code might take it for true."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from robust_rllib.spec.settings import BareWord, KeyProblem, Path

_FALSE_WORDS = ("n", "no", "off", "false")


def _bare_words(value: Any, path: Path) -> Iterator[tuple[Path, BareWord]]:
    if isinstance(value, BareWord):
        yield path, value
    elif isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _bare_words(inner, (*path, str(key)))


def _takes_text(receiver: Callable[..., Any], name: str) -> bool:
    parameter = inspect.signature(receiver).parameters.get(name)
    return parameter is not None and (isinstance(parameter.default, str) or parameter.annotation in (str, "str"))


def refuse_bare_words(keywords: Mapping[str, Any], receiver: Callable[..., Any]) -> None:
    """Passes one only to a parameter that is declared as text, by its default or its annotation."""
    for path, word in _bare_words(keywords, ()):
        if not _takes_text(receiver, path[0]):
            boolean = "false" if word.lower() in _FALSE_WORDS else "true"
            raise KeyProblem(
                path, f"{word} could be a boolean or text. Write {boolean} for the boolean, or '{word}' in quotes."
            )
