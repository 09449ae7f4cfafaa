"""A table of logged steps, whatever held it, and the limits on its size."""

import contextlib
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from robust_rllib.errors import InputError
from robust_rllib.reporting.text import plain

MAX_ROWS, MAX_COLUMNS, MAX_VALUES, MAX_BYTES = 10_000_000, 5000, 200_000_000, 5_000_000_000
MAX_INPUTS = 2000
BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Log:
    name: str
    columns: list[str]
    #: Reads it from the start. A log is never held whole as text, which takes several times the room of its numbers.
    batches: Callable[[], Iterator[pa.RecordBatch]]
    #: Whether its file gives each column a type, which the corrected copy keeps by being Parquet.
    is_typed: bool = False
    #: Whatever was passed over in reading it.
    notes: list[str] = field(default_factory=list)

    def feed(self, readers: Mapping[int, Callable[[pa.Array], None]]) -> int:
        """Gives each reader the column of that index, batch by batch. Returns the number of rows."""
        rows = 0
        for batch in filter(len, self.batches()):
            require_size(self.name, rows := rows + len(batch), len(self.columns))
            for index, read in readers.items():
                read(batch.column(index))
        return rows


def require_size(name: str, rows: int = 0, columns: int = 0, values: int = 0, size: int = 0) -> None:
    """`values` counts each entry of a list, and `size` is in bytes once unpacked."""
    if (
        rows > MAX_ROWS
        or columns > MAX_COLUMNS
        or rows * columns > MAX_VALUES
        or values > MAX_VALUES
        or size > MAX_BYTES
    ):
        raise InputError(
            f"{name} is too large. The limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns, {MAX_VALUES:,} values "
            f"counting each entry of a list, and {MAX_BYTES / 1e9:g} GB unpacked. Audit it in parts, or drop columns."
        )


@contextlib.contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # on a damaged file, the libraries raise errors of every kind
        raise InputError(
            f"{path.name} cannot be read as {form} ({type(error).__name__}: {plain(error):.200}). "
            "Check that it is whole, or save it again in that form."
        ) from None


@contextlib.contextmanager
def members_of(path: Path) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    """An open zip archive and its files, once they are known to unpack within the limits."""
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not (each.is_dir() or each.filename.startswith("__MACOSX/"))]
        require_size(path.name, columns=len(members), size=sum(each.file_size for each in members))
        # Python unpacks the other methods without a bound, whatever size the archive declares.
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
            raise InputError(f"{path.name} is not packed by zip's usual method, deflate. Unpack it first.")
        yield archive, members


def of_table(name: str, table: pa.Table) -> Log:
    return Log(name, table.column_names, lambda: iter(table.to_batches(BATCH_ROWS)))


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # objects of several types
        return pa.array([str(cell) for cell in column], pa.string(), mask=column.isna().to_numpy())


def _size(cell: object) -> int:
    if isinstance(cell, np.ndarray):
        return cell.size
    return len(cell) * _size(cell[0]) if isinstance(cell, list | tuple) and cell else 1


def of_frame(frame: pd.DataFrame, name: str = "the DataFrame") -> Log:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"a {type(frame).__name__} is not a DataFrame. Read the log with pandas first.")
    require_size(name, *frame.shape)
    sizes = (sum(map(_size, column)) if column.dtype == object else len(column) for _, column in frame.items())
    require_size(name, values=sum(sizes))
    return of_table(
        name, pa.table([_from_pandas(column) for _, column in frame.items()], list(map(str, frame.columns)))
    )
