"""The data files that a trial names. They are looked for where its modules are, and fingerprinted with them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from robust_rllib.spec.revisions import Keys, sections

#: Sets a file's name apart from a module's, which has no spaces.
_PREFIX = "the file "


def data_files(setting: Keys) -> list[str]:
    return [
        _PREFIX + each["file"] for kind, each in sections(setting) if kind == "perturbation" and each["type"] == "trace"
    ]


def file_in(name: str) -> str | None:
    """The path in one of `data_files`. None for a module."""
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None


def find_file(file: str, folders: Iterable[str]) -> Path | None:
    places = (Path(folder, Path(file).expanduser()) for folder in (".", *folders))
    return next(filter(Path.is_file, places), None)


def file_fingerprint(file: str, folders: Iterable[str]) -> str | None:
    if not (path := find_file(file, folders)):
        return None
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def subject(name: str) -> str:
    """A module or a data file, as a sentence names it."""
    return name if file_in(name) else f"the code of {name}"
