"""Reading a sensor's recorded errors."""

import csv
import functools
import io
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.perturbations import TraceSettings
from robust_rllib.spec.user_code import find_file

MAX_BYTES = 500_000_000


def recorded_errors(trace: TraceSettings) -> np.ndarray:
    """NaN where the reading is missing. A row without its true value shows no error, and is skipped."""
    if not (path := find_file(trace.file, sys.path)):
        raise InputError(f"cannot find {trace.file}. Put it beside the experiment file, or give its whole path.")
    if (status := path.stat()).st_size > MAX_BYTES:
        raise InputError(f"{trace.file} is larger than {MAX_BYTES // 10**6} MB. Keep only the rows that you need.")
    readings, truth = (
        _column(path, status.st_mtime_ns, name, trace.missing) if name else None for name in (trace.column, trace.minus)
    )
    assert readings is not None
    errors = readings if truth is None else (readings - truth)[~np.isnan(truth)]
    read = np.flatnonzero(~np.isnan(errors))
    if not len(read) or np.isinf(errors).any():
        raise InputError(f"{trace.file} must have numbers in '{trace.column}', and finite ones. Check the column.")
    errors = errors[: read[-1] + 1]  # editors leave blank lines at the end
    if trace.start >= len(errors):
        raise InputError(f"{trace.file} has {len(errors):,} errors, so it cannot start at {trace.start:,}.")
    return errors


def _refuse_open_quotes(path: Path) -> None:
    """pyarrow would take the lines after one for a part of its cell, and so drop their rows."""
    with io.TextIOWrapper(pa.input_stream(path), "latin-1") as lines:
        for number, line in enumerate(lines, 1):
            if '"' in line and next(csv.reader([line]))[-1].endswith("\n"):
                raise InputError(
                    f"line {number:,} of {path.name} has a quote that is not closed on that line. Remove the quote, "
                    "and keep each row on one line."
                )


@functools.lru_cache(8)  # a grid asks once for each cell
def _column(path: Path, modified: int, name: str, missing: float | None) -> np.ndarray:
    try:
        _refuse_open_quotes(path)
        parsing = pa.csv.ParseOptions(ignore_empty_lines=False)
        names = pa.csv.open_csv(path, parse_options=parsing).schema.names
        if len(found := [each for each in names if each.strip() == name]) != 1:
            raise InputError(f"{path.name} needs one column named '{name}'. {suggest(name, set(names) - {name})}")
        wanted = pa.csv.ConvertOptions(include_columns=found, column_types={found[0]: pa.float64()})
        values = pa.csv.read_csv(path, parse_options=parsing, convert_options=wanted)[0].to_numpy()
    except (pa.ArrowException, csv.Error, UnicodeError, OSError) as error:
        raise InputError(
            f"{path.name} cannot be read ({error!s:.200}). Save it as UTF-8 with a header, commas between the "
            "columns, and numbers with decimal points."
        ) from None
    return np.where(values == missing, np.nan, values)
