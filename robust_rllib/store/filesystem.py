"""A store in a folder, or on another of pyarrow's filesystems."""

import contextlib
import posixpath
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from robust_rllib.errors import InputError


class FileSystem:
    def __init__(self, location: str) -> None:
        try:
            if "://" in location:
                self._fs, self._base = pyarrow.fs.FileSystem.from_uri(location)
            else:
                self._fs, self._base = pyarrow.fs.LocalFileSystem(), Path(location).expanduser().resolve().as_posix()
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"--storage cannot be opened ({type(error).__name__}). Give a folder, or a URI such as s3://bucket/path."
            ) from None
        self.folder = Path(self._base) if isinstance(self._fs, pyarrow.fs.LocalFileSystem) else None
        if self.folder and self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"--storage {location} is a file. Give a folder.")
        self.root: str = self._base if self.folder else f"{urlsplit(location).scheme}://{self._base}"

    def _within(self, name: str) -> str:
        return posixpath.join(self._base, name).rstrip("/")

    def listing(self, folder: str) -> tuple[list[str], list[str]]:
        found = self._fs.get_file_info(pyarrow.fs.FileSelector(self._within(folder), allow_not_found=True))
        return (
            [info.base_name for info in found if info.type == pyarrow.fs.FileType.File],
            [info.base_name for info in found if info.type == pyarrow.fs.FileType.Directory],
        )

    def exists(self, name: str) -> bool:
        return self._fs.get_file_info(self._within(name)).type != pyarrow.fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> Any:
        return self._fs.open_input_file(self._within(name))

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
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

    def delete(self, name: str) -> None:
        self._fs.delete_file(self._within(name))

    def delete_folder(self, name: str) -> None:
        self._fs.delete_dir(self._within(name))
