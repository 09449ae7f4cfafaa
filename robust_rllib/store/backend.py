"""What `Files` needs of the place that holds a store."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol


class Backend(Protocol):
    """Names are relative to the root. A missing file is a FileNotFoundError, and a refusal a PermissionError."""

    root: str  # for messages, so without a URI's options

    @property
    def folder(self) -> Path | None:
        """If it is on this machine."""

    def listing(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of its files, and of its folders. A missing folder has none."""

    def exists(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes: ...

    def open(self, name: str) -> Any:
        """A file that can seek."""

    def writing(self, name: str) -> AbstractContextManager[Any]:
        """A stream to a file that appears whole or not at all."""

    def delete(self, name: str) -> None: ...

    def delete_folder(self, name: str) -> None: ...
