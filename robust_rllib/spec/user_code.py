"""Fingerprints of the code that a trial names as `module:Name`. Nothing is imported, so a report can take them too."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from robust_rllib.spec.data_files import data_files, file_fingerprint, file_in
from robust_rllib.spec.revisions import Keys, sections
from robust_rllib.spec.source_files import SourceFile, is_installed, read_source
from robust_rllib.spec.trial import fingerprint

#: A record notes their versions instead.
_LIBRARIES = {"robust_rllib", "ray", "torch", "numpy", "gymnasium", "mujoco", *sys.stdlib_module_names}
#: Before any of the user's modules changed it. A fingerprint must not depend on whether they have been imported.
_STARTING_PATH = list(sys.path)


def user_modules(setting: Keys) -> list[str]:
    """Then the data files that it names."""
    names = [setting["env"], *(str(section.get("type")) for _, section in sections(setting))]
    return sorted({name.partition(":")[0] for name in names if ":" in name}) + data_files(setting)


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _folders_of(package: ModuleSpec | None) -> list[str]:
    return list(package.submodule_search_locations or []) if package else []


def _find(name: str, path: Sequence[str]) -> ModuleSpec | None:
    if is_library(name) or not all(map(str.isidentifier, name.split("."))):
        return None
    if not (parent := name.rpartition(".")[0]):  # an editable install may have a finder of its own
        found = (finder.find_spec(name, path if finder is PathFinder else None) for finder in sys.meta_path)
        return next(filter(None, found), None)
    finders = map(pkgutil.get_importer, _folders_of(_find(parent, path)))
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


class UserCode:
    """Each file is read once, so this stays the code as it was when first asked for."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        """`folders` are searched after Python's own path."""
        self._folders = list(folders)
        self._files: dict[str | None, SourceFile] = {}
        self._fingerprints: dict[str, str | None] = {}
        importlib.invalidate_caches()

    def fingerprints(self, modules: Iterable[str]) -> dict[str, str]:
        """Of each that can be found, with all that it imports from its own package or from uninstalled code."""
        return {module: digest for module in modules if (digest := self._fingerprint(module))}

    def unseen(self, module: str) -> list[str]:
        """What its fingerprint misses, and the path as it is now would show. Import it first."""
        return sorted(self._reached(module, sys.path).keys() - self._reached(module, _STARTING_PATH).keys())

    def _fingerprint(self, module: str) -> str | None:
        if module not in self._fingerprints and (file := file_in(module)):
            self._fingerprints[module] = file_fingerprint(file, [*self._folders, *sys.path])
        if module not in self._fingerprints:
            reached = self._reached(module, _STARTING_PATH)
            self._fingerprints[module] = fingerprint(reached) if reached else None
        return self._fingerprints[module]

    def _reached(self, module: str, pythons_path: Sequence[str]) -> dict[str, str]:
        """The digest of each module that it leads to, by name."""
        package, path = module.partition(".")[0], [*pythons_path, *self._folders]
        if not (top := _find(package, path) or _find(package, sys.path)):
            return {}
        path += [str(Path(place).parent) for place in _folders_of(top) or [top.origin or ""]]
        digests: dict[str, str] = {}
        waiting = [module] if _find(module, path) else []
        while waiting:
            if (name := waiting.pop()) in digests:
                continue
            spec, digests[name] = _find(name, path), ""
            if spec and (name.partition(".")[0] == package or not is_installed(spec)):
                source = self._files[spec.origin] = self._files.get(spec.origin) or read_source(spec)
                digests[name] = source.digest
                path += source.folders
                waiting += [*source.imports, name.rpartition(".")[0]]
        return {name: digest for name, digest in digests.items() if digest}
