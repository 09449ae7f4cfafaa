"""The command that trains."""

from typing import Annotated, Literal

import typer

from robust_rllib.cli.app import (
    DEFAULT_STORAGE,
    Address,
    ExperimentName,
    Only,
    Seeds,
    Sets,
    Storage,
    TrackingUri,
    app,
    console,
)
from robust_rllib.errors import UnfinishedError

#: The exit status of a `run` in which nothing went wrong, and all that is left needs a person's answers.
WAITING_STATUS = 3


@app.command()
def run(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
    tracking_uri: TrackingUri = None,
    address: Address = None,
    redo: Annotated[
        Literal["outdated", "all"] | None,
        typer.Option(metavar="outdated|all", help="Also train these finished trials again."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Train one of N parts of the grid. I counts from 0.")
    ] = None,
) -> None:
    """Run the trials that are missing, each from its last checkpoint.

    The same command resumes an interrupted run, tries failed trials again and adds seeds. After Ctrl-C or SIGTERM, each
    running trial finishes its iteration and saves a checkpoint. A second signal ends them at once. A trial that crashes
    or stalls is tried again, until three attempts in a row have brought no new checkpoint.

    A local run starts a Ray of its own, which listens on loopback and contacts no outside address.

    The exit status is 0 if every trial finished, and 1 if one failed or was interrupted. It is 2 for bad input, and
    then nothing was trained. It is 3 if all that is left waits for a person's answers.
    """
    from robust_rllib.api.training import SAVED, run

    try:
        run(
            experiment,
            storage,
            seeds=seeds,
            only=only or (),
            sets=sets or (),
            tracking_uri=tracking_uri,
            address=address,
            redo=redo,
            shard=shard,
        )
    except UnfinishedError as error:  # what it says has been printed
        raise typer.Exit(WAITING_STATUS if error.waits_for_answers else 1) from None
    except KeyboardInterrupt as interrupt:
        if interrupt.args != (SAVED,):  # or it has said what is left
            console.print("Interrupted. The same command carries on from the last checkpoints.")
        raise typer.Exit(1) from None
