"""Fingerprints of the code that a trial names as `module:Name`. Nothing is imported, so a report can take them too."""

import ast
import hashlib
import importlib.util
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from robust_rllib.spec.revisions import Keys, sections
from robust_rllib.spec.trial import fingerprint

#: A record notes their versions instead.
_LIBRARIES = {"robust_rllib", "ray", "torch", "numpy", "gymnasium", "mujoco", *sys.stdlib_module_names}
_INSTALLED = {"site-packages", "dist-packages"}
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w.]*")
_WHEN_RUN_AS_A_SCRIPT = "__name__ == '__main__'"


def user_modules(setting: Keys) -> list[str]:
    names = [setting["env"], *(str(section.get("type")) for _, section in sections(setting))]
    return sorted({name.partition(":")[0] for name in names if ":" in name})


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_idle(node: Any) -> bool:
    if isinstance(node, ast.If):
        return not node.orelse and ast.unparse(node.test) == _WHEN_RUN_AS_A_SCRIPT
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # a docstring


def _meaning(node: Any) -> Any:
    """Drops idle statements from the tree. Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        node[:] = [each for each in node if not _is_idle(each)]
        return [_meaning(each) for each in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _mentioned(tree: ast.AST, package: str) -> Iterator[str]:
    """What it may import: by a statement, by `import_module`, or as an entry point such as `gym.register` takes."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                above = package.rsplit(".", level - 1)[:1] if level else []
                home = ".".join(filter(None, [*above, module]))
                yield from (home, *(f"{home}.{each.name}" for each in names))
            case ast.Constant(value=str(text)) if found := _ENTRY_POINT.fullmatch(text):
                yield found[1]
            case ast.Call(args=[ast.Constant(value=str(name)), *_]) if ast.unparse(node.func).endswith("import_module"):
                yield name


def _is_installed(spec: ModuleSpec) -> bool:
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return any(_INSTALLED.intersection(Path(place).parts) for place in places)


class UserCode:
    """Each file is read once, so this stays the code as it was when first asked for."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        """`folders` are searched after Python's own path."""
        self._folders = list(folders)
        self._specs: dict[str, ModuleSpec | None] = {}
        self._files: dict[str, tuple[str, set[str]]] = {}
        self._fingerprints: dict[str, str] = {}
        importlib.invalidate_caches()

    def fingerprints(self, modules: Iterable[str]) -> dict[str, str]:
        """Of each that can be found, with all that it imports from its own package or from uninstalled code."""
        found = [module for module in modules if self._find(module)]
        for module in found:
            if module not in self._fingerprints:
                self._fingerprints[module] = fingerprint(self._reached_from(module))
        return {module: self._fingerprints[module] for module in found}

    def _find(self, name: str) -> ModuleSpec | None:
        if name not in self._specs:
            self._specs[name] = self._search(name)
        return self._specs[name]

    def _search(self, name: str) -> ModuleSpec | None:
        if is_library(name) or name == "__main__" or not all(map(str.isidentifier, name.split("."))):
            return None
        folders: Iterable[str] = self._folders
        if parent := name.rpartition(".")[0]:
            package = self._find(parent)
            folders = (package and package.submodule_search_locations) or []
        specs = [] if parent else [importlib.util.find_spec(name)]
        specs += [finder.find_spec(name) for finder in map(pkgutil.get_importer, folders) if finder]
        return min(filter(None, specs), key=lambda spec: spec.origin is None, default=None)  # a plain folder yields

    def _reached_from(self, module: str) -> dict[str, str]:
        digests: dict[str, str] = {}
        waiting, package = [module], module.partition(".")[0]
        while waiting:
            spec = self._find(name := waiting.pop())
            if name in digests or not spec or (name.partition(".")[0] != package and _is_installed(spec)):
                continue
            if name not in self._files:
                self._files[name] = _read(spec)
            digests[name], mentioned = self._files[name]
            waiting += [name.rpartition(".")[0], *mentioned]
        return {name: digest for name, digest in digests.items() if digest}


def _read(spec: ModuleSpec) -> tuple[str, set[str]]:
    """A module's digest, and the modules that it mentions."""
    compiled = not str(spec.origin).endswith(".py")
    if not (spec.has_location and spec.origin) or (compiled and _is_installed(spec)):  # builds differ by machine
        return "", set()
    content = Path(spec.origin).read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
        return fingerprint(_meaning(tree)), set(_mentioned(tree, spec.parent or ""))
    except (SyntaxError, ValueError, RecursionError):  # compiled code, or a file that is being edited
        return hashlib.sha256(content).hexdigest(), set()
