"""Mutual exclusion between processes that share only the store."""

import contextlib
import random
import time
import uuid
from collections.abc import Iterator

from robust_rllib.store.files import Files

FOLDER = "locks"
ABANDONED_SECONDS = 30  # a lock guards a few small writes, so an older one's holder has died
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.3, 10


@contextlib.contextmanager
def exclusive(files: Files, name: str) -> Iterator[None]:
    """Raises a flag, and lowers it again if another is up. Of two that try at once, at least one sees the other.

    Age is by this process's clock, since nodes' clocks differ.
    """
    first_seen: dict[str, float] = {}
    pause = _FIRST_PAUSE_SECONDS
    while True:
        own = f"{name}.{uuid.uuid4().hex}"
        files.write(f"{FOLDER}/{own}", b"")
        try:
            rivals = [flag for flag in files.names(FOLDER) if flag.rpartition(".")[0] == name and flag != own]
            if not rivals:
                yield
                return
        finally:
            files.delete(f"{FOLDER}/{own}")
        now = time.monotonic()
        for flag in rivals:
            if now - first_seen.setdefault(flag, now) > ABANDONED_SECONDS:
                files.delete(f"{FOLDER}/{flag}")
        time.sleep(random.SystemRandom().uniform(0, pause))  # rivals on one trial share its seed
        pause = min(pause * min(len(rivals), 2), _MAX_PAUSE_SECONDS)  # or in a crowd none would win
