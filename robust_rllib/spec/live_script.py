"""Live parts as the source of a script, so that someone else can train them again.

Classes and functions are quoted from the script or the notebook's history. Values are written as they are in memory, so
no statement that computed one is run again.
"""

import __future__

import ast
import dataclasses
import dis
import json
import linecache
import math
import subprocess
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.spec.live_code.description import Description
from robust_rllib.spec.live_code.names import IN_MAIN, MAIN, defined, find, namespace
from robust_rllib.spec.revisions import Keys
from robust_rllib.spec.user_code import live_parts

MAX_ARRAY_VALUES = 100_000
CHECK_SECONDS = 300
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_PRINT_FINGERPRINTS = """
def _fingerprints():
    import json
    from robust_rllib.spec.user_code import UserCode
    print("\\n" + json.dumps(UserCode().fingerprints({!r})))
_fingerprints()
"""


class NoSource(InputError):
    """Its text is the reason, as a clause."""


def _top_level(node: ast.AST) -> Iterator[Any]:
    for inner in ast.iter_child_nodes(node):
        yield from [inner] if isinstance(inner, _DEFINITIONS) else _top_level(inner)


def _parsed(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except SyntaxError:  # a cell that never ran
        return ast.parse("")


def _written() -> dict[str, str]:
    """The source of the latest class or function of each name, oldest first."""
    found: dict[str, str] = {}
    for text in namespace().get("_ih") or ["".join(linecache.getlines(namespace().get("__file__", "")))]:
        for node in _top_level(_parsed(text)):
            first = min(each.lineno for each in (node, *node.decorator_list))
            found.pop(node.name, None)
            lines = text.split("\n")[first - 1 : node.end_lineno]
            found[node.name] = ast.unparse(node) if node.col_offset else "\n".join(lines)
    return found


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        yield from _globals_in(inner) if isinstance(inner, CodeType) else ()


class _Script:
    def __init__(self) -> None:
        self._written, self._bound = _written(), set[str]()
        self._imports: set[str] = set()
        self._values: list[str] = []
        self._defined: set[str] = set()
        self._last: list[str] = []  # what may use the definitions

    def __str__(self) -> str:
        is_postponed = namespace().get("annotations") is __future__.annotations
        imports = ["from __future__ import annotations"] * is_postponed + sorted(self._imports)
        definitions = [source for name, source in self._written.items() if name in self._defined]
        blocks = ["\n".join(imports), "\n".join(self._values), *definitions, "\n".join(self._last)]
        return "\n\n\n".join(filter(None, blocks)) + "\n"

    def refer_to(self, module: str) -> str:
        self._imports.add(f"import {module}")
        return module

    def import_submodule(self, module: str) -> None:
        """`import a.b` leaves only `a` among the global names."""
        if "." in module and f"import {module.partition('.')[0]}" in self._imports:
            self.refer_to(module)

    def bind(self, name: str) -> None:
        """Gives a global name the value that it has here."""
        if name in self._bound or name.startswith("__") or name not in namespace():
            return
        self._bound.add(name)
        value = namespace()[name]
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif defined(name) and name in self._written:
            self._defined.add(name)
            self._quote(self._written[name])
        elif defined(name) and value.__name__ == name:
            raise NoSource(f"the source of {name} is not available")
        elif home := self._home(value):
            self._imports.add(f"from {home} import {value.__name__}" + f" as {name}" * (name != value.__name__))
        else:
            statement = f"{name} = {self._expression(value, name)}"
            (self._last if Description(name, value).definitions.keys() - {name} else self._values).append(statement)

    def register(self, spec: Any) -> None:
        defaults = type(spec)(spec.id)
        fields = (each.name for each in dataclasses.fields(spec) if each.init and each.name != "id")
        keywords = {name: getattr(spec, name) for name in fields if getattr(spec, name) != getattr(defaults, name)}
        listed = ", ".join(f"{name}={self._expression(value, spec.id)}" for name, value in keywords.items())
        self._last.append(f"{self.refer_to('gymnasium')}.register({spec.id!r}, {listed})")

    def _quote(self, source: str) -> str:
        for name in _globals_in(compile(source, "<live code>", "exec", dont_inherit=True)):
            self.bind(name)
        return source

    @staticmethod
    def _home(value: Any) -> str | None:
        module, name = getattr(value, "__module__", None) or MAIN, getattr(value, "__name__", "")
        return module if module != MAIN and getattr(sys.modules.get(module), name, None) is value else None

    def _expression(self, value: Any, owner: str) -> str:
        def each(values: Iterable[Any]) -> list[str]:
            return [self._expression(inner, owner) for inner in values]

        kind, name = type(value), getattr(value, "__name__", "")
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (list, tuple, set, frozenset):
            listed = f"[{', '.join(each(value))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if kind is dict:
            return f"{{{', '.join(map(': '.join, zip(each(value), each(value.values()), strict=True)))}}}"
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.size <= MAX_ARRAY_VALUES:
            array = f"{self.refer_to('numpy')}.array({each([value.tolist()])[0]}, {str(value.dtype)!r})"
            return array if kind is np.ndarray else f"{array}[()]"
        if defined(name) is value:
            return self._quote(name)
        if home := self._home(value):
            return f"{self.refer_to(home)}.{name}"
        if name == "<lambda>":
            code = value.__code__
            nodes = ast.walk(_parsed("".join(linecache.getlines(code.co_filename))))
            if found := [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]:
                return self._quote(ast.unparse(found[0]))
        if callable(value) and name:
            raise NoSource(f"the source of {owner} is not available")
        raise NoSource(f"{owner} holds an object of the type {kind.__name__}, which cannot be written as source")


def _require_alike(script: str, fingerprints: dict[str, str]) -> None:
    """The source that is left may not be what was run, as when a class was changed after it was defined."""
    program = f"import sys; sys.path[:] = {sys.path!a}; exec(sys.stdin.buffer.read())"
    text = script + _PRINT_FINGERPRINTS.format(list(fingerprints))
    try:
        done = subprocess.run(
            [sys.executable, "-c", program], input=text.encode(), capture_output=True, timeout=CHECK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NoSource(f"the definitions took over {CHECK_SECONDS} seconds to run") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NoSource(f"the definitions do not run by themselves ({cause:.200})")
    found = json.loads(done.stdout.splitlines()[-1])
    for name in fingerprints:
        if found.get(name) != fingerprints[name]:
            raise NoSource(f"{name} is no longer what its source defines")


def script_of(settings: Iterable[Keys]) -> str | None:
    """Source that defines the live parts of these settings as they are now, at the top of a script.

    It is run once in another process, to see that it gives the same fingerprints. None if they have no live part.
    Raises NoSource if it cannot be written.
    """
    parts = {name: find(name) for setting in settings for name in live_parts(setting)}
    if absent := [name for name in parts if parts[name] is None and IN_MAIN in name]:
        raise NoSource(f"{absent[0]} is not defined in this process")
    if not (described := {name: Description(name, part) for name, part in sorted(parts.items()) if part}):
        return None
    script = _Script()
    for part in described.values():
        for name in part.definitions:
            script.bind(name)
        for module in part.modules:
            script.import_submodule(module)
    for spec in {name: spec for part in described.values() for name, spec in part.registrations.items()}.values():
        script.register(spec)
    _require_alike(str(script), {name: part.fingerprint for name, part in described.items()})
    return str(script)
