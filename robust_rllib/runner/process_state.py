"""Putting back what a run changes in its process, which may be a user's notebook."""

import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

#: The loggers that a run silences, each with the level that importing its library gives it.
_SILENCED = {
    "ray": logging.INFO,
    "mlflow": logging.INFO,
    "optuna": logging.INFO,
    "alembic": logging.WARNING,
    "sqlalchemy": logging.WARNING,
    "urllib3": logging.NOTSET,
}
_TAKEN_BY_RAY = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


@contextlib.contextmanager
def variables(changes: Mapping[str, str]) -> Iterator[None]:
    """Sets these for the block. After it, every environment variable is as it was."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextlib.contextmanager
def handlers(changes: Mapping[signal.Signals, Callable[[int, Any], Any]]) -> Iterator[None]:
    """Handles these signals in the block, and then undoes what Ray installed too. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in _TAKEN_BY_RAY}
    try:
        for number, handler in changes.items():
            signal.signal(number, handler)
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextlib.contextmanager
def log_levels() -> Iterator[None]:
    before = {name: logging.getLogger(name).level for name in _SILENCED}
    before |= {name: level for name, level in _SILENCED.items() if name not in sys.modules and not before[name]}
    try:
        yield
    finally:
        for name, level in before.items():
            if name in sys.modules:
                logging.getLogger(name).setLevel(level)
