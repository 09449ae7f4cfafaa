"""A store in a folder."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from robust_rllib.errors import InputError


def _flush_entries(folder: Path) -> None:
    """Without this, a power cut can undo a rename, or the making of a folder."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class Folder:
    """Names are relative to the root. A missing file is a FileNotFoundError, and a refusal a PermissionError.

    It follows no symbolic link out of itself, since someone else may have made the store.
    """

    def __init__(self, location: str) -> None:
        self.folder = Path(location).expanduser().resolve()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"--storage {location} is a file. Give a folder. If it is a bundle, unpack it first.")
        self.root = self.folder.as_posix()

    def _within(self, name: str) -> Path:
        path = self.folder / name
        if not Path(os.path.realpath(path)).is_relative_to(self.folder):
            raise InputError(
                f"{path} leads out of the store through a symbolic link, which is not followed. Delete the link, or "
                "put a copy of what it leads to in its place."
            )
        return path

    def listing(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of its files, and of its folders. A missing folder has none."""
        try:
            found = list(os.scandir(self._within(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return [], []
        return [each.name for each in found if each.is_file()], [each.name for each in found if each.is_dir()]

    def exists(self, name: str) -> bool:
        return self._within(name).exists()

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> IO[bytes]:
        if not (path := self._within(name)).is_file():  # opening a pipe would wait for ever
            raise FileNotFoundError(f"{path} is not a file")
        return path.open("rb")

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A stream to a file that appears whole or not at all."""
        path = self._within(name)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        changed = {path.parent} | {each.parent for each in path.parents if not each.exists()}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        except BaseException:
            with contextlib.suppress(OSError):
                partial.unlink()
            raise
        for folder in changed:
            _flush_entries(folder)

    def create(self, name: str, content: bytes) -> None:
        """Writes a file that has a folder to itself, unless it exists.

        A folder cannot be renamed onto one that holds a file. A hard link would serve too, but many mounts have none.
        """
        path = self._within(name)
        partial = path.parent.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with self.writing(str(partial / path.name)) as stream:
                stream.write(content)
            partial.rename(path.parent)
            _flush_entries(partial.parent)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def delete(self, name: str) -> None:
        self._within(name).unlink()

    def delete_folder(self, name: str) -> None:
        """Another process may be deleting it too, or making it anew. NFS keeps a file that another has open."""

        def unless_raced(_function: Any, _path: str, raised: Any) -> None:
            if raised[1].errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EBUSY):
                raise raised[1]

        shutil.rmtree(self._within(name), onerror=unless_raced)
