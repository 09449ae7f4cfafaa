"""Live parts, packed for another process."""

import contextlib
import importlib
import io
import pickle
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.spec.live_code.description import PYTHON, Description
from robust_rllib.spec.live_code.names import find, namespace
from robust_rllib.spec.live_code.pickling import LivePickler

MAX_BYTES = 10**9


@dataclass(frozen=True)
class LivePart:
    """What a trial needs to know of one. The fields are those of its `Description`."""

    fingerprint: str
    modules: frozenset[str] = frozenset()
    origins: frozenset[str] = frozenset()

    @classmethod
    def of(cls, described: Description) -> "LivePart":
        return cls(described.fingerprint, frozenset(described.modules), frozenset(described.origins))


#: Those that were unpacked for trials, as they were packed. Using one may since have changed a counter or a cache.
_unpacked: dict[str, LivePart] = {}


def live_part(name: str) -> LivePart | None:
    """None if it is not at hand."""
    if name in _unpacked:
        return _unpacked[name]
    try:
        return None if (found := find(name)) is None else LivePart.of(Description(name, found))
    except InputError:
        return LivePart("unpicklable")  # so it is not what any trial had


@contextlib.contextmanager
def _updated(mapping: MutableMapping[str, Any], entries: dict[str, Any]) -> Iterator[None]:
    before = {name: mapping[name] for name in entries if name in mapping}
    mapping.update(entries)
    try:
        yield
    finally:
        for name in entries.keys() - before.keys():
            mapping.pop(name, None)
        mapping.update(before)


@dataclass(frozen=True)
class Parcel:
    """It goes only from the user's process to those that it starts, and never into a store."""

    parts: dict[str, LivePart] = field(default_factory=dict)
    content: bytes = field(default=b"", repr=False)
    python: str = PYTHON

    @classmethod
    def of(cls, names: Iterable[str]) -> "Parcel":
        """Of those that are at hand. They share one pickle, so that they go on sharing their global values."""
        described = {name: Description(name, found) for name in sorted(set(names)) if (found := find(name)) is not None}
        if not described:
            return cls()
        definitions = [each for part in described.values() for each in part.definitions.items()]
        definitions.sort(key=lambda each: namespace().get(each[0]) is each[1])  # of two with one name, today's wins
        registrations = {name: spec for part in described.values() for name, spec in part.registrations.items()}
        listed, content = ", ".join(described), io.BytesIO()
        try:
            LivePickler(content).dump((dict(definitions), registrations))
        except Exception as error:  # pickling runs the user's code
            problem = f"{listed} cannot be pickled ({type(error).__name__}: {error!s:.200})"
            raise InputError(f"{problem}. Move the code to a file, and name it as in my_parts:Name.") from None
        if content.tell() > MAX_BYTES:
            raise InputError(
                f"the values that {listed} use take more than {MAX_BYTES:,} bytes, and every process would be sent "
                "them. Put the data in a file, and read it in a constructor."
            )
        return cls({name: LivePart.of(part) for name, part in described.items()}, content.getvalue())

    @property
    def modules(self) -> set[str]:
        return {module for part in self.parts.values() for module in part.modules}

    def entries(self) -> list[tuple[MutableMapping[str, Any], dict[str, Any]]]:
        """New copies of the definitions and of the registrations, each with the mapping in which they belong."""
        if not self.parts:
            return []
        from gymnasium import registry

        listed = ", ".join(self.parts)
        if self.python != PYTHON:
            raise InputError(
                f"{listed} cannot go from {self.python} to {PYTHON}. Use the same version in both places, or move "
                "the code to a file, and name it as in my_parts:Name."
            )
        try:
            for module in sorted(self.modules):  # first, since one may register an id that the user has replaced
                importlib.import_module(module)
            definitions, registrations = pickle.loads(self.content)
        except Exception as error:  # importing and unpickling run the user's code
            raise InputError(
                f"{listed} cannot be rebuilt for training ({type(error).__name__}: {error!s:.200}). Check what it "
                "imports, or move it to a file, and name it as in my_parts:Name."
            ) from None
        return [(namespace(), definitions), (registry, registrations)]

    def unpack(self) -> None:
        """For good, in a process that serves the one which packed it."""
        for mapping, entries in self.entries():
            mapping.update(entries)
        _unpacked.update(self.parts)

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """Copies take the place of the user's own objects, which therefore stay as they are whatever is tried."""
        with contextlib.ExitStack() as stack:
            for mapping, entries in (*self.entries(), (_unpacked, self.parts)):
                stack.enter_context(_updated(mapping, entries))
            yield
