"""Where each thing about a trial is kept."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.store.archive import is_compressed
from robust_rllib.store.checkpoints import Checkpoints
from robust_rllib.store.files import Files
from robust_rllib.store.format import FORMAT_VERSION, DamagedFile, check_format
from robust_rllib.store.records import ID, Failure, Record

#: A column per metric and a row per iteration; NaN where an iteration has no value.
Curve = dict[str, np.ndarray]

MAX_CURVE_VALUES = 200_000_000  # a billion steps with replay come to a fifth of that
#: The kinds of file that a finished trial may have, in the order of writing, with their suffixes.
_RESULT = {"curves": "parquet", "policies": "npz", "best-policies": "npz", "states": "npz", "records": "json"}
_SUFFIXES = _RESULT | {"failures": "json"}


class TrialStore:
    """A trial is finished when its record exists. The record is written last."""

    def __init__(self, files: Files, folder: str = "") -> None:
        self.files, self._folder = files, folder

    def _name(self, kind: str, trial_id: str) -> str:
        return f"{self._folder}{kind}/{trial_id}.{_SUFFIXES[kind]}"

    def _ids(self, kind: str) -> set[str]:
        return {name.partition(".")[0] for name in self.files.names(self._folder + kind, rf"{ID}\.{_SUFFIXES[kind]}")}

    def _record(self, trial_id: str) -> Record:
        record = self.files.read_as(Record, name := self._name("records", trial_id))
        if record.id != trial_id:
            raise DamagedFile(f"{self.files.path(name)} is damaged (it holds the id of another trial).")
        return record.upgraded()

    def finished_ids(self) -> set[str]:
        return self._ids("records")

    def checkpointed_ids(self) -> set[str]:
        return set(self.files.folders(f"{self._folder}checkpoints", ID))

    def trained_ids(self) -> set[str]:
        """Those that have a policy, whether or not its evaluation has been done."""
        return self._ids("policies")

    def started_ids(self) -> set[str]:
        return self._ids("curves") | self._ids("failures") | self._ids("records")

    def record(self, trial_id: str) -> Record | None:
        try:
            return self._record(trial_id)
        except FileNotFoundError:
            return None

    def whole_record(self, trial_id: str) -> Record | None:
        """None for a damaged one too, since that trial is trained again."""
        try:
            return self.record(trial_id)
        except DamagedFile:
            return None

    def records(self, trial_ids: Iterable[str]) -> tuple[dict[str, Record], dict[str, str]]:
        """The finished ones among these trials, and a message for each whose record is damaged."""
        ids = sorted(self.finished_ids().intersection(trial_ids))
        return self.files.each(self._record, ids)

    def finish(self, record: Record) -> None:
        causes = {
            kind: [each.model_dump() | {"cause": scrubbed(each.cause)} for each in getattr(record, kind)]
            for kind in ("inexact_resumes", "failed_evaluations")
        }
        self.files.write_json(self._name("records", record.id), record.model_dump() | causes)
        self._tidy(record.id)

    def settled_record(self, trial_id: str) -> Record | None:
        """A trial's whole record. If there is one, what a rival attempt has left since is removed."""
        if record := self.whole_record(trial_id):
            self._tidy(trial_id)
        return record

    def _tidy(self, trial_id: str) -> None:
        """Removes what a finished trial no longer needs."""
        self.clear_failure(trial_id)
        self.checkpoints(trial_id).delete()

    def failure(self, trial_id: str) -> Failure | None:
        try:
            failure = self.files.read_as(Failure, self._name("failures", trial_id))
            return failure.model_copy(update={"message": scrubbed(failure.message)})  # format 5 did not
        except FileNotFoundError:
            return None
        except DamagedFile as error:
            return Failure(message=str(error))

    def failures(self, trial_ids: Iterable[str]) -> dict[str, Failure]:
        found = ((trial_id, self.failure(trial_id)) for trial_id in sorted(self._ids("failures") & set(trial_ids)))
        return {trial_id: failure for trial_id, failure in found if failure}

    def fail(self, trial_id: str, failure: Failure) -> None:
        texts = {"message": scrubbed(failure.message), "traceback": scrubbed(failure.traceback)}
        self.files.write_json(self._name("failures", trial_id), failure.model_dump() | texts)

    def clear_failure(self, trial_id: str) -> None:
        self.files.delete(self._name("failures", trial_id))

    def checkpoints(self, trial_id: str) -> Checkpoints:
        return Checkpoints(self.files, f"{self._folder}checkpoints/{trial_id}")

    def write_curve(self, trial_id: str, rows: Sequence[Mapping[str, float]]) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: np.array([row.get(name, np.nan) for row in rows], np.float64) for name in names}
        with self.files.writing(self._name("curves", trial_id)) as stream:
            table = pa.table(columns, metadata={"format": str(FORMAT_VERSION)})
            pq.write_table(table, stream, use_dictionary=False, compression="zstd", write_page_checksum=True)

    def curve(self, trial_id: str, columns: Sequence[str] | None = None) -> Curve:
        """Up to the last checkpoint while a trial runs; empty before the first. Absent columns are left out."""
        name = self._name("curves", trial_id)
        try:
            content = self.files.read(name)
        except FileNotFoundError:
            return {}
        try:
            file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
            check_format(json.loads(file.metadata.metadata[b"format"]), self.files.path(name))
            if file.metadata.num_rows * file.metadata.num_columns > MAX_CURVE_VALUES:
                raise ValueError(f"it has more than {MAX_CURVE_VALUES:,} values")
            if set(file.schema_arrow.types) - {pa.float64()}:
                raise ValueError("a column does not hold numbers")
            table = file.read(columns, use_threads=False)
            return {column: table[column].to_numpy() for column in table.column_names}
        except InputError:
            raise
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{self.files.path(name)} is damaged ({error}).") from None

    def write_arrays(self, kind: str, trial_id: str, arrays: Mapping[str, Any]) -> None:
        """`kind` is "policies", "best-policies" or "states"."""
        buffer = io.BytesIO()
        np.savez(buffer, format=FORMAT_VERSION, **arrays)
        self.files.write(self._name(kind, trial_id), buffer.getvalue())

    def arrays(self, kind: str, trial_id: str) -> dict[str, np.ndarray]:
        name = self._name(kind, trial_id)
        try:
            content = io.BytesIO(self.files.read(name))
        except FileNotFoundError as error:
            raise DamagedFile(f"{self.files.path(name)} is missing or damaged ({error}).") from None
        try:
            if is_compressed(zipfile.ZipFile(content)):
                raise ValueError("it is compressed, as no stored arrays are")
            arrays = dict(np.lib.npyio.NpzFile(content))
            version = arrays.pop("format").item()
        except Exception as error:  # one wrong bit in a header can raise almost anything
            raise DamagedFile(f"{self.files.path(name)} is damaged ({error}).") from None
        check_format(version, self.files.path(name))
        return arrays

    def hand_over(self, trial_id: str, other: "TrialStore") -> None:
        """Moves a finished trial there. While its record is still here, this can be done again."""
        for kind in _RESULT:
            if self.files.exists(name := self._name(kind, trial_id)):
                self.files.write(other._name(kind, trial_id), self.files.read(name))
        self.discard(trial_id)

    def discard(self, trial_id: str) -> None:
        for kind in reversed(_RESULT):
            self.files.delete(self._name(kind, trial_id))
        self._tidy(trial_id)
