"""Finding a data file. It is looked for where the user's modules are."""

import os
from collections.abc import Iterable
from pathlib import Path

from robust_rllib.spec.revisions import Keys, sections


def trace_files(setting: Keys) -> list[str]:
    return [each["file"] for kind, each in sections(setting) if kind == "perturbation" and each["type"] == "trace"]


def find_file(file: str, folders: Iterable[str]) -> Path | None:
    """`file` may be any text, so this uses the functions of `os.path`, which raise nothing."""
    places = (Path(folder, os.path.expanduser(file)) for folder in (".", *folders))  # noqa: PTH111
    return next(filter(os.path.isfile, places), None)
