"""Answers as people write them, on the page or in a spreadsheet."""

import math
from collections.abc import Mapping

import pyarrow as pa

from robust_rllib.audit.logs.columns import BLANKS, Notation
from robust_rllib.errors import InputError

_WORDS = {"yes": "1", "y": "1", "no": "0", "n": "0"}
_SKIPS = ("skip", "skipped", "s")


def read_answers(cells: Mapping[str, str], source: str) -> dict[str, float | None]:
    """The answers that are not blank, with None for a skip.

    Args:
        cells: What was written for each question, by a name that a message may use.
        source: Where they were written. All that come from one source must use the same decimal sign.

    Example:
        >>> read_answers({"a": " 0,5", "b": "TRUE", "c": "no", "d": "Skip", "e": ""}, "the file")
        {'a': 0.5, 'b': 1.0, 'c': 0.0, 'd': None}
    """
    notation, answers = Notation(), dict[str, float | None]()
    texts = {name: cell.strip().lower() for name, cell in cells.items()}
    numbers, _ = notation.read(pa.array([_WORDS.get(each, each) for each in texts.values()], pa.string()), "answer", 0)
    for (name, text), number in zip(texts.items(), numbers, strict=True):
        if text in _SKIPS:
            answers[name] = None
        elif math.isfinite(number):
            answers[name] = float(number)
        elif text not in BLANKS:
            raise InputError(
                f"{source} has {cells[name]!r:.60} for {name}, which is no answer. Write a plain number, yes for 1, "
                "no for 0, or skip."
            )
    try:
        notation.check(source)
    except InputError:
        name = next(name for name, text in texts.items() if "," in text)
        raise InputError(
            f"{source} has {cells[name]!r:.60} for {name}, and that comma may mark either decimals or thousands. Write "
            "every number with a decimal point, and without separators for thousands."
        ) from None
    return answers
