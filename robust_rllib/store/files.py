"""Whole-file reads and atomic writes below one root."""

import contextlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from robust_rllib.errors import InputError
from robust_rllib.store.backend import Backend
from robust_rllib.store.folder import Folder
from robust_rllib.store.format import FORMAT_VERSION, DamagedFile, check_format
from robust_rllib.store.reading import Reader, retried

REMOTE_READERS = 32
_VISIBLE = r"[^.].*"
Content = TypeVar("Content")
Model = TypeVar("Model", bound=BaseModel)


def _backend(location: str) -> Backend:
    if location.startswith("file:///"):
        return Folder(unquote(location.removeprefix("file://")))
    if "://" not in location:
        return Folder(location)
    if not location.startswith("s3://"):
        raise InputError(
            "--storage cannot be opened, since a store is a folder or lies on S3. Give a folder, which may be a "
            "mounted one, or a URI such as s3://bucket/path."
        )
    from robust_rllib.store.s3 import S3  # boto3 is slow to import

    return S3(location, REMOTE_READERS)


class Files:
    """A read that fails is tried again, unless the file is missing or forbidden. It ends in an OSError."""

    def __init__(self, location: str) -> None:
        if re.match(r"\w+://[^/:]*:[^@?]*@", location):
            raise InputError(
                "--storage holds a secret, which would be written to logs. Put it in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY on each node, and give s3://bucket/path."
            )
        self._backend = _backend(location)
        self.folder = self._backend.folder
        try:
            self.exists("records")
        except OSError as error:
            remedy = "Check its permissions" if self.folder else "Check the bucket, the endpoint and the credentials"
            raise InputError(f"{self.path()} cannot be reached ({error}). {remedy}.") from None

    def path(self, name: str = "") -> str:
        """Where a file is, for messages. It holds none of the URI's options, which may be secret."""
        return posixpath.join(self._backend.root, name).rstrip("/")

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

    def names(self, folder: str, pattern: str = _VISIBLE) -> list[str]:
        """Of its files. A pattern passes over what others leave there, such as `desktop.ini` or an editor's backup."""
        files, _ = self._retried(self._backend.listing, folder)
        return sorted(name for name in files if re.fullmatch(pattern, name))

    def folders(self, folder: str, pattern: str = _VISIBLE) -> list[str]:
        _, folders = self._retried(self._backend.listing, folder)
        return sorted(name for name in folders if re.fullmatch(pattern, name))

    def exists(self, name: str) -> bool:
        return self._retried(self._backend.exists, name)

    def open(self, name: str) -> Any:
        """For a file too large to read at once. Use it in a `with` block."""
        return Reader(self._retried(self._backend.open, name), self.path(name))

    def read(self, name: str) -> bytes:
        return self._retried(self._backend.read, name)

    def _retried(self, read: Callable[[str], Content], name: str) -> Content:
        return retried(lambda: read(name), self.path(name))

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """A stream to a file that appears whole or not at all."""
        with self._backend.writing(name) as stream:
            yield stream

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._backend.delete(name)

    def delete_folder(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._backend.delete_folder(name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT_VERSION} | content).encode())

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = dict(json.loads(self.read(name)))
        except (ValueError, TypeError, RecursionError) as error:
            raise DamagedFile(f"{self.path(name)} is damaged ({error}).") from None
        check_format(content.pop("format", None), self.path(name))
        return content

    def read_as(self, model: type[Model], name: str) -> Model:
        """A JSON file, whose every field is checked."""
        try:
            return model.model_validate(self.read_json(name))
        except ValidationError as error:
            problem = error.errors()[0]
            field = "".join(f"{each!s:.60}: " for each in problem["loc"][:1])
            raise DamagedFile(f"{self.path(name)} is damaged ({field}{problem['msg']}).") from None
