"""The command that audits a log."""

from pathlib import Path
from typing import Annotated, Any

import typer

from robust_rllib.cli.app import app, console
from robust_rllib.errors import InputError, suggest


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
    from robust_rllib.audit.auditing import run_audit
    from robust_rllib.audit.logs.files import open_log
    from robust_rllib.audit.logs.minari_datasets import ROLES
    from robust_rllib.audit.logs.roles import Request
    from robust_rllib.audit.output.folder import PAGE, Folder
    from robust_rllib.audit.output.verdict import summary_of, verdict_lines
    from robust_rllib.audit.to_check import TRUE_REWARD
    from robust_rllib.reporting.text import plain

    log, output = log.expanduser(), output.expanduser()
    given = {
        "reward": reward,
        "observations": observations,
        "actions": actions,
        "next_observations": next_observations,
        "episode": episode,
    }
    roles: Any = (ROLES if log.is_dir() else {}) | {role: value for role, value in given.items() if value}
    if not {"reward", "observations"} <= set(roles):
        raise InputError("name the log's columns, as in --reward reward --observations 'obs_*' --actions 'action_*'.")
    try:
        opened = open_log(log, roles["reward"], skip_lines)
        files = {name: Path(name).expanduser() for name in trusted or () if name not in opened.columns}
        for name, file in files.items():
            if not file.is_file():
                nearest = plain(suggest(name, opened.columns))
                raise InputError(f"--trusted {name} is neither a file nor a column of {opened.name}. {nearest}")
        folder = Folder(output, [log, *files.values()])
        sources = [open_log(files[name], TRUE_REWARD) if name in files else name for name in trusted or ()]
        request = Request(**roles, trusted=sources, trusted_random=trusted_random, missing=missing or (), seed=seed)
        result = run_audit(opened, request)
        folder.write(result, summary := summary_of(result))
    except OSError as error:
        raise InputError(f"{error}. Check that the log is whole and readable, and that --output is writable.") from None
    headline, *others = map(plain, verdict_lines(summary))
    console.print(headline, style="bold")
    console.print("\n".join(others))
    if folder.keeps_list:
        console.print("Note: to_check.csv is kept as you filled it in. Another --output gets further rows to check.")
    console.print(f"Page: {output / PAGE}")
