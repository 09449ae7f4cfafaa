"""A table of logged steps, whatever held it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from robust_rllib.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_VALUES = 10_000_000, 5000, 200_000_000
BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Log:
    name: str
    columns: list[str]
    #: Reads it from the start. A log is never held whole as text, which takes several times the room of its numbers.
    batches: Callable[[], Iterator[pa.RecordBatch]]
    is_parquet: bool = False
    #: Whatever was passed over in reading it.
    notes: list[str] = field(default_factory=list)


def require_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_VALUES:
        raise InputError(
            f"{name} is too large. The limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_VALUES:,} "
            "values. Audit it in parts, or drop columns."
        )


def of_table(name: str, table: pa.Table) -> Log:
    return Log(name, table.column_names, lambda: iter(table.to_batches(BATCH_ROWS)))


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # objects of several types
        return pa.array([str(cell) for cell in column], pa.string(), mask=column.isna().to_numpy())


def of_frame(frame: pd.DataFrame, name: str = "the DataFrame") -> Log:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"a {type(frame).__name__} is not a DataFrame. Read the log with pandas first.")
    require_size(name, *frame.shape)
    return of_table(
        name, pa.table([_from_pandas(column) for _, column in frame.items()], list(map(str, frame.columns)))
    )
