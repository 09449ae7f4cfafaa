"""A state as a zip archive, whose checksum shows truncation and corruption; and one trial's checkpoints."""

import contextlib
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from robust_rllib.errors import InputError
from robust_rllib.spec.revisions import Keys
from robust_rllib.spec.secrets import stand_ins
from robust_rllib.store import upgrade
from robust_rllib.store.files import FORMAT_VERSION, Files, check_format
from robust_rllib.store.unpickling import Allowed, unpickle

_PIECE_BYTES = 2**20
KEPT = 2  # the previous one stands in for a newest one that is damaged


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


def _format_of(archive: zipfile.ZipFile) -> Any:
    return json.loads(archive.read("format.json"))["format"]


def damage_in(file: IO[bytes], path: str) -> str | None:
    """What is wrong with an archive's bytes. It runs none of the user's code."""
    try:
        with zipfile.ZipFile(file) as archive:
            if is_compressed(archive):
                return "it is compressed, as no state is when it is saved"
            check_format(_format_of(archive), path)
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


def read_state(file: IO[bytes], allowed: Allowed, keys: Keys | None = None) -> dict[str, Any]:
    """In today's format. Ask `damage_in` first. `keys` are those of the trial, if it is to resume from this state."""
    with zipfile.ZipFile(file) as archive, archive.open("state.pickle") as member:
        state = dict(unpickle(io.BufferedReader(_InPieces(member)), allowed))
        return upgrade.state(state, _format_of(archive), keys)


class UnloadableCheckpoint(InputError):
    """A whole one that needs code which has changed, or that holds what no checkpoint of this trial would."""

    def __init__(self, where: str, error: Exception) -> None:
        super().__init__(
            f"checkpoint {where} is whole, but cannot be loaded ({type(error).__name__}: {error!s:.600}). Restore the "
            "code that saved it, or train from the start with `run --redo outdated`."
        )

    @classmethod
    @contextlib.contextmanager
    def on_error(cls, where: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """A MemoryError and the kinds in `passing` stay as they are, since another attempt may not meet them."""
        try:
            yield
        except Exception as error:  # RLlib, torch and the user's parts each have their own
            if isinstance(error, (MemoryError, *passing)):
                raise
            raise cls(where, error) from error


class Checkpoints:
    """Saving prunes all but the `kept` with the most steps, or none if that is None."""

    def __init__(self, files: Files, folder: str, kept: int | None = KEPT) -> None:
        self._files, self._folder, self._kept = files, folder, kept

    @property
    def path(self) -> str:
        return self._files.path(self._folder)

    def _name(self, env_steps: int) -> str:
        return f"{self._folder}/{env_steps:013}.zip"

    def steps(self) -> list[int]:
        """The step counts that they were saved under, ascending."""
        return [int(name.removesuffix(".zip")) for name in self._files.names(self._folder, r"[0-9]{13}\.zip")]

    def save(self, env_steps: int, state: dict[str, Any]) -> None:
        with self._files.writing(self._name(env_steps)) as stream:
            write_state(stream, state)
        if self._kept is not None:
            for steps in self.steps()[::-1][self._kept :]:
                self._files.delete(self._name(steps))

    def load(
        self,
        warn: Callable[[str], None],
        below: int | None = None,
        allowed: Allowed | None = None,
        keys: Keys | None = None,
    ) -> dict[str, Any] | None:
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
                damage = damage_in(file, path)
                if damage is None:
                    with UnloadableCheckpoint.on_error(path):
                        return read_state(file, allowed or Allowed(), keys)
            warn(f"checkpoint {path} is damaged ({damage}); going back to the state before it")
            self._files.delete(name)
        return None

    def delete(self) -> None:
        self._files.delete_folder(self._folder)
