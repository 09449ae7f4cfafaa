"""The cleaned log, and the rows to check."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.checking import ROW, TRUE_REWARD, WHY, beside_own_columns
from robust_rllib.audit.logs.cells import UNSIGNED_NUMBER, as_text, text_batch
from robust_rllib.errors import InputError
from robust_rllib.report.formats import FORMULA_START, to_csv

_NUMBER = rf"(?i)^\s*[-+]?({UNSIGNED_NUMBER}|nan)?\s*$"
_WITH_COMMA = r"^\s*([-+]?\d*),(\d+([eE][-+]?\d+)?)\s*$"
_QUOTED = r'[,"\r\n]'


def cleaned_batches(result: Result) -> Iterator[pa.RecordBatch]:
    added, log, start = result.added_columns, result.log, 0
    total = len(result.readings)
    for batch in filter(len, log.batches()):
        rows, start = slice(start, start + len(batch)), start + len(batch)
        if start > total:
            break
        extra = [pa.array(values[rows], pa.float64(), from_pandas=True) for values in added.values()]
        fields = [*batch.schema, *(pa.field(name, pa.float64()) for name in added)]
        yield pa.record_batch([*batch.columns, *extra], schema=pa.schema(fields, batch.schema.metadata))
    if start != total:
        raise InputError(f"{log.name} changed during the audit. Audit a copy of it.")


class ToCheck:
    """Picks its rows out of the cleaned batches as they are written, which spares reading the log again."""

    def __init__(self, result: Result) -> None:
        self._rows, self._reasons = result.rows_to_check()
        self._names = [ROW, WHY, TRUE_REWARD, *map(beside_own_columns, [*result.log.columns, *result.added_columns])]
        self._cells: dict[int, list[str | None]] = {}

    def picking_from(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in batches:
            for row in self._rows[(self._rows >= start) & (self._rows < start + len(batch))]:
                self._cells[row] = [as_text(cells)[0].as_py() for cells in batch.slice(row - start, 1).columns]
            start += len(batch)
            yield batch

    def write(self, path: Path, decimal_commas: bool) -> None:
        rows = [[str(row), why, None, *self._cells[row]] for row, why in zip(self._rows, self._reasons, strict=True)]
        write_csv(path, self._names, [text_batch(rows, self._names)], decimal_commas)


def _safe(cells: pa.Array, decimal_commas: bool) -> tuple[pa.Array, bool]:
    """As text that no spreadsheet runs, with decimal points; and whether some of it needs quotes."""
    cells = as_text(cells)
    if decimal_commas:
        cells = pc.replace_substring_regex(cells, _WITH_COMMA, r"\1.\2")
    try:
        pc.cast(cells, pa.float64())
        return cells, False
    except pa.ArrowInvalid:
        starts = pc.match_substring_regex(cells, f"^({FORMULA_START})")
    is_formula = pc.and_not(starts, pc.match_substring_regex(cells, _NUMBER))
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    return cells, bool(pc.any(pc.match_substring_regex(cells, _QUOTED)).as_py())


def write_csv(path: Path, names: list[str], batches: Iterable[pa.RecordBatch], decimal_commas: bool) -> None:
    with path.open("wb") as file:
        file.write(to_csv([], names).removesuffix("\r\n").encode() + b"\n")
        for batch in batches:
            columns, quoted = zip(*(_safe(cells, decimal_commas) for cells in batch.columns), strict=True)
            # Arrow quotes every text or none, and here numbers are text too.
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if any(quoted) else "none")
            pyarrow.csv.write_csv(pa.record_batch(list(columns), names), file, options)


def write_parquet(path: Path, batches: Iterator[pa.RecordBatch]) -> None:
    first = next(batches)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
