"""One trial's checkpoints."""

import json
import pickle
import zipfile
from collections.abc import Callable
from typing import Any

from pyarrow import ArrowInvalid

from robust_rllib.store.files import Files
from robust_rllib.store.format import FORMAT_VERSION, check_format

KEPT = 2  # the previous one stands in for a newest one that is damaged


class Checkpoints:
    """Each is a zip archive, whose checksum shows truncation and corruption."""

    def __init__(self, files: Files, folder: str) -> None:
        self._files, self._folder = files, folder

    def _names(self) -> list[str]:
        return [f"{self._folder}/{name}" for name in self._files.names(self._folder, r"\d{13}\.zip")]

    def save(self, env_steps: int, state: dict[str, Any]) -> None:
        with (
            self._files.writing(f"{self._folder}/{env_steps:013}.zip") as stream,
            zipfile.ZipFile(stream, "w") as archive,
        ):
            archive.writestr("format.json", json.dumps({"format": FORMAT_VERSION}))
            with archive.open("state.pickle", "w", force_zip64=True) as member:
                pickle.dump(state, member, protocol=5)
        for name in self._names()[:-KEPT]:
            self._files.delete(name)

    def load(self, warn: Callable[[str], None]) -> dict[str, Any] | None:
        """The newest state that is whole, if there is one."""
        for name in reversed(self._names()):
            try:
                with self._files.open(name) as file, zipfile.ZipFile(file) as archive:
                    check_format(json.loads(archive.read("format.json"))["format"], self._files.path(name))
                    if archive.testzip() is not None:
                        raise zipfile.BadZipFile("wrong checksum")
                    with archive.open("state.pickle") as member:
                        return pickle.load(member)
            except FileNotFoundError:  # pruned by another driver's attempt
                continue
            except (zipfile.BadZipFile, ArrowInvalid, KeyError, EOFError) as error:
                warn(f"checkpoint {self._files.path(name)} is damaged ({error}); going back to the state before it")
                self._files.delete(name)
        return None

    def delete(self) -> None:
        self._files.delete_folder(self._folder)
