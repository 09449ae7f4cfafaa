"""Seeing the user's code as a trial will, from a process that has been running for a while.

A trial's process is new. It imports each module as its file is now, and has copies of the live parts. A notebook may
have imported an earlier file, or one from another folder.
"""

import contextlib
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from robust_rllib.spec.live_code.names import MAIN
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.user_code import UserCode, file_of, is_installed, is_library, start_from_path

#: The entries of `sys.path` that were added for the last experiment, and those that any one's modules added.
_our_folders: list[str] = []
_their_folders: set[str] = set()
#: By when each module that was imported here had been read. Any other may date from the start of the process.
_imported_at: dict[str, float] = {}
_in_use: list[Parcel] = []


def _package(module: str) -> str:
    return module.partition(".")[0]


def _own_modules() -> dict[str, Path]:
    """The file of each imported one that the user may edit."""
    files = {name: file_of(name) for name in list(sys.modules) if name != MAIN and not is_library(name)}
    return {name: Path(file) for name, file in files.items() if file.endswith(".py") and not is_installed(file)}


def _reached(modules: Iterable[str]) -> dict[str, Path]:
    """The user's modules that these may lead to. One that a file so much as mentions counts."""
    own, found = _own_modules(), dict[str, Path]()
    packages = set(map(_package, modules))
    while more := {name: path for name, path in own.items() if _package(name) in packages and name not in found}:
        found |= more
        for path in more.values():
            with contextlib.suppress(OSError):
                packages.update(re.findall(r"\w+", path.read_text("utf-8", "replace")))
    return found


def _may_be_stale(module: str, path: Path, today: UserCode) -> bool:
    if not (found := today.path_of(module)):
        return False  # it could not be imported again
    since = _imported_at.get(module) or psutil.Process().create_time() - 1  # which is known only to the second
    return found.resolve() != path.resolve() or path.stat().st_ctime >= since


@contextlib.contextmanager
def _imported_afresh(modules: Iterable[str], today: UserCode) -> Iterator[None]:
    """If one has been edited, those around it are imported again too, since they may hold its names."""
    import gymnasium as gym

    reached, registered = _reached(modules), dict(gym.registry)
    if not any(_may_be_stale(name, path, today) for name, path in reached.items()):
        before, started = set(sys.modules), time.time() - 0.1  # a file's clock lags a little
        try:
            yield
        finally:
            _imported_at.update(dict.fromkeys(sys.modules.keys() - before, started))
        return
    before, packages = set(sys.modules), set(map(_package, reached))
    earlier = {name: sys.modules.pop(name) for name in before if _package(name) in packages}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:  # the user's own session goes on with what it had
        for name in _own_modules().keys() - (before - earlier.keys()):
            del sys.modules[name]
        sys.modules.update(earlier)
        gym.registry.update(registered)


def _without_last(folder: str, path: list[str]) -> list[str]:
    """The user may have added it as well."""
    return [each for index, each in enumerate(path) if each != folder or folder in path[index + 1 :]]


@contextlib.contextmanager
def _searching(folders: list[str]) -> Iterator[None]:
    for folder in _our_folders:
        sys.path[:] = _without_last(folder, sys.path)
    start_from_path([folder for folder in sys.path if folder not in _their_folders])
    _our_folders[:] = [folder for folder in folders if folder not in sys.path]
    sys.path += _our_folders
    before = set(sys.path)
    try:
        yield
    finally:
        _their_folders.update(set(sys.path) - before)


@contextlib.contextmanager
def as_trials_see(modules: Iterable[str], live: Iterable[str], folders: list[str]) -> Iterator[Parcel]:
    """Inside it, the user's `modules` and `live` parts are those that a trial would have. It gives the latter's parcel.

    Modules are also looked for in `folders`.
    """
    if _in_use:
        yield _in_use[0]
        return
    parcel = Parcel.of(live)
    with _searching(folders), _imported_afresh({*modules, *parcel.modules}, UserCode(folders)), parcel.standing_in():
        _in_use.append(parcel)
        try:
            yield parcel
        finally:
            _in_use.clear()
