"""What a trial really uses: the user's modules, live parts, packages and data files, each with its fingerprint."""

import functools
import platform
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import version
from pathlib import Path
from typing import Any

from robust_rllib.runner.trial.imports import packages_of, watched_imports
from robust_rllib.runner.trial.opened_files import watch_compiled_readers, watched_files
from robust_rllib.spec.live_code.names import MAIN
from robust_rllib.spec.live_code.parcel import live_part
from robust_rllib.spec.revisions import Keys, sections
from robust_rllib.spec.user_code import (
    FILE,
    PACKAGE,
    UserCode,
    file_of,
    find_file,
    is_library,
    live_parts,
    module_fingerprint,
    package_fingerprint,
    trace_files,
    user_modules,
)
from robust_rllib.store.outdated import UNKNOWN
from robust_rllib.version import VERSION

_LIBRARIES = ("ray", "torch", "numpy", "gymnasium", "mujoco")
#: The packages behind Gymnasium's own tasks.
_SIMULATORS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "Box2D"}


def watch(has_user_code: bool) -> None:
    """Call it before the user's modules are imported."""
    watched_imports()
    watched_files().listen(has_user_code)
    if has_user_code:
        watched_imports().after_each = watch_compiled_readers
        watch_compiled_readers()


@functools.cache
def _version_in_use(package: str) -> str:
    """As first seen, since an upgrade does not reach a process that has imported it."""
    return package_fingerprint(package) or UNKNOWN


@functools.cache
def versions() -> dict[str, str]:
    """Of what every trial runs on."""
    return {"python": platform.python_version(), "robust-rllib": VERSION} | {name: version(name) for name in _LIBRARIES}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(inner)


class Usage:
    """Make it as a trial begins. A process is on one trial at a time."""

    def __init__(self, setting: Keys, folders: Iterable[str] = ()) -> None:
        """`folders` are where the user's modules and files are looked for."""
        self._named, self._folders = user_modules(setting), list(folders)
        self._lookup = UserCode(self._folders)
        self._name_of = functools.cache(self._portable_name)
        self._live = {name: part for name in live_parts(setting) if (part := live_part(name))}
        self._origins = {origin for part in self._live.values() for origin in part.origins}
        self.has_user_code = bool(self._named or self._live)
        watch(self.has_user_code)
        self._imports, self._files = watched_imports(), watched_files()
        self._imports.entry_points.clear()
        self._files.begin_trial()
        # Compiled code opens a file unseen, so any that a key names counts as read.
        keywords = [{**section, "type": None} for _, section in sections(setting)]
        texts = _texts([setting["env_kwargs"], setting["evaluation"]["env_kwargs"], keywords])
        self._in_keys = {
            text: path.absolute() for text in texts if (path := find_file(text, [*self._folders, *sys.path]))
        }
        self._traces = self._lookup.fingerprints(FILE + file for file in trace_files(setting))
        self._note_keys()
        #: Of each installed package that the user's code has led to.
        self.versions: dict[str, str] = {}

    def _note_keys(self) -> None:
        for path in self._in_keys.values():
            self._files.note(path, set())

    def got_going(self) -> None:
        """Call it after the first iteration, by when the parts have read the files that their keys name."""
        self._note_keys()
        self._files.got_going()

    def begin_evaluation(self) -> None:
        self._files.begin_stage()

    def close(self) -> None:
        self._files.listen(False)

    def fingerprints(self) -> dict[str, str]:
        """So far, by the names that `UserCode` knows."""
        inputs, first = self._files.inputs(), {*self._named, *self._imports.entry_points} - {MAIN}
        first = first.union(*(part.modules for part in self._live.values()), *map(self._imports.made_by, self._origins))
        found, own_files = self._code(first)
        if scripts := [str(path) for path, read in inputs if path.suffix == ".py" and read.readers & own_files]:
            found, own_files = self._code(first.union(*map(self._imports.made_by, scripts)))
        for path, read in inputs:
            names = [FILE + text for text, named in self._in_keys.items() if named == path]
            if names or read.readers & own_files:
                found |= dict.fromkeys(names or [self._name_of(path)], read.fingerprint)
        return self._traces | found | {name: part.fingerprint for name, part in self._live.items()}

    def _code(self, first: set[str]) -> tuple[dict[str, str], set[str]]:
        """The fingerprints of the modules and packages that these lead to, and the files of the user's own modules.

        An installed package counts if the user's code imports it, or if it is compiled. One that the trial names counts
        module by module as well.
        """
        reached = set(self._imports.reached(first))
        first = first | {package for tasks, package in _SIMULATORS.items() if tasks in reached}
        modules = [each for each in reached | first if file_of(each) and not is_library(each)]
        named = {module.partition(".")[0] for module in self._named}
        own = {each: file_of(each) for each in modules if each.partition(".")[0] in named or not packages_of(each)}
        direct = first.union(*map(self._imports.made_by, own.values()))
        found: dict[str, str] = {}
        for module in modules:
            for package in packages_of(module):
                self.versions[package] = _version_in_use(package)
                if module in direct or file_of(module).endswith(tuple(EXTENSION_SUFFIXES)):
                    found[PACKAGE + package] = self.versions[package]
        for module, file in own.items():
            if digest := self._imports.fingerprint(file):
                if self._is_found_as(module, Path(file)):
                    found[module] = module_fingerprint(module, digest)
                else:  # it was reached through a change to sys.path
                    found[self._name_of(Path(file))] = digest
        return found, {*own.values(), *self._origins}

    def _is_found_as(self, name: str, path: Path) -> bool:
        found = self._lookup.path_of(name)
        return found is not None and found.resolve() == path.resolve()

    def _portable_name(self, path: Path) -> str:
        """Relative to the experiment's folder where it can be, so that the project can be moved."""
        inside = (path.relative_to(folder) for folder in reversed(self._folders) if path.is_relative_to(folder))
        return next((name for each in inside if self._is_found_as(name := f"{FILE}{each}", path)), f"{FILE}{path}")
