"""One trial's checkpoints."""

import io
import json
import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any

from robust_rllib.errors import InputError
from robust_rllib.store.files import Files
from robust_rllib.store.format import FORMAT_VERSION, check_format

KEPT = 2  # the previous one stands in for a newest one that is damaged
_PIECE_BYTES = 2**20


class UnloadableCheckpoint(InputError):
    """A whole one that needs code which has changed."""


class _InPieces(io.RawIOBase):
    """Asked to fill a large array, zipfile would first make a copy of all of it."""

    def __init__(self, member: IO[bytes]) -> None:
        self._member = member

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._member.read(min(len(buffer), _PIECE_BYTES))
        buffer[: len(piece)] = piece
        return len(piece)


def _damage(file: IO[bytes], path: str) -> str | None:
    """What is wrong with an archive's bytes. It runs none of the user's code."""
    try:
        with zipfile.ZipFile(file) as archive:
            check_format(json.loads(archive.read("format.json"))["format"], path)
            archive.getinfo("state.pickle")
            return "wrong checksum" if archive.testzip() else None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # one wrong bit in a header can raise almost anything
        return str(error) or type(error).__name__


class Checkpoints:
    """Each is a zip archive, whose checksum shows truncation and corruption.

    Saving prunes all but the `kept` with the most steps, or none if that is None.
    """

    def __init__(self, files: Files, folder: str, kept: int | None = KEPT) -> None:
        self._files, self._folder, self._kept = files, folder, kept

    def _name(self, env_steps: int) -> str:
        return f"{self._folder}/{env_steps:013}.zip"

    def steps(self) -> list[int]:
        """The step counts that they were saved under, ascending."""
        return [int(name.removesuffix(".zip")) for name in self._files.names(self._folder, r"[0-9]{13}\.zip")]

    def save(self, env_steps: int, state: dict[str, Any]) -> None:
        with self._files.writing(self._name(env_steps)) as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("format.json", json.dumps({"format": FORMAT_VERSION}))
            with archive.open("state.pickle", "w", force_zip64=True) as member:
                pickle.dump(state, member, protocol=5)
        if self._kept is not None:
            for steps in self.steps()[::-1][self._kept :]:
                self._files.delete(self._name(steps))

    def load(self, warn: Callable[[str], None], below: int | None = None) -> dict[str, Any] | None:
        """The newest state that is whole, if there is one, among those saved under fewer steps than `below`.

        Only one whose bytes were read, and are wrong, is deleted.
        """
        for name in [self._name(steps) for steps in reversed(self.steps()) if below is None or steps < below]:
            path = self._files.path(name)
            try:
                file = self._files.open(name)
            except FileNotFoundError:  # pruned by another driver's attempt
                continue
            with file:  # leaving it raises any read error, so that none reaches the lines below
                damage = _damage(file, path)
                if damage is None:
                    return self._unpickled(file, path)
            warn(f"checkpoint {path} is damaged ({damage}); going back to the state before it")
            self._files.delete(name)
        return None

    def _unpickled(self, file: IO[bytes], path: str) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(file) as archive, archive.open("state.pickle") as member:
                return pickle.load(io.BufferedReader(_InPieces(member)))
        except MemoryError:
            raise
        except Exception as error:  # unpickling runs the user's code
            raise UnloadableCheckpoint(
                f"checkpoint {path} is whole, but cannot be loaded ({type(error).__name__}: {error}). Restore the "
                "code that saved it, or train from the start with `run --redo outdated`."
            ) from error

    def delete(self) -> None:
        self._files.delete_folder(self._folder)
