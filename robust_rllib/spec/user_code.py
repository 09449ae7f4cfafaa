"""The fingerprints that modules, data files and packages have today. Nothing is imported, so a report can take them.

Each goes by a name: `plant.model`, `the file data/prices.csv` or `the package scipy`. A file's name with a `*`
stands for the list of those that match it. `live_code` has the names of what a notebook or a script defines.
"""

import ast
import functools
import glob
import hashlib
import importlib.metadata
import itertools
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from robust_rllib.spec.live_code.names import ENVIRONMENT, IN_MAIN, MAIN, is_live, live_names
from robust_rllib.spec.live_code.parcel import live_part
from robust_rllib.spec.revisions import Keys, sections
from robust_rllib.spec.secrets import MASK
from robust_rllib.spec.trial import fingerprint

FILE, PACKAGE = "the file ", "the package "
#: A larger file is known by its size and its time, since every command would have to read all of it.
MAX_HASHED_BYTES = 10**9
MAX_LISTED_FILES = 1_000_000
#: What every trial runs on. A record notes their versions, and an upgrade outdates nothing.
_LIBRARIES = {"robust_rllib", "ray", "torch", "numpy", "gymnasium", *sys.stdlib_module_names}
SYSTEM_FOLDERS = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/share/")
#: Before any of the user's modules changed it. A fingerprint must not depend on whether they have been imported.
_STARTING_PATH = list(sys.path)
_WHEN_RUN_AS_A_SCRIPT = "__name__ == '__main__'"


def user_modules(setting: Keys) -> list[str]:
    """Those that it names as `module:Name`."""
    names = [setting["env"], *(str(section.get("type")) for _, section in sections(setting))]
    return sorted({name.partition(":")[0] for name in names if ":" in name} - {MAIN})


def live_parts(setting: Keys) -> list[str]:
    """The names of what it may take from a notebook or a script."""
    return live_names(setting["env"], (section.get("type") for _, section in sections(setting)))


def trace_files(setting: Keys) -> list[str]:
    return [each["file"] for kind, each in sections(setting) if kind == "perturbation" and each["type"] == "trace"]


def find_file(file: str, folders: Iterable[str]) -> Path | None:
    """A data file is looked for where the user's modules are. It may be any text, for which only `os.path` is safe."""
    places = (Path(folder, os.path.expanduser(file)) for folder in (".", *folders))  # noqa: PTH111
    return next(filter(os.path.isfile, places), None)


def named_by(setting: Keys) -> list[str]:
    """The modules, files and live parts that a trial cannot start without."""
    live = [name for name in live_parts(setting) if IN_MAIN in name]
    return user_modules(setting) + live + [FILE + file for file in trace_files(setting)]


def starting_path() -> list[str]:
    """Where modules are looked for before an experiment's own folders."""
    return [folder for folder in _STARTING_PATH if folder in sys.path]


def start_from_path(path: list[str]) -> None:
    """A notebook may have changed `sys.path` since it imported this package."""
    _STARTING_PATH[:] = path


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def file_of(module: str) -> str:
    """Empty unless it has been imported from one."""
    return str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def is_a_list(name: str) -> bool:
    """Of files. The stars of a bundle's masked folder match nothing."""
    return name.startswith(FILE) and "*" in name.replace(MASK, "")


def subject(name: str) -> str:
    """As a sentence names it."""
    if is_a_list(name):
        return f"the list of files {name.removeprefix(FILE)}"
    return name if name.startswith((FILE, PACKAGE, ENVIRONMENT)) else f"the code of {name}"


def _is_idle(node: Any) -> bool:
    if isinstance(node, ast.If):
        return not node.orelse and ast.unparse(node.test) == _WHEN_RUN_AS_A_SCRIPT
    if isinstance(node, ast.Assign):  # it is added to load a checkpoint, which that must not outdate
        return ast.unparse(node.targets[0]) == "stored_classes"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # a docstring


def _meaning(node: Any) -> Any:
    """The syntax tree without its idle statements. Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        return [_meaning(each) for each in node if not _is_idle(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


@functools.cache
def _digest(path: Path, size: int, modified: int, *_: int) -> str:
    """Its times and its inode are among the arguments so that an edited file is read again."""
    if size > MAX_HASHED_BYTES:
        return fingerprint([size, modified])
    if path.suffix == ".py":
        try:
            with warnings.catch_warnings(action="ignore"):
                return fingerprint(_meaning(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError, RecursionError):  # a file that is being edited counts by its bytes
            pass
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def folder_of(pattern: Path) -> Path:
    """The part of an absolute path that comes before its first `*`."""
    return next(each for each in pattern.parents if "*" not in str(each))


def _matches_of(pattern: Path) -> list[str]:
    """Relative to its folder. Hidden files are left out."""
    folder = folder_of(pattern)
    found = glob.iglob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(itertools.islice((name for name in found if "__pycache__" not in name), MAX_LISTED_FILES))


def file_fingerprint(path: Path) -> str | None:
    """None for what cannot be read, and for the system's files, which may have no end."""
    try:
        if "*" in str(path):
            return fingerprint(_matches_of(path.absolute()))
        if not path.is_file() or os.path.realpath(path).startswith(SYSTEM_FOLDERS):
            return None
        status = path.stat()
        return _digest(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    except (OSError, ValueError):
        return None


def module_fingerprint(module: str, of_its_file: str) -> str:
    """For a module that imports no other of the user's, this is the one that format 5 took."""
    return fingerprint({module: of_its_file})


def package_fingerprint(package: str) -> str | None:
    """Its version. One that was installed from a folder or a repository can change without a new version."""
    try:
        found = importlib.metadata.distribution(package)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return None
    if not found.read_text("direct_url.json"):
        return found.version
    own = (file for file in found.files or () if not file.parts[0].endswith(("..", ".dist-info")))
    return f"{found.version} (build {fingerprint(sorted(file.hash.value for file in own if file.hash))[:8]})"


def _find(name: str, path: Sequence[str]) -> ModuleSpec | None:
    if name == MAIN or is_library(name) or not all(map(str.isidentifier, name.split("."))):
        return None
    if not (parent := name.rpartition(".")[0]):  # an editable install may have a finder of its own
        found = (finder.find_spec(name, path if finder is PathFinder else None) for finder in sys.meta_path)
        return next(filter(None, found), None)
    package = _find(parent, path)
    finders = map(pkgutil.get_importer, (package and package.submodule_search_locations) or [])
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


def _module_file(name: str, path: Sequence[str]) -> Path | None:
    spec = _find(name, path)
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


class UserCode:
    """Each fingerprint is taken once, so this stays as things were when it was first asked."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        """`folders` are searched for a module after Python's own path."""
        self.folders = list(folders)
        self._known: dict[str, str | None] = {}
        # What Python remembers of folders may be old. `importlib.invalidate_caches` can fail while a thread imports.
        sys.path_importer_cache.clear()

    def fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        """Of each that can be found."""
        found = {}
        for name in names:
            if name not in self._known:
                self._known[name] = self._fingerprint(name)
            if digest := self._known[name]:
                found[name] = digest
        return found

    def path_of(self, name: str) -> Path | None:
        """Of a module or a file."""
        file = name.removeprefix(FILE)
        if is_a_list(name):
            patterns = (Path(folder, file).absolute() for folder in (".", *self.folders))
            return next((each for each in patterns if file_fingerprint(each) not in (None, fingerprint([]))), None)
        if file != name:
            return find_file(file, [*self.folders, *starting_path()])
        return _module_file(name, [*starting_path(), *self.folders])

    def _fingerprint(self, name: str) -> str | None:
        if name.startswith(PACKAGE):
            return package_fingerprint(name.removeprefix(PACKAGE))
        if is_live(name):
            return part.fingerprint if (part := live_part(name)) else None
        path = self.path_of(name) or _module_file(name, sys.path)  # a notebook may have added its folder since
        if not (path and (digest := file_fingerprint(path))):
            return None
        return digest if name.startswith(FILE) else module_fingerprint(name, digest)
