"""What `robust-rllib review` does."""

import contextlib
import getpass
import sys
from collections.abc import Callable
from pathlib import Path

from robust_rllib.review.inbox import Inbox
from robust_rllib.review.server import serve
from robust_rllib.review.sheets import export_questions, import_answers
from robust_rllib.spec.experiment import Experiment
from robust_rllib.store.plan import import_folders
from robust_rllib.store.store import Store

_PROGRESS_EVERY = 20  # pictures


def _login_name() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have none
        return getpass.getuser()
    return "unknown"


def review(
    experiment: Experiment,
    store: Store,
    storage: str,
    say: Callable[..., None],
    *,
    port: int | None,
    export: Path | None,
    answers: Path | None,
    reviewer: str | None,
) -> None:
    """Stores `answers` and writes `export`, or else serves the page. `say` prints lines, and `storage` is as typed."""
    sys.path += [folder for folder in import_folders(experiment) if folder not in sys.path]
    inbox, reviewer = Inbox(experiment, store, storage), reviewer or _login_name()

    def say_what_is_left() -> None:
        status = inbox.status(inbox.items())
        say(*(f"Warning: {problem}" for problem in inbox.problems), *status)

    def progress(done: int, count: int) -> None:
        if done % _PROGRESS_EVERY == 0:
            say(f"Drew {done:,} of {count:,} pictures ...")

    if inbox.some_answer_themselves:
        say("Note: the trials that know their true reward answer for themselves, and have nothing to review.")
    if answers:
        say(import_answers(inbox, answers.expanduser(), reviewer))
    say_what_is_left()
    if export:
        say(*export_questions(inbox, export.expanduser(), progress))
    if not (answers or export):
        with contextlib.suppress(KeyboardInterrupt):
            serve(inbox, reviewer, port or 0, lambda url: say(f"Open {url} in a browser. Ctrl-C stops the page."))
        say_what_is_left()
