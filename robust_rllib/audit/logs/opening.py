"""Opening a log by its path."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from robust_rllib.audit.logs.archives import read_npz
from robust_rllib.audit.logs.csv_files import read_csv
from robust_rllib.audit.logs.log import BATCH_ROWS, Log, reading, require_size
from robust_rllib.audit.logs.minari_datasets import read_minari
from robust_rllib.errors import InputError

_BATCH_VALUES = 8_000_000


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
