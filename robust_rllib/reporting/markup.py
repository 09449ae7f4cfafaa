"""Tables as CSV, Markdown and LaTeX, and the templates of pages. Whatever a label holds, it stays text."""

import base64
import csv
import io
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from robust_rllib.reporting.terms import Glossary
from robust_rllib.reporting.text import SUPERSCRIPTS

FORMULA_START = r"\s*[=+\-@]|[\t\r]"
#: In characters, for LaTeX. A line this long has type of about 7 points once it is shrunk to an article's width.
_LINE, _COLUMN_GAP = 88, 2
#: The lengths at which entries may wrap to spare a block, and the length at which they do if nothing else fits.
_ENTRY_LENGTHS, _SHORTEST_ENTRY = (_LINE, 48, 36, 24), 16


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

    def files(self) -> dict[str, bytes]:
        forms = {"csv": to_csv(self.data), "md": to_markdown(self), "tex": to_latex(self)}
        return {f"tables/{self.name}.{suffix}": text.encode() for suffix, text in forms.items()}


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
    "×": r"$\times$",
    "\N{EN DASH}": "--",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon phi chi psi omega"  # noqa: E501
_LATEX |= {chr(code): f"$\\{name}$" for code, name in enumerate(_GREEK.split(), 0x3B1) if name != "-"}
_LATEX |= {raised: f"$^{{{character}}}$" for character, raised in SUPERSCRIPTS.items()}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _latex_character(character: str) -> str:
    """Empty for one that pdfLaTeX's fonts lack."""
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    return f"\\{_ACCENTS[mark]}{{{letter}}}" if letter.isascii() and letter.isalpha() and mark in _ACCENTS else ""


def _printable(text: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so that is named by its code."""
    return "".join(each if _latex_character(each) else f"[U+{ord(each):04X}]" for each in text)


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, _printable(text))).replace("}$$^{", "")  # one exponent, not one per digit


def _latex_entry(text: str, alignment: str, length: int) -> str:
    """On several lines, if it is longer than `length`. A long word is broken, but a number never is."""
    is_number = re.match(r"[-+]?\d", text) and alignment == "r"
    wrapped = textwrap.wrap(_printable(text), length, break_long_words=not is_number, break_on_hyphens=False)
    lines = [_latex_text(line) for line in wrapped]
    if alignment == "r":
        lines = [re.sub(r"(?<![\w{-])-(?=\d)", "$-$", line) for line in lines]
    if isinstance(text, Strong):
        lines = [rf"\textbf{{{line}}}" for line in lines]
    body = r"\\".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{body}\end{{tabular}}" if len(lines) > 1 else body


def _tabular(table: Table, columns: Sequence[int], length: int) -> str:
    alignments = {at: "l" if at < table.labels else "r" for at in columns}
    header, *rows = (
        " & ".join(_latex_entry(row[at], alignments[at], length) for at in columns) + r" \\"
        for row in (table.header, *table.rows)
    )
    begin = rf"\begin{{tabular}}{{{''.join(alignments.values())}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def _blocks(table: Table) -> tuple[list[list[int]], int]:
    """The fewest blocks of columns whose lines stay legible, and the length at which their entries wrap."""
    longest = [max(len(_printable(text)) for text in column) for column in zip(table.header, *table.rows, strict=True)]
    labels, numbers = range(table.labels), range(table.labels, len(longest))
    for count, length in itertools.product(range(1, max(len(numbers), 1) + 1), _ENTRY_LENGTHS):
        blocks = [[*labels, *part] for part in np.array_split(numbers, count)]
        if all(sum(min(longest[at], length) + _COLUMN_GAP for at in block) <= _LINE for block in blocks):
            return blocks, length
    return blocks, _SHORTEST_ENTRY


def to_latex(table: Table) -> str:
    """To `\\input`, with the package graphicx. LaTeX shrinks a table that is wider than the line.

    So that it stays legible, long entries wrap, and further columns of numbers go below, beside the labels again.
    """
    blocks, length = _blocks(table)
    body = "\\\\ \\noalign{\\medskip}\n".join(_tabular(table, columns, length) for columns in blocks)
    if len(blocks) > 1:
        body = "\n".join([r"\begin{tabular}{@{}l@{}}", body, r"\end{tabular}"])
    shrink = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return f"% {_latex_text(table.caption)}\n{shrink}\n{body}}}\n"


def figure_to_latex(path: str, caption: str) -> str:
    lines = [r"\centering", rf"\includegraphics[width=\linewidth]{{{path}}}", rf"\caption{{{_latex_text(caption)}}}"]
    return "\n".join([r"\begin{figure}", *lines, "\\end{figure}\n"])


def templates(package: str = "robust_rllib.reporting") -> jinja2.Environment:
    """That package's, which may include this one's, for one page. Whatever is put into them stays text."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each, "") for each in (package, "robust_rllib.reporting")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["explained"] = Glossary().explained
    environment.tests["strong"] = lambda text: isinstance(text, Strong)
    return environment
