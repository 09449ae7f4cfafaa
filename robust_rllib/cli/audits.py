"""The command that audits a log."""

from pathlib import Path
from typing import Annotated, Any

import typer

from robust_rllib.cli.app import app, console


def _repeatable(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} Repeatable.")


@app.command()
def audit(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV, Parquet or .npz file, or a Minari folder.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where the page and the tables go.")],
    reward: Annotated[str | None, typer.Option(metavar="COL", help="The reward's column.")] = None,
    observations: Annotated[list[str] | None, _repeatable("GLOB", "Their columns, as 'obs_*' or a,b.")] = None,
    actions: Annotated[list[str] | None, _repeatable("GLOB", "Their columns, if there are any.")] = None,
    next_observations: Annotated[list[str] | None, _repeatable("GLOB", "By default, the following row's.")] = None,
    episode: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names each row's episode.")
    ] = None,
    trusted: Annotated[list[str] | None, _repeatable("COL|FILE", "True rewards, or a filled-in to_check.csv.")] = None,
    trusted_random: Annotated[
        bool, typer.Option("--trusted-random", help="The trusted column is a random sample of the rows.")
    ] = False,
    missing: Annotated[list[str] | None, _repeatable("VALUE", "Marks a missing value, in place of -9999 etc.")] = None,
    skip_lines: Annotated[int, typer.Option(metavar="N", min=0, max=10**6, help="Above a CSV log's header.")] = 0,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Of the models and the rows to check.")] = 0,
) -> None:
    """Find and correct the faults in a logged reward. Needs neither Ray nor an experiment file."""
    from robust_rllib.audit.command import audit_file
    from robust_rllib.audit.logs.roles import Request
    from robust_rllib.reporting.text import plain

    inputs = (observations or (), actions or (), next_observations or ())
    request = Request(reward or "", *inputs, episode, trusted or (), trusted_random, missing or (), seed)
    headline, *others = map(plain, audit_file(log.expanduser(), output.expanduser(), request, skip_lines))
    console.print(headline, style="bold")
    console.print("\n".join(others))
