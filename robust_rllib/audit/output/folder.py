"""Writing an audit's files, without losing anything that a user put there."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.logs.columns import UNSIGNED_NUMBER, as_text, text_batch
from robust_rllib.audit.output.next_step import NextStep
from robust_rllib.audit.output.page import page_of
from robust_rllib.audit.output.verdict import Summary
from robust_rllib.audit.to_check import ROW, TRUE_REWARD, WHY, beside_own_columns
from robust_rllib.errors import InputError
from robust_rllib.reporting.markup import FORMULA_START, to_csv

_NUMBER = rf"(?i)^\s*[-+]?({UNSIGNED_NUMBER}|nan)?\s*$"
_WITH_COMMA = r"^\s*([-+]?\d*),(\d+([eE][-+]?\d+)?)\s*$"
_QUOTED = r'[,"\r\n]'
PAGE, _SUMMARY, TO_CHECK = "index.html", "summary.json", "to_check.csv"
_CLEANED = ("cleaned.csv", "cleaned.parquet")
#: The checksum of each file as it was written. Only a file that still has it may be replaced.
_CHECKSUMS = ".robust-rllib-audit.sha256"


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
        self._rows, self._reasons = result.rows_to_check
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


def _checksum(path: Path) -> bytes:
    """A line as `sha256sum` prints it."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n".encode()


class Folder:
    """Checked when it is made, so that a refusal comes before the work. `inputs` are the files that were given."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        if not next(each for each in (path, *path.absolute().parents) if os.path.lexists(each)).is_dir():
            raise InputError(f"--output {path} is a file, or lies in one. Give a folder.")
        given = [file for file in self._held() if file.exists() and any(map(file.samefile, inputs))]
        self.keeps_list = path / TO_CHECK in given
        if clash := next((file for file in given if file.name != TO_CHECK), None):
            raise InputError(f"the audit would replace its own input, {clash}. Give another --output.")
        self._refuse_a_users_files()

    def _held(self) -> list[Path]:
        """What stands under the names that an audit writes."""
        names = (TO_CHECK, PAGE, _SUMMARY, *_CLEANED, _CHECKSUMS)
        return [self.path / name for name in names if os.path.lexists(self.path / name)]

    def _refuse_a_users_files(self) -> None:
        files = [file for file in self._held() if not (self.keeps_list and file.name == TO_CHECK)]
        if odd := next((file for file in files if file.is_symlink() or not file.is_file()), None):
            raise InputError(f"{odd} is a link or a folder, and would be replaced. Move it, or give another --output.")
        record = self.path / _CHECKSUMS
        written = record.read_bytes() if record in files else b""
        for file in files:
            if file != record and _checksum(file) not in written:
                use = "Give it to --trusted if you filled it in, or move it" if file.name == TO_CHECK else "Move it"
                raise InputError(
                    f"{file} may hold your work: it is not recorded that an audit wrote it as it is now. "
                    f"{use}, or give another --output."
                )

    def write(self, result: Result, summary: Summary, next_step: NextStep) -> None:
        """The files replace an earlier audit's only once all are written."""
        log, commas, listed = result.log, result.parsed.has_decimal_commas, ToCheck(result)
        cleaned, of_the_other_kind = reversed(_CLEANED) if log.is_typed else _CLEANED
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as name:
            draft, batches = Path(name), listed.picking_from(cleaned_batches(result))
            if log.is_typed:
                write_parquet(draft / cleaned, batches)
            else:
                write_csv(draft / cleaned, [*log.columns, *result.added_columns], batches, commas)
            if not self.keeps_list:
                listed.write(draft / TO_CHECK, commas)
            (draft / _SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", "utf-8")
            held = {
                (self.path if self.keeps_list else draft) / TO_CHECK: "lists the rows whose true reward to look up",
                draft / cleaned: "is the whole log, with the columns corrected_reward and suspicion added",
                draft / _SUMMARY: "has the verdict and its figures, for a program to read",
            }
            (draft / PAGE).write_text(page_of(result, summary, next_step, held), "utf-8", "backslashreplace")
            (draft / _CHECKSUMS).write_bytes(b"".join(map(_checksum, sorted(draft.iterdir()))))
            self._refuse_a_users_files()  # one may have been saved during the audit
            for file in draft.iterdir():
                file.replace(self.path / file.name)
        (self.path / of_the_other_kind).unlink(missing_ok=True)  # it would pass for this audit's
