"""A state as a zip archive, whose checksum shows truncation and corruption."""

import io
import json
import pickle
import zipfile
from typing import IO, Any

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import stand_ins
from robust_rllib.store.format import FORMAT_VERSION, check_format
from robust_rllib.store.unpickling import Allowed, unpickle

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


class _WithoutSecrets(pickle.Pickler):
    """A user's part may keep the token that it was given. It gets the one of the day back when it is loaded."""

    def persistent_id(self, each: Any) -> str | None:
        return stand_ins.get(each) if isinstance(each, str) and each else None


def is_compressed(archive: zipfile.ZipFile) -> bool:
    """Nothing that is stored is. One that was could unpack to any size."""
    return any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist())


def damage_in(file: IO[bytes], path: str) -> str | None:
    """What is wrong with an archive's bytes. It runs none of the user's code."""
    try:
        with zipfile.ZipFile(file) as archive:
            if is_compressed(archive):
                return "it is compressed, as no state is when it is saved"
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
            (_WithoutSecrets if stand_ins else pickle.Pickler)(member, protocol=5).dump(state)


def read_state(file: IO[bytes], allowed: Allowed) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive, archive.open("state.pickle") as member:
        return dict(unpickle(io.BufferedReader(_InPieces(member)), allowed))
