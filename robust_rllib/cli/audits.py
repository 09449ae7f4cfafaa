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
    observations: Annotated[
        list[str] | None, _repeatable("GLOB", "The observations' columns, as 'obs_*' or a,b.")
    ] = None,
    actions: Annotated[list[str] | None, _repeatable("GLOB", "The actions' columns, if there are any.")] = None,
    next_observations: Annotated[
        list[str] | None, _repeatable("GLOB", "By default, the following row stands in.")
    ] = None,
    episode: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names each row's episode.")
    ] = None,
    trusted: Annotated[list[str] | None, _repeatable("COL|FILE", "True rewards, or a filled-in to_check.csv.")] = None,
    trusted_random: Annotated[
        bool, typer.Option("--trusted-random", help="The trusted column is a random sample of the rows.")
    ] = False,
    missing: Annotated[list[str] | None, _repeatable("VALUE", "Marks a missing value, in place of -9999 etc.")] = None,
    skip_lines: Annotated[
        int, typer.Option(metavar="N", min=0, max=10**6, help="How many lines stand above a CSV log's header.")
    ] = 0,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="It fixes the models and the rows to check.")] = 0,
) -> None:
    """Find and correct the faults in a logged reward. Needs neither Ray nor an experiment file.

    A log has a row for each step, and needs 500 rows. A CSV file is in UTF-8, with commas, semicolons, tabs or bars,
    and with decimal points or commas. It may be compressed as .gz, .bz2, .xz, .zst or .zip. In Parquet and .npz files,
    an input's cells may be lists of numbers. A Minari dataset's folder needs no column options, but does need the extra
    `minari`.

    Text among the inputs is read as categories, up to 500 in a column. Empty cells, NA, NaN, null, None and sizes from
    10^30 are missing values. So is a usual marker such as -9999, if it stands well apart from its column's other
    values. An input that repeats the reward is refused, since it would vouch for every reading.

    The limits are 10 million rows, 5,000 columns, 200 million values, 5 GB once unpacked, 2 million characters in a
    line, and 2,000 inputs, counting each category.

    An audit replaces only those files that an earlier audit wrote and nobody has edited. The exit status is 0 whatever
    the verdict, and 2 for bad input.
    """
    from robust_rllib.audit.command import audit_file
    from robust_rllib.audit.logs.roles import Request
    from robust_rllib.reporting.text import plain

    inputs = (observations or (), actions or (), next_observations or ())
    request = Request(reward or "", *inputs, episode, trusted or (), trusted_random, missing or (), seed)
    headline, *others = map(plain, audit_file(log.expanduser(), output.expanduser(), request, skip_lines))
    console.print(headline, style="bold")
    console.print("\n".join(others))
