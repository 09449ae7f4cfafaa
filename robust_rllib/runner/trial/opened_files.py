"""Which files the user's code reads, as Python's audit events show it.

Python does not see compiled code open a file, so the usual readers of data are made to raise such an event too.
"""

import contextlib
import fnmatch
import functools
import importlib.util
import os
import shutil
import sys
import sysconfig
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from robust_rllib.runner.trial.imports import file_running
from robust_rllib.spec.live_code.names import MAIN, is_live
from robust_rllib.spec.user_code import file_fingerprint, folder_of, is_installed, is_library
from robust_rllib.store.outdated import MIXED

#: The usual functions that take a path and open it in compiled code, by module.
_COMPILED_READERS = {
    "cv2": "imread",
    "h5py": "File.__init__",
    "mujoco": "MjModel.from_xml_path MjSpec.from_file",
    "polars": "read_csv read_ipc read_parquet scan_csv scan_ipc scan_parquet",
    "pyarrow.csv": "open_csv read_csv",
    "pyarrow.feather": "read_feather read_table",
    "pyarrow.parquet": "ParquetFile.__init__ read_table",
    "xarray": "load_dataset open_dataset",
}
COMPILED_READ = "robust_rllib.read"
_OPENING = {"open", "sqlite3.connect", "ctypes.dlopen", "subprocess.Popen", COMPILED_READ}
_LISTING = {"os.listdir", "os.walk", "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"}
_LISTERS = {__name__, "glob", "os", "pathlib"}
_POOLS = {"concurrent.futures.thread", "multiprocessing.pool"}
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PYTHONS_OWN = (sysconfig.get_path("stdlib"), str(Path(sys.executable).absolute()))
#: These functions read a file to import it, to quote it or to fingerprint it. Their callers never see its content.
_NOT_FOR_THE_CALLER = ("_find_and_load", "updatecache", "file_fingerprint")


def _announcing(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def announced(*arguments: Any, **keywords: Any) -> Any:
        source, *rest = [*arguments[position:], *keywords.values(), None]
        writes = any(isinstance(each, str) and each in ("w", "a", "x", "w-") for each in rest)
        for path in source if isinstance(source, list) else [source]:
            sys.audit(*(("open", path, None, os.O_WRONLY) if writes else (COMPILED_READ, path)))
        return function(*arguments, **keywords)

    announced.is_announcing = True  # type: ignore[attr-defined]
    return announced


def watch_compiled_readers() -> None:
    """Those that have been imported by now."""
    for module in _COMPILED_READERS.keys() & sys.modules.keys():
        for name in _COMPILED_READERS[module].split():
            *within, last = name.split(".")
            owner = getattr(sys.modules[module], within[0], None) if within else sys.modules[module]
            if (function := getattr(owner, last, None)) and not hasattr(function, "is_announcing"):
                setattr(owner, last, _announcing(function, position=int(last == "__init__")))


@dataclass
class Read:
    fingerprint: str
    readers: set[str] = field(default_factory=set)  # the files of the code that was running
    stages: set[int] = field(default_factory=set)  # of the trial, in which it was opened
    written_at: int | None = None  # if that was as the trial got going, and so perhaps by its simulator


def _frames(frame: FrameType | None) -> list[tuple[str, str]]:
    """The module and the file of each, from the innermost."""
    found = []
    while frame and frame.f_code.co_name not in _NOT_FOR_THE_CALLER:
        found.append((frame.f_globals.get("__name__") or "", file_running(frame)))
        frame = frame.f_back
    return found


def _paths_in(event: str, arguments: tuple[Any, ...]) -> list[Any]:
    match event:
        case "subprocess.Popen":
            program, words, folder, _ = arguments
            return [shutil.which(program) or program, *(Path(folder or "", word) for word in words[1:])]
        case "os.listdir" | "os.walk":
            return [Path(arguments[0], "*" if event == "os.listdir" else "**/*")]
        case "pathlib.Path.glob" | "pathlib.Path.rglob":
            return [Path(arguments[0], "**" * event.endswith("rglob"), arguments[1])]
        case _ if event == COMPILED_READ and Path(arguments[0]).is_dir():
            return [Path(arguments[0], "**/*"), *Path(arguments[0]).rglob("*")]
    return [arguments[0]]


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


class OpenedFiles:
    """Those of the trial that this process is on."""

    def __init__(self) -> None:
        #: What earlier trials and imports read only once. It may be in a cache, from which a later trial takes it.
        self._held: dict[Path, Read] = {}
        self._own: dict[Path, Read] = {}
        self._listening = self._hooked = False
        self.begin_trial()

    def listen(self, on: bool) -> None:
        """The hook cannot be removed, and slows every audit event a little, so it is added only once it is needed."""
        self._listening = on
        if on and not self._hooked:
            self._hooked = True
            sys.addaudithook(self._on_event)

    def begin_trial(self) -> None:
        self._held = {path: read for path, read in self._all().items() if len(read.stages) == 1 and read.readers}
        self._own, self._stage, self._began = {}, 0, time.time_ns()
        self._written: set[Path] = set()
        self._thread = threading.get_ident()

    def begin_stage(self) -> None:
        """Call it before the environment is made anew. A file that is then read again is in no cache."""
        self._stage += 1

    def _readers(self, event: str) -> set[str]:
        """A pool's thread reads for the code that waits on it."""
        frames = _frames(sys._getframe())
        if event in _LISTING:  # libraries list folders for ends of their own, as when they look for plugins
            frames = [frame for frame in frames if frame[0].partition("._")[0] not in _LISTERS][:1]
        elif any(module in _POOLS for module, _ in frames):
            frames += _frames(sys._current_frames().get(self._thread))
        return {file for module, file in frames if is_live(file) or not (module == MAIN or is_library(module))}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (self._listening and (event in _OPENING or event in _LISTING) and (readers := self._readers(event))):
            return
        with contextlib.suppress(OSError, TypeError, ValueError):  # it is no path, as a file's number is not
            for path in (Path(os.fsdecode(file)).absolute() for file in _paths_in(event, arguments)):
                if event == "open" and arguments[2] & _WRITING:
                    self._written.add(path)
                elif not (is_installed(str(path)) or str(path).startswith(_PYTHONS_OWN)):
                    self.note(path, readers)

    def note(self, path: Path, readers: set[str]) -> None:
        if path.suffix == ".pyc":
            path = Path(importlib.util.source_from_cache(str(path)))
        if path in self._written or not (now := file_fingerprint(path)):
            return
        if path not in self._own:
            self._own[path] = Read(now)
            self._suspect(path)
        read = self._own[path]
        read.fingerprint = now if read.fingerprint == now else MIXED
        read.readers |= readers
        read.stages.add(self._stage)

    def _suspect(self, path: Path) -> None:
        if (modified := _modified(path)) > self._began:
            self._own[path].written_at = modified

    def got_going(self) -> None:
        """Call it after a trial's first iteration."""
        for path in list(self._own):
            self._suspect(path)

    def inputs(self) -> list[tuple[Path, Read]]:
        """All but the outputs: what Python wrote, and what changed as the trial got going and then changed again.

        A list of files counts if something in its folder was read, and nothing that it matches was written.
        """
        for path, read in list(self._own.items()):
            if path in self._written or read.written_at not in (None, _modified(path)):
                self._written.add(path)
                del self._own[path]
        found = {path: read for path, read in self._all().items() if path not in self._written}
        patterns = {path for path in found if "*" in str(path)}
        folders = {
            each for parent in {path.parent for path in found.keys() - patterns} for each in (parent, *parent.parents)
        }
        written = list(map(str, self._written))
        for pattern in patterns:
            if folder_of(pattern) not in folders or fnmatch.filter(written, str(pattern).replace("**/", "")):
                del found[pattern]
        return list(found.items())

    def _all(self) -> dict[Path, Read]:
        found = self._held | self._own
        for path in self._held.keys() & self._own.keys():
            held, own = self._held[path], self._own[path]
            if len(own.stages) == 1 or not held.readers <= own.readers:  # so the earlier content may still be in use
                same = held.fingerprint == own.fingerprint
                found[path] = Read(own.fingerprint if same else MIXED, held.readers | own.readers, held.stages)
        return found


@functools.cache
def watched_files() -> OpenedFiles:
    return OpenedFiles()
