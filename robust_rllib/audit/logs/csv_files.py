"""CSV files as people save them. Every cell is read as text."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from robust_rllib.audit.logs.log import Log, require_size
from robust_rllib.errors import InputError
from robust_rllib.report.text import counted

_SEPARATORS = ",;\t|"
_HEADER_LINES, _HEADER_CHARACTERS = 100, 1_000_000
_BLOCK_BYTES = 2**21
_NO_ROWS = ("Empty CSV file", "Could not skip initial")  # how Arrow says that nothing follows the header
_RESAVE = "Save it as CSV in UTF-8, or as Parquet."


def _header(path: Path, wanted: str) -> tuple[int, str, list[str]]:
    """Its line's index, its separator and its names. It is the fullest of the first lines that name that column."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
        lines = itertools.islice(io.StringIO(text.read(_HEADER_CHARACTERS)), _HEADER_LINES)
    splits = [
        (index, separator, [name.strip() for name in next(csv.reader([line], delimiter=separator))])
        for index, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    if not any(any(names) for _, _, names in splits):
        raise InputError(f"{path.name} is empty. Give a file with a header, and a row for each step.")
    # With a misspelt column, the line with the most words serves for a suggestion.
    return max(splits, key=lambda split: (wanted in split[2], sum(name[:1].isalpha() for name in split[2])))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not empty.any():
            return batch
    return batch.filter(~empty)


def read_csv(path: Path, wanted: str) -> Log:
    try:
        skipped, separator, names = _header(path, wanted)
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path.name} is not UTF-8 text in rows ({error!s:.100}). {_RESAVE}") from None
    require_size(path.name, 0, len(names))
    places, refused = [str(index) for index in range(len(names))], []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f"{separator} \t\x1a"):
            return "skip"
        refused.append(row)
        return "error"

    def batches() -> Iterator[pa.RecordBatch]:
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=_BLOCK_BYTES, skip_rows=skipped + 1, column_names=places
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged)
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string()))
        try:
            with pyarrow.csv.open_csv(path, reading, parsing, as_text) as reader:
                yield from map(_without_empty_rows, reader)
        except pa.ArrowInvalid as error:
            if refused:
                raise InputError(
                    f"{path.name} has {len(names)} columns, and {counted(refused[0].actual_columns, 'value')} in the "
                    f"line {refused[0].text!r:.80}. Remove that line, or quote any value that holds {separator!r}."
                ) from None
            if not str(error).startswith(_NO_ROWS):
                raise InputError(f"{path.name} cannot be read ({error!s:.200}). {_RESAVE}") from None

    notes = [f"Passed over {counted(skipped, 'line')} above the header of {path.name}."] if skipped else []
    return Log(path.name, names, batches, notes=notes)
