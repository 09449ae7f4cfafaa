"""Where each thing about a trial or a study is kept."""

import io
import json
import time
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from robust_rllib.spec.trial import Trial, fingerprint
from robust_rllib.store.checkpoints import Checkpoints
from robust_rllib.store.files import Files
from robust_rllib.store.format import FORMAT_VERSION, DamagedFile, check_format
from robust_rllib.store.records import Candidate, Failure, Member, Record, Stored, manifest_of, members_of

#: A column per metric and a row per iteration; NaN where an iteration has no value.
Curve = dict[str, np.ndarray]
Model = TypeVar("Model", bound=Stored)
_ID = "[0-9a-f]+"
_REPORT_PART = r"[\w-]+\.(csv|md|tex|png|pdf)"


def report_folder(study: str) -> str:
    return f"reports/{study}"


class Store:
    """A trial is finished when its record exists. The record is written last."""

    def __init__(self, location: str) -> None:
        self.files = Files(location)

    def _ids(self, folder: str, suffix: str = "json") -> set[str]:
        return {name.partition(".")[0] for name in self.files.names(folder, rf"{_ID}\.{suffix}")}

    def _read(self, model: type[Model], name: str) -> Model:
        try:
            return model.model_validate(self.files.read_json(name))
        except ValidationError as error:
            problem = error.errors()[0]
            raise DamagedFile(f"{self.files.path(name)} is damaged ({problem['loc'][0]}: {problem['msg']}).") from None

    def finished_ids(self) -> set[str]:
        return self._ids("records")

    def checkpointed_ids(self) -> set[str]:
        return set(self.files.folders("checkpoints", _ID))

    def trained_ids(self) -> set[str]:
        """Those that have a policy, whether or not its evaluation has been done."""
        return self._ids("policies", "npz")

    def started_ids(self) -> set[str]:
        return self._ids("curves", "parquet") | self._ids("failures") | self._ids("records")

    def record(self, trial_id: str) -> Record | None:
        try:
            return self._read(Record, f"records/{trial_id}.json")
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
        return self.files.each(lambda trial_id: self._read(Record, f"records/{trial_id}.json"), ids)

    def finish(self, record: Record) -> None:
        self.files.write_json(f"records/{record.id}.json", record.model_dump())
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
            return self._read(Failure, f"failures/{trial_id}.json")
        except FileNotFoundError:
            return None
        except DamagedFile as error:
            return Failure(message=str(error))

    def failures(self, trial_ids: Iterable[str]) -> dict[str, Failure]:
        found = ((trial_id, self.failure(trial_id)) for trial_id in sorted(self._ids("failures") & set(trial_ids)))
        return {trial_id: failure for trial_id, failure in found if failure}

    def fail(self, trial_id: str, failure: Failure) -> None:
        self.files.write_json(f"failures/{trial_id}.json", failure.model_dump())

    def clear_failure(self, trial_id: str) -> None:
        self.files.delete(f"failures/{trial_id}.json")

    def checkpoints(self, trial_id: str) -> Checkpoints:
        return Checkpoints(self.files, f"checkpoints/{trial_id}")

    def write_curve(self, trial_id: str, rows: Sequence[Mapping[str, float]]) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: np.array([row.get(name, np.nan) for row in rows], np.float64) for name in names}
        with self.files.writing(f"curves/{trial_id}.parquet") as stream:
            table = pa.table(columns, metadata={"format": str(FORMAT_VERSION)})
            pq.write_table(table, stream, use_dictionary=False, compression="zstd", write_page_checksum=True)

    def curve(self, trial_id: str, columns: Sequence[str] | None = None) -> Curve:
        """Up to the last checkpoint while a trial runs; empty before the first. Absent columns are left out."""
        name = f"curves/{trial_id}.parquet"
        try:
            file = pq.ParquetFile(pa.BufferReader(self.files.read(name)), page_checksum_verification=True)
            check_format(json.loads(file.metadata.metadata[b"format"]), self.files.path(name))
            table = file.read(columns, use_threads=False)
        except FileNotFoundError:
            return {}
        except (pa.ArrowException, OSError, KeyError) as error:
            raise DamagedFile(f"{self.files.path(name)} is damaged ({error}).") from None
        return {column: table[column].to_numpy() for column in table.column_names}

    def write_arrays(self, kind: str, trial_id: str, arrays: Mapping[str, Any]) -> None:
        """`kind` is "policies" or "states"."""
        buffer = io.BytesIO()
        np.savez(buffer, format=FORMAT_VERSION, **arrays)
        self.files.write(f"{kind}/{trial_id}.npz", buffer.getvalue())

    def arrays(self, kind: str, trial_id: str) -> dict[str, np.ndarray]:
        name = f"{kind}/{trial_id}.npz"
        try:
            arrays = dict(np.load(io.BytesIO(self.files.read(name))))
            version = arrays.pop("format").item()
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise DamagedFile(f"{self.files.path(name)} is missing or damaged ({error}).") from None
        check_format(version, self.files.path(name))
        return arrays

    def enrol(self, study: str, trials: list[Trial]) -> list[Member]:
        """Notes that a study has these trials. Each call adds a file, so drivers cannot overwrite each other."""
        manifest = manifest_of(trials)
        self.files.write_json(f"studies/{study}/{fingerprint(manifest)}.json", {"cells": manifest, "at": time.time()})
        return members_of(manifest)

    def studies(self) -> list[str]:
        return [study for study in self.files.folders("studies") if self._ids(f"studies/{study}")]

    def report_parts(self, study: str) -> list[str]:
        """The tables and figures in a study's report folder."""
        folders = {kind: f"{report_folder(study)}/{kind}" for kind in ("tables", "figures")}
        return [f"{kind}/{name}" for kind, folder in folders.items() for name in self.files.names(folder, _REPORT_PART)]

    def members(self, study: str) -> list[Member]:
        """Every trial that was ever planned under this name, once, with the labels that it was given last."""
        folder = f"studies/{study}"
        manifests = [self.files.read_json(f"{folder}/{name}.json") for name in sorted(self._ids(folder))]
        members: dict[str, Member] = {}
        for manifest in sorted(manifests, key=lambda each: -each.get("at", 0)):  # before format 4, none has a time
            for member in members_of(manifest["cells"]):
                members.setdefault(member.id, member)
        return list(members.values())

    def candidates(self, search_id: str) -> list[Candidate]:
        name = f"candidates/{search_id}.json"
        listed = self.files.read_json(name)["candidates"] if self.files.exists(name) else []
        return [Candidate(**candidate) for candidate in listed]

    def write_candidates(self, search_id: str, candidates: list[Candidate]) -> None:
        listed = [candidate.model_dump() for candidate in candidates]
        self.files.write_json(f"candidates/{search_id}.json", {"candidates": listed})
