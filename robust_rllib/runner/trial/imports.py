"""Which file imports which module, as this process is seen to run them.

Python's own hooks show only the first import of a module, and one process trains many trials. So the two functions
that every import goes through are wrapped.
"""

import builtins
import functools
import importlib
import importlib.metadata
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from robust_rllib.spec.live_code.description import origin_of
from robust_rllib.spec.live_code.names import MAIN, namespace
from robust_rllib.spec.user_code import file_fingerprint, file_of, is_installed, is_library

#: These import what a text names, such as an entry point, on behalf of whoever is running.
_GO_BETWEENS = ("gymnasium.envs.registration", "pkgutil")


def file_running(frame: FrameType) -> str:
    """Live code has no file, and goes by its class or function. Unlike a worker's own, it has globals to itself."""
    names = frame.f_globals
    is_live = names.get("__name__") == MAIN and names is not namespace()
    return origin_of(frame.f_code) if is_live else names.get("__file__", "")


@functools.cache
def _packages() -> Any:
    return importlib.metadata.packages_distributions()


def packages_of(module: str) -> list[str]:
    """The installed packages that it may be part of."""
    return _packages().get(module.partition(".")[0], []) if is_installed(file_of(module)) else []


class Imports:
    def __init__(self) -> None:
        self._by_file: dict[str, set[str]] = defaultdict(set)
        self._fingerprints: dict[str, str | None] = {}
        #: What the go-betweens have imported since this was last emptied.
        self.entry_points: set[str] = set()
        #: Called whenever an import statement outside the libraries has loaded more modules.
        self.after_each: Callable[[], None] = lambda: None
        self._wrap(builtins.__import__, importlib.import_module)

    def _wrap(self, statement: Any, function: Any) -> None:
        @functools.wraps(statement)
        def on_statement(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            loaded, module = len(sys.modules), statement(name, globals, locals, fromlist, level)
            importer = globals or sys._getframe(1).f_globals
            if not is_library(importer.get("__name__") or ""):
                whole = module.__name__ if level else name
                members = getattr(module, "__all__", ()) if "*" in (fromlist or ()) else fromlist or ()
                caller = sys._getframe(1)
                file = file_running(caller) if importer is caller.f_globals else importer.get("__file__", "")
                self._note(self._by_file[file], whole, *(f"{whole}.{each}" for each in members))
                if len(sys.modules) != loaded:
                    self.after_each()
            return module

        @functools.wraps(function)
        def on_function(name: str, package: str | None = None) -> Any:
            module, caller = function(name, package), sys._getframe(1)
            by_text = caller.f_globals.get("__name__") in _GO_BETWEENS
            imported = self.entry_points if by_text else self._by_file[file_running(caller)]
            self._note(imported, importlib.util.resolve_name(name, package))
            return module

        builtins.__import__, importlib.import_module = on_statement, on_function

    def _note(self, imported: set[str], *modules: str) -> None:
        for module in modules:
            while module and module not in imported:  # its packages were imported too
                imported.add(module)
                if (file := file_of(module)) and not (is_library(module) or is_installed(file)):
                    self.fingerprint(file)
                module = module.rpartition(".")[0]

    def fingerprint(self, file: str) -> str | None:
        """Of a module's file when it was first asked for, so that a later edit cannot pass for what ran."""
        if file not in self._fingerprints:
            self._fingerprints[file] = file_fingerprint(Path(file))
        return self._fingerprints[file]

    def made_by(self, file: str) -> set[str]:
        return set(self._by_file.get(file, ()))

    def reached(self, modules: Iterable[str]) -> Iterator[str]:
        """These, and all that they have imported in turn. What a library imports is its own affair."""
        waiting, seen = list(modules), set()
        while waiting:
            if (module := waiting.pop()) not in seen and module in sys.modules and module != MAIN:
                seen.add(module)
                yield module
                waiting.append(module.rpartition(".")[0])
                if (file := file_of(module)) and not is_library(module):
                    waiting += self.made_by(file)


@functools.cache
def watched_imports() -> Imports:
    """Call it before the user's modules are imported."""
    return Imports()
