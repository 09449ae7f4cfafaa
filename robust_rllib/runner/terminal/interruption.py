"""Stopping a run without losing work."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

from rich.console import Console


class Interruption:
    """Once requested, the running trials checkpoint and stop."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.requested = False

    def request(self, reason: str) -> None:
        if not self.requested:
            self.requested = True
            self._console.print(f"Stopping: {reason}")

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM requests it, and a second signal ends the trials at once."""

        def on_signal(number: int, frame: Any) -> None:
            if self.requested:
                raise KeyboardInterrupt
            self.request(
                "each running trial finishes its iteration and saves a checkpoint. A second signal ends them at once."
            )

        previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
