"""A table as CSV, Markdown and LaTeX. Whatever a label holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robust_rllib.report import latex_layout

FORMULA_START = r"\s*[=+\-@]|[\t\r]"


class Strong(str):
    """A table entry in bold."""


@dataclass(frozen=True)
class Table:
    """`rows` are for reading, with `labels` columns of text on the left. `data` is the same at full precision."""

    name: str
    title: str
    caption: str
    header: list[str]
    labels: int
    rows: list[list[str]]
    data: list[dict[str, Any]]


def _csv_value(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. A leading apostrophe stops that."""
    if isinstance(value, str) and re.match(FORMULA_START, value) and not re.fullmatch(r"[+-]\d+(\.\d+)?", value):
        return f"'{value}"
    return value


def to_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    columns = columns or list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_csv_value, columns))
    writer.writerows([_csv_value(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def markdown_text(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    escaped = re.sub(r"[\\`*_\[\]|$~#<>&]", lambda match: entities.get(match[0], f"\\{match[0]}"), text)
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def to_markdown(table: Table) -> str:
    rule = ["---" if column < table.labels else "---:" for column in range(len(table.header))]
    lines = [map(markdown_text, table.header), rule, *(map(markdown_text, row) for row in table.rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{markdown_text(table.caption)}\n"


_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's end, these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "ß": r"\ss{}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": "--",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon phi chi psi omega"  # noqa: E501
_LATEX |= {chr(code): f"$\\{name}$" for code, name in enumerate(_GREEK.split(), 0x3B1) if name != "-"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so any other than these is named by its code."""
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"


def _latex_text(text: str, numeric: bool = False) -> str:
    escaped = "".join(map(_latex_character, text))
    if numeric:
        escaped = re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)
    return f"\\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped


def _width(text: str) -> float:
    return latex_layout.width_of(text, isinstance(text, Strong))


def _latex_entry(text: str, numeric: bool, width: float) -> str:
    """On several lines, if it is wider than its column."""
    if _width(text) <= width + 0.01:
        return _latex_text(text, numeric)
    bold = isinstance(text, Strong)
    words = (
        _latex_text(word, numeric)
        if latex_layout.width_of(word, bold) <= width + 0.01
        else r"\allowbreak{}".join(map(_latex_character, word))
        for word in text.split(" ")
    )
    style = (r"\raggedleft" if numeric else r"\raggedright") + r"\bfseries" * bold
    return rf"\parbox[t]{{{width * latex_layout.SMALL_SCALE:.1f}pt}}{{{style}\strut {' '.join(words)}\strut}}"


def _tabular(table: Table, widths: Mapping[int, float]) -> list[str]:
    """Of the columns that `widths` has."""
    header, *rows = (
        " & ".join(_latex_entry(row[at], at >= table.labels, width) for at, width in widths.items()) + r" \\"
        for row in (table.header, *table.rows)
    )
    alignment = "".join("l" if at < table.labels else "r" for at in widths)
    return [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]


def to_latex(table: Table) -> str:
    """To `\\input`, with no package. One that is wider than an article's text is set smaller, wrapped and split."""
    columns = list(zip(table.header, *table.rows, strict=True))
    natural = [max(map(_width, column)) for column in columns]
    if latex_layout.fits(natural):
        lines = _tabular(table, dict(enumerate(natural)))
    else:
        longest_words = (max(_width(word) for text in column for word in text.split(" ")) for column in columns)
        least = [
            latex_layout.least_width(natural[at], word, at < table.labels) for at, word in enumerate(longest_words)
        ]
        blocks = ("\n".join(_tabular(table, each)) for each in latex_layout.blocks(natural, least, table.labels))
        lines = [
            rf"\noindent{{\footnotesize\setlength{{\tabcolsep}}{{{latex_layout.SMALL_PADDING / 2:g}pt}}%",
            r"\begin{tabular}{@{}l@{}}",
            "\\\\ \\noalign{\\medskip}\n".join(blocks),
            r"\end{tabular}}",
        ]
    return "\n".join([f"% {_latex_text(table.caption)}", *lines]) + "\n"
