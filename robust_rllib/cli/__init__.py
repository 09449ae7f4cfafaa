"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import sys

from robust_rllib.cli import audits, policies, reviews, studies, training
from robust_rllib.cli.app import app, error_console
from robust_rllib.errors import InputError

__all__ = ["audits", "main", "policies", "reviews", "studies", "training"]


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Collecting the libraries' objects would take a quarter of their import, and as long again at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="robust-rllib")
    except InputError as error:
        error_console.print(f"Error: {error}")
        sys.exit(2)
    except OSError as error:  # the store has gone away, or is full
        error_console.print(f"Error: {error}. Finished trials are safe: mend that, and run the same command.")
        sys.exit(1)
