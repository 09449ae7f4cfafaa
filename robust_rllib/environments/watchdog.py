"""Stopping a process whose environment has stopped stepping."""

import contextlib
import faulthandler
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

GRACE_SECONDS = 20  # for the exception to get through, before the process is ended
_STANDARD_ERROR = 2


class StallError(Exception):
    """No environment stepped for `stall_seconds`."""


class _Interrupt(BaseException):
    """Not an Exception, which an environment's own retry loop would swallow."""


class _Watch:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._slack = seconds, min(1, seconds / 10)
        self.interrupts = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
        self.due = 0.0

    def wind(self) -> None:
        """Costs more than a fast step, so it is done only once in every `slack` seconds."""
        self.due = time.monotonic() + self._slack
        if self.interrupts:
            signal.setitimer(signal.ITIMER_REAL, self._seconds + self._slack)
        # Compiled code may never return to Python, where signals are handled. This timer needs no Python.
        limit = self._seconds + self._slack + GRACE_SECONDS
        faulthandler.dump_traceback_later(limit, exit=True, file=_STANDARD_ERROR)


_watch: _Watch | None = None


def note_progress() -> None:
    if _watch and time.monotonic() >= _watch.due:
        _watch.wind()


def _interrupt(number: int, frame: FrameType | None) -> None:
    innermost = traceback.extract_stack(frame, limit=1)[0]
    raise _Interrupt(f"{innermost.name} ({innermost.filename}, line {innermost.lineno})")


@contextlib.contextmanager
def watching(seconds: float) -> Iterator[None]:
    """Raises StallError inside the block if `note_progress` is not called for so long."""
    global _watch
    _watch = watch = _Watch(seconds)
    previous = signal.signal(signal.SIGALRM, _interrupt) if watch.interrupts else None
    try:
        watch.wind()
        yield
    except _Interrupt as place:
        raise StallError(
            f"it made no step for {seconds:g} seconds, and was stopped in {place}. "
            "Mend what hangs there, or raise stall_seconds."
        ) from place
    finally:
        _watch = None
        faulthandler.cancel_dump_traceback_later()
        if watch.interrupts:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous or signal.SIG_DFL)
