"""The format version that every stored file carries."""

from typing import Any

from robust_rllib.errors import InputError

FORMAT_VERSION = 6


class DamagedFile(InputError):
    """A file in the store that cannot be read."""


def check_format(version: Any, where: str) -> None:
    if not isinstance(version, int):
        raise DamagedFile(f"{where} is damaged: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{where} has format {version}, from a later robust-rllib. Upgrade this one.")
