"""What one of the user's source files means, and what it may import. It is read, never run."""

import ast
import hashlib
import pkgutil
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from robust_rllib.spec.trial import fingerprint

_INSTALLED = {"site-packages", "dist-packages"}
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]*")
_FOLDER = re.compile(r"[\w./ -]{1,100}")
_WHEN_RUN_AS_A_SCRIPT = "__name__ == '__main__'"


@dataclass(frozen=True)
class SourceFile:
    digest: str = ""
    imports: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # that it may add to `sys.path`


def is_installed(spec: ModuleSpec) -> bool:
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return any(_INSTALLED.intersection(Path(place).parts) for place in places)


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


def _texts(tree: ast.AST) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _absolute(name: str, package: str) -> str:
    level = len(name) - len(name.lstrip("."))
    return ".".join(filter(None, [package.rsplit(".", level - 1)[0] if level else "", name[level:]]))


def _imports(tree: ast.AST, package: str, folder: Path) -> Iterator[str]:
    """By a statement, by a call, or as an entry point such as `gym.register` and `gym.make` take."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                home = _absolute("." * level + (module or ""), package)
                yield from (home, *(f"{home}.{each.name}" for each in names))
            case ast.Assign(targets=[ast.Name(id="__all__")], value=listed):  # what `import *` imports
                yield from (f"{package}.{name}" for name in _texts(listed))
            case ast.Constant(value=str(text)) if found := _ENTRY_POINT.fullmatch(text):
                yield found[1]
            case ast.Call(func=called, args=[first, *_]) if ast.unparse(called).endswith(
                ("import_module", "__import__")
            ):
                if isinstance(first, ast.Constant):
                    yield _absolute(str(first.value), package)
                elif package:  # the name is computed, so it may be that of any neighbour
                    yield from (f"{package}.{each.name}" for each in pkgutil.iter_modules([str(folder)]))


def _added_folders(tree: ast.AST, folder: Path) -> Iterator[str]:
    """Where a file touches `sys.path`: its folder, the two above, and those that its texts name from them."""
    if any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in ast.walk(tree)):
        for start in (folder, *folder.parents[:2]):
            named = (start / text for text in (".", *_texts(tree)) if _FOLDER.fullmatch(text))
            yield from (str(each.resolve()) for each in named if each.is_dir())


def read_source(spec: ModuleSpec) -> SourceFile:
    compiled = not str(spec.origin).endswith(".py")
    if not (spec.has_location and spec.origin) or (compiled and is_installed(spec)):  # builds differ by machine
        return SourceFile()
    path = Path(spec.origin)
    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
        digest = fingerprint(_meaning(tree))
    except (SyntaxError, ValueError, RecursionError):  # compiled code, or a file that is being edited
        return SourceFile(hashlib.sha256(content).hexdigest())
    folders = () if is_installed(spec) else tuple(_added_folders(tree, path.parent))
    return SourceFile(digest, tuple(_imports(tree, spec.parent or "", path.parent)), folders)
