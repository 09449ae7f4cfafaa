"""The command with which a person answers the trials' questions."""

from pathlib import Path
from typing import Annotated

import typer

from robust_rllib.cli.app import DEFAULT_STORAGE, ExperimentName, Only, Seeds, Sets, Storage, app, console
from robust_rllib.errors import InputError


@app.command()
def review(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="The page's port. By default, any that is free.")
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
    """Answer the questions of trials that have a budget of checks, on a page or through a CSV file.

    The page listens on 127.0.0.1 alone and has no password, so anyone who is logged in to the machine can use it. From
    another machine, give --port 8000 and open a tunnel with `ssh -L 8000:127.0.0.1:8000 HOST`.

    In an exported file, write a number, yes, no or skip in the column `answer`, and save it as CSV in UTF-8. You may
    sort or delete rows, and add columns. The whole file is checked before any answer is stored. To change a stored
    answer, write the old one in a column named `replaces`.
    """
    from robust_rllib.environments.video import prepare_headless_rendering

    prepare_headless_rendering()
    from robust_rllib.reporting.text import plain
    from robust_rllib.review.command import review
    from robust_rllib.store.experiments import trusted_experiment
    from robust_rllib.store.store import Store

    def say(*lines: str) -> None:
        console.print("\n".join(map(plain, lines)))

    if port is not None and (export or answers):
        raise InputError("--port is the page's, and --export and --answers serve no page. Leave it out.")
    loaded = trusted_experiment(experiment, store := Store(storage), seeds, only or (), sets or ())
    review(loaded, store, storage, say, port=port, export=export, answers=answers, reviewer=reviewer)
