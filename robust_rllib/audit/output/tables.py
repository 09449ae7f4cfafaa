"""The cleaned log, and the rows to check."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.checking import ROW, TRUE_REWARD, WHY, beside_own_columns
from robust_rllib.audit.logs.cells import UNSIGNED_NUMBER, as_text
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
        extra = [pa.array(values[rows], from_pandas=True) for values in added.values()]
        metadata = batch.schema.metadata  # pandas keeps its index there
        yield pa.record_batch([*batch.columns, *extra], [*log.columns, *added], metadata=metadata)
    if start != total:
        raise InputError(f"{log.name} changed during the audit. Audit a copy of it.")


def to_check(result: Result, cleaned: Iterable[pa.RecordBatch]) -> pa.Table:
    rows, reasons = result.rows_to_check()
    ascending, start, found = np.sort(rows), 0, []
    for batch in cleaned:
        found.append(batch.take(ascending[(ascending >= start) & (ascending < start + len(batch))] - start))
        start += len(batch)
    table = pa.Table.from_batches(found).take(np.searchsorted(ascending, rows))
    own = [pa.array(rows), pa.array(reasons, pa.string()), pa.nulls(len(rows), pa.float64())]
    return pa.table([*own, *table.columns], [ROW, WHY, TRUE_REWARD, *map(beside_own_columns, table.column_names)])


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
