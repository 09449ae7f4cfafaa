"""One trial's checkpoints."""

from collections.abc import Callable
from typing import IO, Any

from robust_rllib.errors import InputError
from robust_rllib.store.archive import damage_in, read_state, write_state
from robust_rllib.store.files import Files
from robust_rllib.store.unpickling import Allowed

KEPT = 2  # the previous one stands in for a newest one that is damaged


class UnloadableCheckpoint(InputError):
    """A whole one that needs code which has changed, or that holds what no checkpoint of this trial would."""

    def __init__(self, where: str, error: Exception) -> None:
        super().__init__(
            f"checkpoint {where} is whole, but cannot be loaded ({type(error).__name__}: {error!s:.600}). Restore the "
            "code that saved it, or train from the start with `run --redo outdated`."
        )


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
        self, warn: Callable[[str], None], below: int | None = None, allowed: Allowed | None = None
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
                    return self._unpickled(file, path, allowed or Allowed())
            warn(f"checkpoint {path} is damaged ({damage}); going back to the state before it")
            self._files.delete(name)
        return None

    def _unpickled(self, file: IO[bytes], path: str, allowed: Allowed) -> dict[str, Any]:
        try:
            return read_state(file, allowed)
        except MemoryError:
            raise
        except Exception as error:  # unpickling runs the user's code
            raise UnloadableCheckpoint(path, error) from error

    def delete(self) -> None:
        self._files.delete_folder(self._folder)
