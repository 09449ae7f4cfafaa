"""A state as a zip archive, whose checksum shows truncation and corruption."""

import io
import json
import pickle
import zipfile
from typing import IO, Any

from robust_rllib.errors import InputError
from robust_rllib.store.format import FORMAT_VERSION, check_format

_PIECE_BYTES = 2**20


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


def damage_in(file: IO[bytes], path: str) -> str | None:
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


def write_state(stream: IO[bytes], state: dict[str, Any]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("format.json", json.dumps({"format": FORMAT_VERSION}))
        with archive.open("state.pickle", "w", force_zip64=True) as member:
            pickle.dump(state, member, protocol=5)


def read_state(file: IO[bytes]) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive, archive.open("state.pickle") as member:
        return pickle.load(io.BufferedReader(_InPieces(member)))
