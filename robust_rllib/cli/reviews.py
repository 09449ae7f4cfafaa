"""The command with which a person answers the trials' questions."""

import contextlib
import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from robust_rllib.cli.app import DEFAULT_STORAGE, ExperimentName, Only, Seeds, Sets, Storage, app, console
from robust_rllib.errors import InputError

_PROGRESS_EVERY = 20  # pictures


def _login_name() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have none
        return getpass.getuser()
    return "unknown"


@app.command()
def review(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Of the page. By default, any that is free.")
    ] = None,
    export: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the open questions to a CSV file.")] = None,
    answers: Annotated[Path | None, typer.Option(metavar="FILE", help="Store the answers in such a file.")] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who answers. By default, your login name.")
    ] = None,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Answer the questions of trials that have a budget of checks, on a page or through a CSV file."""
    from robust_rllib.environments.video import prepare_headless_rendering

    prepare_headless_rendering()
    from robust_rllib.reporting.text import plain
    from robust_rllib.review.inbox import Inbox
    from robust_rllib.review.server import serve
    from robust_rllib.review.sheets import export_questions, import_answers
    from robust_rllib.store.experiments import trusted_experiment
    from robust_rllib.store.plan import import_folders
    from robust_rllib.store.store import Store

    if port is not None and (export or answers):
        raise InputError("--port is the page's, and --export and --answers serve no page. Leave it out.")
    loaded = trusted_experiment(experiment, store := Store(storage), seeds, only or (), sets or ())
    sys.path += [folder for folder in import_folders(loaded) if folder not in sys.path]
    inbox, reviewer = Inbox(loaded, store, storage), reviewer or _login_name()

    def say(*lines: str) -> None:
        console.print("\n".join(map(plain, lines)))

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
