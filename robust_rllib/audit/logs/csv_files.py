"""CSV files, read strictly by the standard library. Every cell is text."""

import contextlib
import csv
import io
import itertools
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from robust_rllib.audit.logs.columns import BLANKS, is_number, text_batch
from robust_rllib.audit.logs.log import Log, members_of, reading, require_size
from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.text import counted, plain

MAX_LINE = 2_000_000  # characters
_BATCH_CHARACTERS = 2**21
_SNIFFED_CHARACTERS, _SEARCHED_LINES = 4000, 100
_SEPARATORS = "\t;,|"  # of two in one header, the later is likelier to be part of a name
_PADDING = " \t\r\n\x1a"  # the last ends a file under DOS
_QUOTING = 'Remove a stray quote, or put its whole cell in quotes and double it, as in "a 5"" pipe".'


@contextlib.contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with lzma.open(path) if path.suffix.lower() == ".xz" else pa.input_stream(path) as stream:
            yield stream
        return
    with members_of(path) as (archive, members):
        if len(members) != 1:
            raise InputError(f"{path.name} holds {counted(len(members), 'file')}. Unpack it, and give the log alone.")
        with archive.open(members[0]) as stream:
            yield stream


def _lines(path: Path) -> Iterator[str]:
    size = 0
    with reading(path, "CSV in UTF-8"), _unpacked(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"line {number:,} of {path.name} has {MAX_LINE:,} characters or more. Shorten it.")
            require_size(path.name, size=(size := size + len(line)))
            yield line


def _records(path: Path, separator: str, skipped: int) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the last line and the cells of each row that is not empty."""
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(itertools.islice(_lines(path), skipped, None), delimiter=separator, strict=True)
    last = skipped
    try:
        for count, cells in enumerate(reader):
            first, last = last + 1, skipped + reader.line_num
            require_size(path.name, rows=count)
            if any(cell.strip(_PADDING) for cell in cells):
                yield first, last, cells
    except csv.Error as error:
        raise InputError(
            f"line {last + 1:,} of {path.name} has a quote that is not closed at the end of its cell "
            f"({plain(error)}). {_QUOTING}"
        ) from None


def _looks_like_rows(text: str, separator: str, width: int, numbers: int) -> bool:
    """Whether most lines would fit the header without their quotes. Its column `numbers` holds numbers."""
    lines = [line.split(separator) for line in text.splitlines() if line.strip()]
    cells = [(line[numbers], line[numbers - width]) for line in lines if len(line) >= width]
    fitting = sum(any(is_number(cell) or cell.strip().lower() in BLANKS for cell in pair) for pair in cells)
    return fitting > max(len(lines) / 2, 1)


def _without_the_column(path: Path, wanted: str, line: int, names: list[str]) -> InputError:
    below = enumerate(itertools.islice(_lines(path), line, line + _SEARCHED_LINES), line + 1)
    if not is_number(wanted) and (header := next((at for at, text in below if wanted in text), None)):
        remedy = f"If line {header} is the header, delete the lines above it, or give --skip-lines {header - 1}."
    elif any(map(is_number, names)):
        remedy = "It holds numbers, so the file seems to have no header. Add a first line that names the columns."
    else:
        remedy = "Part the names by commas, semicolons, tabs or bars, and quote a name that holds one."
        remedy = f"{plain(suggest(wanted, names))} {remedy}" if names else remedy
    return InputError(f"line {line} of {path.name} has no column {wanted!r}. {remedy}")


def read_csv(path: Path, wanted: str, skipped: int = 0) -> Log:
    """The header is the first row after `skipped` lines. It must name the column `wanted`, which holds numbers."""
    top = itertools.islice(_lines(path), skipped, skipped + _SEARCHED_LINES)
    number, line = next(((at, each) for at, each in enumerate(top, skipped + 1) if each.strip(_PADDING)), (0, ""))
    if not line:
        raise InputError(f"{path.name} is empty. Give a file with a header, and a row for each step.")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        separator = sniffer.sniff(line[:_SNIFFED_CHARACTERS].strip("\r\n"), _SEPARATORS).delimiter
    except csv.Error:
        raise _without_the_column(path, wanted, number, []) from None
    first, number, header = next(_records(path, separator, skipped), (number, number, []))
    if number > first:
        raise InputError(f"a quote makes the header of {path.name} run from line {first} to {number}. Keep it on one.")
    names = [name.strip() for name in header]
    if wanted not in names:
        raise _without_the_column(path, wanted, number, names)
    require_size(path.name, columns=len(names))

    def batches() -> Iterator[pa.RecordBatch]:
        rows, size, width, numbers = [], 0, len(names), names.index(wanted)
        for first, last, cells in _records(path, separator, number):
            text = separator.join(cells)
            if last > first and _looks_like_rows(text, separator, width, numbers):
                raise InputError(
                    f"a quote in line {first:,} of {path.name} joins lines {first:,} to {last:,} into one row, though "
                    f"they look like rows of their own. {_QUOTING} If they are one row, save the log as Parquet."
                )
            if len(cells) != width:
                raise InputError(
                    f"line {first:,} of {path.name} has {counted(len(cells), 'value')}, and the header has {width}: "
                    f"{text!r:.80}. Mend or remove that line, and quote any value that holds {separator!r}."
                )
            rows.append(cells)
            if (size := size + len(text)) > _BATCH_CHARACTERS:
                yield text_batch(rows, names)
                rows, size = [], 0
        yield text_batch(rows, names)

    return Log(path.name, names, batches)
