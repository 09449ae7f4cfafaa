"""Reads that outlast a passing fault, and whose failure cannot pass for anything else."""

import io
import time
from collections.abc import Callable
from typing import Any, TypeVar

PAUSES_SECONDS = (0.1, 0.4, 1.0)  # between tries
Answer = TypeVar("Answer")


def retried(read: Callable[[], Answer], path: str) -> Answer:
    pauses = list(PAUSES_SECONDS)
    while True:
        try:
            return read()
        except (FileNotFoundError, PermissionError, NotADirectoryError):
            raise
        except OSError as error:
            if not pauses:
                raise OSError(f"{path} could not be read in {len(PAUSES_SECONDS) + 1} tries ({error})") from error
        time.sleep(pauses.pop(0))


class Reader(io.RawIOBase):
    """A file whose reads are retried. If one fails for good, leaving the `with` block raises that error.

    It does so whatever the block made of it: zipfile, for one, turns an OSError into BadZipFile.
    """

    def __init__(self, file: Any, path: str) -> None:
        self._file, self._path, self._position = file, path, 0
        self._failure: OSError | None = None
        self._size: int = retried(lambda: file.seek(0, io.SEEK_END), path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(f"{self._path} has no byte {position}")
        self._position = position
        return position

    def _fill(self, buffer: memoryview) -> None:
        self._file.seek(self._position)
        if self._file.readinto(buffer) != len(buffer):
            raise OSError("fewer bytes came than it holds")

    def readinto(self, buffer: Any) -> int:
        if self._failure:
            raise self._failure
        wanted = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        if wanted:
            try:
                retried(lambda: self._fill(wanted), self._path)
            except OSError as error:
                self._failure = error
                raise
        self._position += len(wanted)
        return len(wanted)

    def close(self) -> None:
        self._file.close()
        super().close()

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure
