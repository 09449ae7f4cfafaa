"""Opening a log by its path."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from robust_rllib.audit.logs.csv_files import read_csv
from robust_rllib.audit.logs.log import BATCH_ROWS, Log, require_size
from robust_rllib.audit.logs.minari_datasets import read_minari
from robust_rllib.errors import InputError


def _read_parquet(path: Path) -> Log:
    def batches() -> Iterator[pa.RecordBatch]:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield from file.iter_batches(BATCH_ROWS)

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
    except pa.ArrowException as error:
        raise InputError(f"{path.name} is not a whole Parquet file ({error!s:.200}). Write it again.") from None
    require_size(path.name, rows, len(names))
    return Log(path.name, names, batches, is_parquet=True)


def open_log(path: Path, wanted: str) -> Log:
    """`wanted` is a column that it should have, by which a CSV's header is known."""
    if path.is_dir():
        return read_minari(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}. Give a CSV or Parquet file, or a Minari dataset's folder.")
    return _read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else read_csv(path, wanted)
