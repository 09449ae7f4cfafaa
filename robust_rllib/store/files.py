"""Whole-file reads and atomic writes below one root."""

import contextlib
import json
import posixpath
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from robust_rllib.errors import InputError
from robust_rllib.store.format import FORMAT_VERSION, DamagedFile, check_format

REMOTE_READERS = 32
_VISIBLE = r"[^.].*"
Content = TypeVar("Content")


class Files:
    def __init__(self, location: str) -> None:
        if re.match(r"\w+://[^/:]*:[^@?]*@", location):
            raise InputError(
                "--storage holds a secret, which would be written to logs. Put it in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY on each node, and give s3://bucket/path."
            )
        try:
            if "://" in location:
                self._fs, self._root = pyarrow.fs.FileSystem.from_uri(location)
            else:
                self._fs, self._root = pyarrow.fs.LocalFileSystem(), Path(location).expanduser().resolve().as_posix()
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"--storage cannot be opened ({type(error).__name__}). Give a folder, or a URI such as s3://bucket/path."
            ) from None
        self.folder = Path(self._root) if isinstance(self._fs, pyarrow.fs.LocalFileSystem) else None
        if self.folder and self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"--storage {location} is a file. Give a folder.")
        self._scheme = "" if self.folder else f"{urlsplit(location).scheme}://"
        try:
            self.exists("records")
        except OSError as error:
            remedy = "Check its permissions" if self.folder else "Check the endpoint and the credentials"
            raise InputError(f"{self.path()} cannot be reached ({error}). {remedy}.") from None

    def _within(self, name: str) -> str:
        return posixpath.join(self._root, name).rstrip("/")

    def path(self, name: str = "") -> str:
        """Where a file is, for messages. It holds none of the URI's options, which may be secret."""
        return self._scheme + self._within(name)

    def each(self, read: Callable[[str], Content], keys: Sequence[str]) -> tuple[dict[str, Content], dict[str, str]]:
        """`read` of every key whose file is whole, and a message for each of the others.

        A remote store is asked for many at once, since each answer is a long wait.
        """

        def attempt(key: str) -> Content | DamagedFile:
            try:
                return read(key)
            except DamagedFile as error:
                return error

        with ThreadPoolExecutor(REMOTE_READERS) as pool:  # it starts no thread until it is used
            found = dict(zip(keys, (map if self.folder else pool.map)(attempt, keys), strict=True))
        whole = {key: value for key, value in found.items() if not isinstance(value, DamagedFile)}
        return whole, {key: str(value) for key, value in found.items() if key not in whole}

    def _listed(self, folder: str, kind: pyarrow.fs.FileType, pattern: str) -> list[str]:
        found = self._fs.get_file_info(pyarrow.fs.FileSelector(self._within(folder), allow_not_found=True))
        return sorted(info.base_name for info in found if info.type == kind and re.fullmatch(pattern, info.base_name))

    def names(self, folder: str, pattern: str = _VISIBLE) -> list[str]:
        """Of its files. A pattern passes over what others leave there, such as `desktop.ini` or an editor's backup."""
        return self._listed(folder, pyarrow.fs.FileType.File, pattern)

    def folders(self, folder: str, pattern: str = _VISIBLE) -> list[str]:
        return self._listed(folder, pyarrow.fs.FileType.Directory, pattern)

    def exists(self, name: str) -> bool:
        return self._fs.get_file_info(self._within(name)).type != pyarrow.fs.FileType.NotFound

    def open(self, name: str) -> Any:
        return self._fs.open_input_file(self._within(name))

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """A stream to a file that appears whole or not at all."""
        folder = posixpath.dirname(name)
        partial = posixpath.join(folder, f".{uuid.uuid4().hex}.partial")
        try:
            self._fs.create_dir(self._within(folder))
            with self._fs.open_output_stream(self._within(partial), compression=None) as stream:
                yield stream
            self._fs.move(self._within(partial), self._within(name))
        except BaseException:
            with contextlib.suppress(OSError):
                self.delete(partial)
            raise

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.delete_file(self._within(name))

    def delete_folder(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.delete_dir(self._within(name))

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT_VERSION} | content).encode())

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = dict(json.loads(self.read(name)))
        except (ValueError, TypeError) as error:
            raise DamagedFile(f"{self.path(name)} is damaged ({error}).") from None
        check_format(content.pop("format", None), self.path(name))
        return content
