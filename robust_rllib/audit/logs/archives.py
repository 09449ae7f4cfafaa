"""Zip archives, and the arrays that NumPy saves in one. Nothing is unpacked to disk, and nothing is unpickled."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from robust_rllib.audit.logs.log import Log, of_table, reading, require_size
from robust_rllib.errors import InputError, suggest
from robust_rllib.report.text import counted, plain, some

_COLUMN_KINDS = "biufUM"  # truth values, numbers, text and times


@contextlib.contextmanager
def members_of(path: Path) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not (each.is_dir() or each.filename.startswith("__MACOSX/"))]
        require_size(path.name, columns=len(members), size=sum(each.file_size for each in members))
        # Python unpacks the other methods without a bound, whatever size the archive declares.
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
            raise InputError(f"{path.name} is not packed by zip's usual method, deflate. Unpack it first.")
        yield archive, members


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
