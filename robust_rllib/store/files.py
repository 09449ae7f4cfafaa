"""Whole-file reads and atomic writes below one root, and the format version that every stored file carries."""

import contextlib
import errno
import io
import json
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from robust_rllib.errors import InputError
from robust_rllib.store.folder import Folder

if TYPE_CHECKING:
    from robust_rllib.store.s3 import S3

FORMAT_VERSION = 6
RELEASED_FORMATS = (1, 5, FORMAT_VERSION)
PAUSES_SECONDS = (0.1, 0.4, 1.0)  # between the tries of a read
REMOTE_READERS = 32
_VISIBLE = r"[^.].*"
_PROPOSAL = "first"
Content = TypeVar("Content")
Model = TypeVar("Model", bound=BaseModel)
#: Gives a JSON file's content, which has that format, in today's. See `upgrade`.
Upgrade = Callable[[dict[str, Any], int], dict[str, Any]]


class DamagedFile(InputError):
    """A file in the store that cannot be read."""


def check_format(version: Any, where: str) -> int:
    """Returns the version, if this release reads it."""
    if not isinstance(version, int):
        raise DamagedFile(f"{where} is damaged: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{where} has format {version}, from a later robust-rllib. Upgrade this one.")
    if version not in RELEASED_FORMATS:
        raise InputError(
            f"{where} has format {version}, which no release of robust-rllib wrote, and this one cannot read. "
            "Open it with the code that wrote it, or train again in a new place."
        )
    return version


def to_json(content: dict[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT_VERSION} | content).encode()


def from_json(model: type[Model], text: bytes, where: str, upgrade: Upgrade | None = None) -> Model:
    """Every field is checked."""
    try:
        content = dict(json.loads(text))
        version = check_format(content.pop("format", None), where)
        return model.model_validate(upgrade(content, version) if upgrade else content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "".join(f"{each!s:.60}: " for each in first["loc"][:1]) + first["msg"]
    except InputError:
        raise
    except KeyError as error:
        problem = f"it lacks {error!s:.60}"
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        problem = str(error)
    raise DamagedFile(f"{where} is damaged ({problem}).")


def is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _retried(request: Callable[[], Content], path: str, action: str = "read") -> Content:
    pauses, tries = list(PAUSES_SECONDS), len(PAUSES_SECONDS) + 1
    while True:
        try:
            return request()
        except (FileNotFoundError, PermissionError, NotADirectoryError):
            raise
        except OSError as error:
            if is_out_of_space(error):
                raise
            if not pauses:
                raise OSError(f"{path} could not be {action} in {tries} tries ({error})") from error
        time.sleep(pauses.pop(0))


class _Reader(io.RawIOBase):
    """A file whose reads are retried. If one fails for good, leaving the `with` block raises that error.

    It does so whatever the block made of it: zipfile, for one, turns an OSError into BadZipFile.
    """

    def __init__(self, file: Any, path: str) -> None:
        self._file, self._path, self._position = file, path, 0
        self._failure: OSError | None = None
        self._size: int = _retried(lambda: file.seek(0, io.SEEK_END), path)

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
                _retried(lambda: self._fill(wanted), self._path)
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


def _backend(location: str) -> "Folder | S3":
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
        self._location, self._backend = location, _backend(location)
        self.folder = self._backend.folder
        try:
            self.exists("records")
        except OSError as error:
            remedy = "Check its permissions" if self.folder else "Check the bucket, the endpoint and the credentials"
            raise InputError(f"{self.path()} cannot be reached ({error}). {remedy}.") from None

    def path(self, name: str = "") -> str:
        """Where a file is, for messages. It holds none of the URI's options, which may be secret."""
        return posixpath.join(self._backend.root, name).rstrip("/")

    def address(self) -> str:
        """What a command needs as `--storage`. It has the URI's options, unless they may hold a password."""
        return self.path() if self.folder or "@" in unquote(self._location) else self._location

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
        files, _ = self._ask(self._backend.listing, folder)
        return sorted(name for name in files if re.fullmatch(pattern, name))

    def folders(self, folder: str, pattern: str = _VISIBLE) -> list[str]:
        _, folders = self._ask(self._backend.listing, folder)
        return sorted(name for name in folders if re.fullmatch(pattern, name))

    def exists(self, name: str) -> bool:
        return self._ask(self._backend.exists, name)

    def open(self, name: str) -> Any:
        """For a file too large to read at once. Use it in a `with` block."""
        return _Reader(self._ask(self._backend.open, name), self.path(name))

    def read(self, name: str) -> bytes:
        return self._ask(self._backend.read, name)

    def _ask(self, read: Callable[[str], Content], name: str) -> Content:
        return _retried(lambda: read(name), self.path(name))

    def read_as(self, model: type[Model], name: str, upgrade: Upgrade | None = None) -> Model:
        return from_json(model, self.read(name), self.path(name), upgrade)

    def writing(self, name: str) -> contextlib.AbstractContextManager[Any]:
        """A stream to a file that appears whole or not at all."""
        return self._backend.writing(name)

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write(name, to_json(content))

    @contextlib.contextmanager
    def must_be_writable(self) -> Iterator[None]:
        """For a command's first writes, whose failure means that the store was badly chosen."""
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write to {self.path()} ({error}). Choose another --storage.") from None

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._backend.delete(name)

    def delete_folder(self, name: str) -> None:
        self._backend.delete_folder(name)

    def propose(self, folder: str, content: bytes) -> None:
        """Of the proposals that processes make in one folder, the first stands until that folder is deleted.

        Nobody waits for its maker. Whoever finds a proposal carries it out, so a process that dies holds up no other.
        """
        name = f"{folder}/{_PROPOSAL}"
        _retried(lambda: self._backend.create(name, content), self.path(name), "written")

    def proposal(self, folder: str) -> bytes | None:
        try:
            return self.read(f"{folder}/{_PROPOSAL}")
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def marker(self) -> Iterator[str]:
        """The name of a new, empty file, which lasts as long as the block."""
        self.write(name := f"running/{uuid.uuid4().hex}", b"")
        try:
            yield name
        finally:
            self.delete(name)
