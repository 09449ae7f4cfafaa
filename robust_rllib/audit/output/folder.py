"""Writing an audit's files, without losing anything that a user put there."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.output import tables
from robust_rllib.audit.output.page import page_of
from robust_rllib.errors import InputError

PAGE, _SUMMARY, _TO_CHECK = "index.html", "summary.json", "to_check.csv"
_CLEANED = ("cleaned.csv", "cleaned.parquet")
#: The checksum of each file as it was written. Only a file that still has it may be replaced.
_CHECKSUMS = ".robust-rllib-audit.sha256"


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
        self.keeps_list = path / _TO_CHECK in given
        if clash := next((file for file in given if file.name != _TO_CHECK), None):
            raise InputError(f"the audit would replace its own input, {clash}. Give another --output.")
        self._refuse_a_users_files()

    def _held(self) -> list[Path]:
        """What stands under the names that an audit writes."""
        names = (_TO_CHECK, PAGE, _SUMMARY, *_CLEANED, _CHECKSUMS)
        return [self.path / name for name in names if os.path.lexists(self.path / name)]

    def _refuse_a_users_files(self) -> None:
        files = [file for file in self._held() if not (self.keeps_list and file.name == _TO_CHECK)]
        if odd := next((file for file in files if file.is_symlink() or not file.is_file()), None):
            raise InputError(f"{odd} is a link or a folder, and would be replaced. Move it, or give another --output.")
        record = self.path / _CHECKSUMS
        written = record.read_bytes() if record in files else b""
        for file in files:
            if file != record and _checksum(file) not in written:
                use = "Give it to --trusted if you filled it in, or move it" if file.name == _TO_CHECK else "Move it"
                raise InputError(
                    f"{file} may hold your work: it is not recorded that an audit wrote it as it is now. "
                    f"{use}, or give another --output."
                )

    def write(self, result: Result, summary: dict[str, Any]) -> None:
        """The files replace an earlier audit's only once all are written."""
        log, commas, listed = result.log, result.contents.has_decimal_commas, tables.ToCheck(result)
        cleaned, of_the_other_kind = reversed(_CLEANED) if log.is_typed else _CLEANED
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as name:
            draft, batches = Path(name), listed.picking_from(tables.cleaned_batches(result))
            if log.is_typed:
                tables.write_parquet(draft / cleaned, batches)
            else:
                tables.write_csv(draft / cleaned, [*log.columns, *result.added_columns], batches, commas)
            if not self.keeps_list:
                listed.write(draft / _TO_CHECK, commas)
            (draft / PAGE).write_text(page_of(result, summary, cleaned), "utf-8", "backslashreplace")
            (draft / _SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", "utf-8")
            (draft / _CHECKSUMS).write_bytes(b"".join(map(_checksum, sorted(draft.iterdir()))))
            self._refuse_a_users_files()  # one may have been saved during the audit
            for file in draft.iterdir():
                file.replace(self.path / file.name)
        (self.path / of_the_other_kind).unlink(missing_ok=True)  # it would pass for this audit's
