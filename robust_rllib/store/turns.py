"""Taking turns among processes that share a store's folder, perhaps over a network whose locks do not work.

A turn is a file that its holder keeps touching. If that stops, the next in line takes over, so a process that is
killed holds up the others only briefly. S3 has no such files, and there every process goes ahead at once.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterator

from filelock import SoftFileLease, Timeout

from robust_rllib.store.files import Files

LEASE_SECONDS = 90  # NFS may show a file as it was a minute ago
_FOLDER = "running"
_POLL_SECONDS = 0.5


@contextlib.contextmanager
def turn(files: Files, name: str, gives_up: Callable[[], bool], patient: bool = True) -> Iterator[bool]:
    """Gives whether this process has the turn. Unless `patient`, it waits only to see that the holder is alive."""
    if not files.folder:
        yield True
        return
    lease = SoftFileLease(
        files.path(f"{_FOLDER}/{name}.turn"), lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 18
    )
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Timeout):
            patience = -1 if patient else LEASE_SECONDS * 1.1
            stack.enter_context(lease.acquire(patience, _POLL_SECONDS, cancel_check=gives_up))
        yield lease.is_locked


def do_for_all(files: Files, task: str, work: Callable[[], bool], gives_up: Callable[[], bool]) -> bool:
    """Sees to it that `work` is done once from now on: by this process, or by another that has the same `task`.

    One process works at a time, whatever its task. `work` returns whether it succeeded, and this whether it was called.
    """
    files.write(request := f"{_FOLDER}/{task}-{uuid.uuid4().hex}", b"")
    try:
        with turn(files, "publishing", lambda: gives_up() or not files.exists(request)) as has_turn:
            if not (has_turn and files.exists(request)):
                return False
            waiting = files.names(_FOLDER, rf"{task}-\w+")
            for name in waiting if work() else ():
                files.delete(f"{_FOLDER}/{name}")
            return True
    finally:
        files.delete(request)
