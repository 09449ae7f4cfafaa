"""Fitting a table's columns into the text of a LaTeX article. Widths are in points, at the font's 10."""

from collections.abc import Sequence

TEXT_WIDTH = 344  # a point is left for rounding
PADDING = 12
#: In \footnotesize, with less padding, as a wide table is set.
SMALL_SCALE, SMALL_PADDING = 0.86, 6
_LEAST_LABEL, _LEAST_NUMBER, _LONGEST_WORD = 60, 100, 110
_BOLD = 1.16


def _character_width(character: str) -> float:
    """No less than in Computer Modern. A character that it lacks is written as a code of eight."""
    if character in " .,:;'!()[]fijlt-":
        return 3.9
    if character in "MW%@":
        return 10.3
    if character.isascii():
        return 5.6 if character.isalnum() and not character.isupper() and character not in "mw" else 8.4
    return 8.4 if ord(character) < 0x400 or character == "\N{EN DASH}" else 50


def width_of(text: str, bold: bool = False) -> float:
    minus_signs = text.count("-") * 4  # set in mathematics, in a column of numbers
    return (sum(map(_character_width, text)) + minus_signs) * (_BOLD if bold else 1)


def fits(widths: Sequence[float]) -> bool:
    return sum(widths) + PADDING * len(widths) <= TEXT_WIDTH


def _room(columns: int) -> float:
    return (TEXT_WIDTH - SMALL_PADDING * columns) / SMALL_SCALE


def least_width(natural: float, longest_word: float, is_label: bool) -> float:
    """The narrowest that a column stays readable in, when its entries may wrap."""
    return min(natural, max(_LEAST_LABEL if is_label else _LEAST_NUMBER, min(longest_word, _LONGEST_WORD)))


def blocks(natural: Sequence[float], least: Sequence[float], labels: int) -> list[dict[int, float]]:
    """The columns of each block, with their widths. Every block repeats the first `labels` columns."""
    groups = [list(range(labels))]
    for column in range(labels, len(natural)):
        wider = [*groups[-1], column]
        if len(groups[-1]) > labels and sum(least[each] for each in wider) > _room(len(wider)):
            groups.append(list(range(labels)))
        groups[-1].append(column)
    return [_shared_out(group, natural, least) for group in groups]


def _shared_out(group: list[int], natural: Sequence[float], least: Sequence[float]) -> dict[int, float]:
    room, needed = _room(len(group)), sum(least[each] for each in group)
    if needed > room:
        return {each: least[each] * room / needed for each in group}
    share = min(1, (room - needed) / (sum(natural[each] - least[each] for each in group) or 1))
    return {each: least[each] + share * (natural[each] - least[each]) for each in group}
