"""Where each thing about a trial is kept, and how it comes to be finished.

Two drivers may train one trial at once, and either may be killed at any moment. So an attempt never writes a result's
files itself. It proposes its whole result as one file, and the first proposal is then copied into place, the record
last, by whoever finds it. Until then, what an attempt has to show goes under `unfinished/`.
"""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.store import upgrade
from robust_rllib.store.checkpoints import Checkpoints, is_compressed
from robust_rllib.store.files import FORMAT_VERSION, DamagedFile, Files, check_format, from_json, to_json
from robust_rllib.store.records import ID, Failure, Record, Waiting

#: A column per metric and a row per iteration; NaN where an iteration has no value.
Curve = dict[str, np.ndarray]
Rows = Sequence[Mapping[str, float]]
Arrays = Mapping[str, Any]

MAX_CURVE_VALUES = 200_000_000  # a billion steps with replay come to a fifth of that
#: The kinds of file that a finished trial may have beside its record, with their suffixes.
_RESULT = {"curves": "parquet", "policies": "npz", "networks": "npz", "best-policies": "npz", "states": "npz"}
_SUFFIXES = _RESULT | {"records": "json", "failures": "json"}
_SHOWN_EARLY = ("curves", "policies")  # the kinds that an unfinished trial may have


def _record_file(record: Record) -> bytes:
    causes = {
        kind: [each.model_dump() | {"cause": scrubbed(each.cause)} for each in getattr(record, kind)]
        for kind in ("inexact_resumes", "failed_evaluations")
    }
    return to_json(record.model_dump() | causes)


def _curve_file(rows: Rows) -> bytes:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.array([row.get(name, np.nan) for row in rows], np.float64) for name in names}
    table, buffer = pa.table(columns, metadata={"format": str(FORMAT_VERSION)}), io.BytesIO()
    pq.write_table(table, buffer, use_dictionary=False, compression="zstd", write_page_checksum=True)
    return buffer.getvalue()


def _arrays_file(arrays: Arrays) -> bytes:
    np.savez(buffer := io.BytesIO(), format=FORMAT_VERSION, **arrays)
    return buffer.getvalue()


def _parsed_record(content: bytes, trial_id: str, where: str) -> Record:
    record = from_json(Record, content, where, upgrade.record)
    if record.id != trial_id:
        raise DamagedFile(f"{where} is damaged (it holds the id of another trial).")
    return record


@contextlib.contextmanager
def decoding(where: str) -> Iterator[None]:
    """For bytes that have been read, so that any error is theirs."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # one wrong bit in a header can raise almost anything
        raise DamagedFile(f"{where} is damaged ({error}).") from None


def stored_archive(content: bytes) -> zipfile.ZipFile:
    if is_compressed(archive := zipfile.ZipFile(io.BytesIO(content))):
        raise ValueError("it is compressed, as nothing is when it is stored")
    return archive


class TrialStore:
    """A trial is finished when its record exists."""

    def __init__(self, files: Files, folder: str = "") -> None:
        self.files, self._folder = files, folder

    def _kind_folder(self, kind: str, unfinished: bool) -> str:
        return f"{self._folder}unfinished/{kind}" if unfinished else self._folder + kind

    def _name(self, kind: str, trial_id: str, unfinished: bool = False) -> str:
        return f"{self._kind_folder(kind, unfinished)}/{trial_id}.{_SUFFIXES[kind]}"

    def _ids(self, kind: str, unfinished: bool = False) -> set[str]:
        names = self.files.names(self._kind_folder(kind, unfinished), rf"{ID}\.{_SUFFIXES[kind]}")
        return {name.partition(".")[0] for name in names}

    def _read(self, kind: str, trial_id: str) -> tuple[bytes, str]:
        """The content and the path. Once a trial is finished, what slower attempts have to show is passed over."""
        if kind in _SHOWN_EARLY:
            with contextlib.suppress(FileNotFoundError):
                content = self.files.read(name := self._name(kind, trial_id, unfinished=True))
                if not self.whole_record(trial_id):
                    return content, self.files.path(name)
        return self.files.read(name := self._name(kind, trial_id)), self.files.path(name)

    def _record(self, trial_id: str) -> Record:
        content, path = self._read("records", trial_id)
        return _parsed_record(content, trial_id, path)

    def finished_ids(self) -> set[str]:
        return self._ids("records")

    def checkpointed_ids(self) -> set[str]:
        return set(self.files.folders(f"{self._folder}checkpoints", ID))

    def trained_ids(self) -> set[str]:
        """Those that have a policy, whether or not its evaluation has been done."""
        return self._ids("policies", unfinished=True) | self._ids("policies")

    def started_ids(self) -> set[str]:
        return self._ids("curves", unfinished=True) | self._ids("curves") | self._ids("failures") | self._ids("records")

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

    def proposed_ids(self) -> set[str]:
        return set(self.files.folders(f"{self._folder}proposed", ID))

    def proposal_folder(self, trial_id: str) -> str:
        return f"{self._folder}proposed/{trial_id}"

    def propose_result(self, record: Record, curve: Rows, arrays: Mapping[str, Arrays], replaces: float | None) -> None:
        """`arrays` are by kind. `replaces` is when the result was finished that this one is to replace."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("replaces", json.dumps(replaces))
            archive.writestr("records", _record_file(record))
            archive.writestr("curves", _curve_file(curve))
            for kind, content in arrays.items():
                archive.writestr(kind, _arrays_file(content))
        self.files.propose(self.proposal_folder(record.id), buffer.getvalue())

    def accept_result(self, trial_id: str, source: "TrialStore") -> None:
        """Copies any result that is proposed in `source` into place, unless it came too late.

        Many may do so at once, since all write the same bytes. A proposal is deleted only once a record stands, so
        one that is made after that always finds the record.
        """
        if (content := self.files.proposal(folder := source.proposal_folder(trial_id))) is None:
            return
        try:
            with decoding(where := self.files.path(folder)), stored_archive(content) as archive:
                replaces = json.loads(archive.read("replaces"))
                record = _parsed_record(archive.read("records"), trial_id, where)
                others = {kind: archive.read(kind) for kind in _RESULT if kind in archive.namelist()}
        except DamagedFile:  # the trial still has its last checkpoint, from which it finishes again
            self.files.delete_folder(folder)
            return
        if not (standing := self.whole_record(trial_id)) or standing.finished_at in (replaces, record.finished_at):
            for kind, file in others.items():
                self.files.write(self._name(kind, trial_id), file)
            self.finish(record)
            source.tidy(trial_id)
        self.files.delete_folder(folder)

    def accept_results(self, source: "TrialStore") -> None:
        """Every one that is proposed there, since its maker may have died or met a full disk."""
        for trial_id in source.proposed_ids():
            self.accept_result(trial_id, source)

    def finish(self, record: Record) -> None:
        """Call it once the trial's other files are in place."""
        self.files.write(self._name("records", record.id), _record_file(record))
        self.clear_failure(record.id)

    def tidy(self, trial_id: str) -> None:
        """Removes what a finished trial no longer needs."""
        self.clear_failure(trial_id)
        self.checkpoints(trial_id).delete()
        for kind in _SHOWN_EARLY:
            self.files.delete(self._name(kind, trial_id, unfinished=True))

    def copy_files(self, trial_id: str, kinds: Iterable[str], target: "TrialStore", unfinished: bool = False) -> None:
        """Those of these kinds that the trial has, byte for byte."""
        for kind in kinds:
            with contextlib.suppress(FileNotFoundError):
                target.files.write(target._name(kind, trial_id, unfinished), self._read(kind, trial_id)[0])

    def failure(self, trial_id: str) -> Failure | None:
        try:
            failure = self.files.read_as(Failure, self._name("failures", trial_id))
            return failure.model_copy(update={"message": scrubbed(failure.message)})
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

    def _waiting_name(self, trial_id: str) -> str:
        """It lies among the checkpoints, so that it goes when they do."""
        return f"{self._folder}checkpoints/{trial_id}/waiting.json"

    def wait(self, trial_id: str, waiting: Waiting) -> None:
        self.files.write_json(self._waiting_name(trial_id), waiting.model_dump())

    def stop_waiting(self, trial_id: str) -> None:
        self.files.delete(self._waiting_name(trial_id))

    def waiting(self, trial_id: str) -> Waiting | None:
        """What it last stopped for. See `Store.still_waiting`."""
        try:
            return self.files.read_as(Waiting, self._waiting_name(trial_id))
        except (FileNotFoundError, DamagedFile):  # the trial finds out for itself
            return None

    def write_curve(self, trial_id: str, rows: Rows, *, unfinished: bool = False) -> None:
        self.files.write(self._name("curves", trial_id, unfinished), _curve_file(rows))

    def curve(self, trial_id: str, columns: Sequence[str] | None = None) -> Curve:
        """Up to the last checkpoint while a trial runs; empty before the first. Absent columns are left out."""
        try:
            content, path = self._read("curves", trial_id)
        except FileNotFoundError:
            return {}
        with decoding(path):
            file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
            check_format(json.loads(file.metadata.metadata[b"format"]), path)
            if file.metadata.num_rows * file.metadata.num_columns > MAX_CURVE_VALUES:
                raise ValueError(f"it has more than {MAX_CURVE_VALUES:,} values")
            if set(file.schema_arrow.types) - {pa.float64()}:
                raise ValueError("a column does not hold numbers")
            table = file.read(columns, use_threads=False)
            return {column: table[column].to_numpy() for column in table.column_names}

    def write_arrays(self, kind: str, trial_id: str, arrays: Arrays, *, unfinished: bool = False) -> None:
        """`kind` is "policies", "networks", "best-policies" or "states"."""
        self.files.write(self._name(kind, trial_id, unfinished), _arrays_file(arrays))

    def arrays(self, kind: str, trial_id: str) -> dict[str, np.ndarray]:
        try:
            content, path = self._read(kind, trial_id)
        except FileNotFoundError as error:
            path = self.files.path(self._name(kind, trial_id))
            raise DamagedFile(f"{path} is missing or damaged ({error}).") from None
        with decoding(path), stored_archive(content):
            arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(content)))
            return upgrade.arrays(arrays, check_format(arrays.pop("format").item(), path))
