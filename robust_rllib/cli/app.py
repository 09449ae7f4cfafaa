"""The application, its consoles and the options that commands share."""

import warnings
from typing import Annotated

import typer

from robust_rllib.api.console import new_console
from robust_rllib.errors import ResultWarning
from robust_rllib.version import VERSION

app = typer.Typer(
    help="Reinforcement learning experiments on Ray, for rewards that cannot be trusted.",
    add_completion=False,
    rich_markup_mode=None,  # which wraps the commands' paragraphs to the terminal
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


console, error_console = new_console(), new_console(stderr=True)


def _print_version(asked: bool) -> None:
    if asked:
        console.print(f"robust-rllib {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    warnings.simplefilter("ignore", ResultWarning)


ExperimentName = Annotated[str, typer.Argument(metavar="EXPERIMENT", help="A bundled name or a YAML file.")]
StudyName = Annotated[
    str, typer.Argument(metavar="EXPERIMENT", help="A YAML file, the name of a study in the store, or a bundled name.")
]
Storage = Annotated[str, typer.Option(metavar="DIR|URI", help="Where results are kept.")]
Seeds = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use seeds 0 to N-1 instead of the file's.")]
Only = Annotated[
    list[str] | None, typer.Option(metavar="AXIS=LABEL", help="Keep part of the grid, as in method=DRC. Repeatable.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override a key, as in algorithm.gamma=0.9. Repeatable."),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI", envvar="MLFLOW_TRACKING_URI", help="An MLflow server or database. By default, STORAGE/mlflow.db."
    ),
]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", envvar="RAY_ADDRESS", help="A Ray cluster. By default, a local Ray.")
]
DEFAULT_STORAGE = "results"
