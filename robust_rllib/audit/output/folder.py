"""Writing an audit's files, without losing anything that a user put there."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.checking import TRUE_REWARD, has_answers
from robust_rllib.audit.logs.csv_files import read_csv
from robust_rllib.audit.output import tables
from robust_rllib.audit.output.page import page_of
from robust_rllib.errors import InputError

PAGE, _SUMMARY, _TO_CHECK = "index.html", "summary.json", "to_check.csv"
_CLEANED = ("cleaned.csv", "cleaned.parquet")


def _is_an_audit(summary: Path) -> bool:
    try:
        return {"robust_rllib", "verdict"} <= set(json.loads(summary.read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


def _is_filled_in(path: Path) -> bool:
    try:
        return has_answers(read_csv(path, TRUE_REWARD))
    except InputError:  # someone has changed it
        return True


class Folder:
    """Checked when it is made, so that a refusal comes before the work. `inputs` are the files that were given."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        if not next(each for each in (path, *path.resolve().parents) if each.exists()).is_dir():
            raise InputError(f"--output {path} is a file, or lies in one. Give a folder.")
        held = [path / name for name in (PAGE, _SUMMARY, _TO_CHECK, *_CLEANED) if (path / name).exists()]
        given = [file for file in held if any(each.exists() and file.samefile(each) for each in inputs)]
        self.keeps_list = path / _TO_CHECK in given
        if clash := next((file for file in given if file.name != _TO_CHECK), None):
            raise InputError(f"the audit would replace its own input, {clash}. Give another --output.")
        if (others := [file for file in held if file not in given]) and not _is_an_audit(path / _SUMMARY):
            raise InputError(f"{others[0]} is not from an audit, and would be replaced. Give another --output.")
        if path / _TO_CHECK in others and _is_filled_in(path / _TO_CHECK):
            raise InputError(
                f"{path / _TO_CHECK} has been filled in, and would be replaced. Give it to --trusted, or give "
                "another --output."
            )

    def write(self, result: Result, summary: dict[str, Any]) -> None:
        """The files replace an earlier audit's only once all are written."""
        log, commas = result.log, result.contents.has_decimal_commas
        cleaned, of_the_other_kind = reversed(_CLEANED) if log.is_parquet else _CLEANED
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as name:
            draft = Path(name)
            if log.is_parquet:
                tables.write_parquet(draft / cleaned, tables.cleaned_batches(result))
            else:
                names = [*log.columns, *result.added_columns]
                tables.write_csv(draft / cleaned, names, tables.cleaned_batches(result), commas)
            if not self.keeps_list:
                listed = tables.to_check(result, tables.cleaned_batches(result))
                tables.write_csv(draft / _TO_CHECK, listed.column_names, listed.to_batches(), commas)
            (draft / PAGE).write_text(page_of(result, summary, cleaned), "utf-8", "backslashreplace")
            (draft / _SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", "utf-8")
            for file in draft.iterdir():
                file.replace(self.path / file.name)
        (self.path / of_the_other_kind).unlink(missing_ok=True)  # it would pass for this audit's
