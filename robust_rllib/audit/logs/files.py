"""Opening a log by its path, with the readers of Parquet and NumPy files. Nothing is unpacked to disk or unpickled."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.lib import format as npy

from robust_rllib.audit.logs.csv_files import read_csv
from robust_rllib.audit.logs.log import BATCH_ROWS, Log, members_of, of_table, reading, require_size
from robust_rllib.audit.logs.minari_datasets import read_minari
from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.text import counted, plain, some

_COLUMN_KINDS = "biufUM"  # truth values, numbers, text and times
_BATCH_VALUES = 8_000_000


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _column(values: np.ndarray) -> pa.Array:
    cells = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False).ravel())
    for length in reversed(values.shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, length)
    return cells


def read_npz(path: Path, wanted: str) -> Log:
    """Each array that is as long as the one named `wanted` is a column."""
    with reading(path, "NumPy arrays"), members_of(path) as (archive, members):
        files = {each.filename.removesuffix(".npy"): each for each in members if each.filename.endswith(".npy")}
        headers = {name: _header(archive.open(file)) for name, file in files.items()}
        if wanted not in headers:
            raise InputError(f"{path.name} has no array {wanted!r}. {plain(suggest(wanted, headers))}")
        rows = next(iter(headers[wanted][0]), 1)
        sizes, others = {}, []
        for name, (shape, dtype) in headers.items():
            if dtype.kind in _COLUMN_KINDS and shape[:1] == (rows,) and min(shape) > 0:
                sizes[name] = math.prod(shape)
            else:
                others.append(f"{name!r} ({'pickled objects' if dtype.hasobject else f'{dtype} of shape {shape}'})")
        require_size(path.name, rows, values=sum(sizes.values()))
        columns = {name: _column(npy.read_array(archive.open(files[name]), allow_pickle=False)) for name in sizes}
    needed = f"Only an array of numbers or text that has {counted(rows, 'row')} is a column"
    notes = [f"{needed}, which leaves out {some(others)}."] if others else []
    return replace(of_table(path.name, pa.table(columns)), is_typed=True, notes=notes)


def _read_parquet(path: Path) -> Log:
    with reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        values = sum(chunk.num_values for chunk in chunks)
        require_size(path.name, rows, len(names), values, sum(chunk.total_uncompressed_size for chunk in chunks))

    def batches() -> Iterator[pa.RecordBatch]:
        size = 0
        with reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(min(BATCH_ROWS, _BATCH_VALUES * rows // max(values, 1) + 1)):
                batch.validate(full=True)
                require_size(path.name, size=(size := size + batch.nbytes))  # a repeated text is stored only once
                yield batch

    return Log(path.name, names, batches, is_typed=True)


def open_log(path: Path, wanted: str, skipped: int = 0) -> Log:
    """`wanted` is a column of numbers that it must have. `skipped` lines stand above a CSV's header."""
    if path.is_dir():
        return read_minari(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}. Give a CSV, Parquet or .npz file, or a Minari dataset's folder.")
    if path.suffix.lower() == ".npz":
        return read_npz(path, wanted)
    return _read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else read_csv(path, wanted, skipped)
