"""The user's modules and data files that a study's trials used, as far as they are safe to send."""

import ast
import contextlib
import importlib.util
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from robust_rllib.sharing.redaction import MachinePaths, may_hold_a_secret, source_without_secrets
from robust_rllib.spec.live_code.names import is_live
from robust_rllib.spec.secrets import names_a_secret
from robust_rllib.spec.user_code import FILE, PACKAGE, UserCode, is_a_list, is_installed, is_library
from robust_rllib.store.records import Record

MAX_FILE_BYTES = 100_000_000
#: Tables, arrays, and the parts of a simulator's model. Any other file goes only if it holds nothing but numbers.
_DATA = re.compile(r"\.(csv|tsv|parquet|np[yz]|h5|hdf5|mat|onnx|xml|urdf|stl|obj|png|jpe?g|json|jsonl|ya?ml|toml)")
_NUMBERS = re.compile(rb"[\d\s.,;eE+-]*")


def _imported_by(module: str, path: Path) -> Iterator[str]:
    """What its source may import. No record shows that for a cell that has not finished, or in an earlier release."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    with contextlib.suppress(SyntaxError, ValueError, ImportError):  # `run` says what is wrong with it
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (parent, *(f"{parent}.{each.name}" for each in node.names))


def _place_of(module: str, path: Path) -> str:
    return module.replace(".", "/") + "/__init__" * (path.name == "__init__.py") + ".py"


@dataclass
class Packed:
    #: By their places beside the experiment's file.
    files: dict[str, bytes] = field(default_factory=dict)
    #: What a reader must know of any of them, or of one that is left out.
    notes: list[str] = field(default_factory=list)


class OwnFiles:
    def __init__(self, names: Iterable[str], records: Iterable[Record], folders: list[str]) -> None:
        """`names` are as `UserCode` knows them."""
        self._code, self._absent = UserCode(folders), list[str]()
        self._as_used = {each for record in records for each in record.origin.code.items()}
        self._sources: dict[str, str] = {}  # by place
        self._data: dict[str, Path] = {}  # by the name that a trial opens
        names = sorted(name for name in names if not (is_live(name) or name.startswith(PACKAGE)))
        self._add_modules([name for name in names if not name.startswith(FILE)])
        for name in (name for name in names if name.startswith(FILE)):
            self._add_file(name)

    def _add_modules(self, named: list[str]) -> None:
        waiting, seen = list(named), set()
        while waiting:
            if not (module := waiting.pop()) or module in seen or is_library(module):
                continue
            seen.add(module)
            waiting.append(module.rpartition(".")[0])
            if (path := self._code.path_of(module)) and is_installed(str(path)):
                continue
            if path and path.suffix == ".py":
                self._sources[_place_of(module, path)] = importlib.util.decode_source(path.read_bytes())
                waiting += _imported_by(module, path)
            elif module in named:
                self._absent.append(f"The module {module} is left out, since its source was not at hand.")

    def _add_file(self, name: str) -> None:
        """A store can name any file. Only one that a trial is known to have read, by its fingerprint, is taken."""
        file, path = name.removeprefix(FILE), self._code.path_of(name)
        if is_a_list(name):
            self._absent.append(f"A trial listed the files {file}. Those that none read are left out.")
        elif not path or not self._code.fingerprints([name]).items() & self._as_used:
            self._absent.append(f"The file {file} is left out, since it was not at hand as a finished trial read it.")
        elif path.suffix == ".py":
            self._sources[file] = importlib.util.decode_source(path.read_bytes())
        else:
            self._data[file] = path

    @property
    def sources(self) -> list[str]:
        return list(self._sources.values())

    def add_source(self, place: str, source: str) -> None:
        self._sources[place] = source

    def packed(self, paths: MachinePaths) -> Packed:
        packed = Packed(notes=paths.relative(self._absent))
        for name, source in sorted(self._sources.items()):
            if _is_outside(place := _tidy(paths.relative(name))):
                packed.notes.append(f"The file {place} is left out, since it lies outside the experiment's folder.")
                continue
            packed.files[place] = paths.relative(masked := source_without_secrets(source)).encode()
            if masked != source:
                packed.notes.append(f"In {place}, *** stands for what looked like a secret. Fill it in to train.")
        for name, path in sorted(self._data.items()):
            if problem := _why_not_sent(place := _tidy(paths.relative(name)), path, paths):
                packed.notes.append(f"The file {place} is left out, since {problem}. Training needs it there.")
            else:
                packed.files[place] = path.read_bytes()
        return packed


def _tidy(place: str) -> str:
    return str(PurePosixPath(place))


def _is_outside(place: str) -> bool:
    return place.startswith(("/", "~")) or ".." in PurePosixPath(place).parts


def _why_not_sent(place: str, path: Path, paths: MachinePaths) -> str | None:
    if _is_outside(place):
        return "it lies outside the experiment's folder"
    if path.stat().st_size > MAX_FILE_BYTES:
        return f"it has more than {MAX_FILE_BYTES:,} bytes"
    content, names = path.read_bytes(), PurePosixPath(place).parts
    is_private = any(each.startswith(".") or names_a_secret(each.partition(".")[0]) for each in names)
    if is_private or not (_DATA.fullmatch(path.suffix.lower()) or _NUMBERS.fullmatch(content)):
        return "a file of its kind may hold a secret"
    if may_hold_a_secret(content):
        return "it may hold a secret"
    return "it holds a path of the machine that made this bundle" if paths.are_in(content) else None
