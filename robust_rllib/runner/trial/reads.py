"""Which files the user's code reads, as Python's audit events show it."""

import contextlib
import functools
import importlib.util
import os
import shutil
import sys
import sysconfig
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from robust_rllib.runner.trial.imports import is_installed
from robust_rllib.spec.user_code import file_fingerprint, is_library
from robust_rllib.store.origin import MIXED

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PYTHONS_OWN = (sysconfig.get_path("stdlib"), str(Path(sys.executable).absolute()))
#: These functions read a file to import it, to quote it or to fingerprint it. Their callers never see its content.
_NOT_FOR_THE_CALLER = ("_find_and_load", "updatecache", "file_fingerprint")


@dataclass
class Read:
    fingerprint: str
    readers: set[str] = field(default_factory=set)  # the files of the code that was running
    stages: set[int] = field(default_factory=set)  # of the trial, in which it was opened
    written_at: int | None = None  # if that was as the trial got going, and so perhaps by its simulator


def _readers() -> set[str]:
    found: set[str] = set()
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name not in _NOT_FOR_THE_CALLER:
        if (module := frame.f_globals.get("__name__") or "") != "__main__" and not is_library(module):
            found.add(frame.f_globals.get("__file__", ""))
        frame = frame.f_back
    return found


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


class Reads:
    """Those of the trial that this process is on."""

    def __init__(self) -> None:
        #: What earlier trials and imports read only once. It may be in a cache, from which a later trial takes it.
        self._held: dict[Path, Read] = {}
        self._own: dict[Path, Read] = {}
        self._listening = False
        self.begin_trial()

    def listen(self) -> None:
        """It cannot be undone, and slows every audit event a little."""
        if not self._listening:
            self._listening = True
            sys.addaudithook(self._on_event)

    def begin_trial(self) -> None:
        self._held = {path: read for path, read in self._all().items() if len(read.stages) == 1 and read.readers}
        self._own, self._stage, self._began = {}, 0, time.time_ns()
        self._written: set[Path] = set()

    def begin_stage(self) -> None:
        """Call it before the environment is made anew. A file that is then read again is in no cache."""
        self._stage += 1

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "sqlite3.connect", "ctypes.dlopen", "subprocess.Popen"):
            return
        if not (readers := _readers()):
            return
        with contextlib.suppress(OSError, TypeError, ValueError):  # it is no path, as a file's number is not
            files = [arguments[0]]
            if event == "subprocess.Popen":
                program, words, folder, _ = arguments
                files = [shutil.which(program) or program, *(Path(folder or "", word) for word in words[1:])]
            for path in (Path(os.fsdecode(file)).absolute() for file in files):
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
        """All but the outputs: what Python wrote, and what changed as the trial got going and then changed again."""
        for path, read in list(self._own.items()):
            if path in self._written or read.written_at not in (None, _modified(path)):
                self._written.add(path)
                del self._own[path]
        return [(path, read) for path, read in self._all().items() if path not in self._written]

    def _all(self) -> dict[Path, Read]:
        found = self._held | self._own
        for path in self._held.keys() & self._own.keys():
            held, own = self._held[path], self._own[path]
            if len(own.stages) == 1 or not held.readers <= own.readers:  # so the earlier content may still be in use
                same = held.fingerprint == own.fingerprint
                found[path] = Read(own.fingerprint if same else MIXED, held.readers | own.readers, held.stages)
        return found


@functools.cache
def watched_reads() -> Reads:
    return Reads()
