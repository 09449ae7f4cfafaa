"""Trying an experiment's environments before anything trains."""

import os
from collections.abc import Sequence

from rich.console import Console

from robust_rllib.api.console import new_console, without_secrets
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import plain
from robust_rllib.runner.environment_check import Settle, check_environments, settled_in
from robust_rllib.runner.preflight import doubts, preflight
from robust_rllib.runner.tables import print_warning
from robust_rllib.spec.experiment import Experiment, ExperimentLike, load_experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.store.plan import representatives
from robust_rllib.store.store import Store


def print_check(
    console: Console, experiment: Experiment, cells: list[Cell], settle: Settle, *, in_full: bool, local: bool = True
) -> bool:
    """Prints what a few steps of each environment show. Returns whether all were free of faults."""
    for doubt in doubts(experiment):
        print_warning(console, doubt)
    found = check_environments(
        experiment, cells, lambda env: console.print(f"Still checking {plain(env)} ..."), local, settle
    )
    for name, findings in found.items():
        if shown := [finding for finding in findings if in_full or not finding.routine]:
            console.print(name, style="bold")
            console.print("\n".join(f"  {plain(finding.text)}" for finding in shown))
    return not any(finding.fault for findings in found.values() for finding in findings)


@without_secrets()
def check(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> None:
    """Steps each environment briefly, and prints what is wrong with it or will be normalised. It starts no Ray.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys.
        storage: The folder or `s3://` address where the results are kept.
        seeds: The number of seeds, in place of the experiment's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the experiment, as `--set` takes them, such as `"env_steps=4000"`.

    Raises:
        InputError: If the experiment is not valid, or an environment fails its check.

    Example:
        >>> from robust_rllib import check
        >>> check({"base": {"env": "Pendulum-v1", "env_steps": 20_000}})  # doctest: +SKIP
    """
    loaded = load_experiment(experiment, seeds=seeds, only=only, sets=sets)
    preflight(loaded, store := Store(os.fspath(storage)))
    settle = settled_in(store, loaded, trains=False)
    if not print_check(new_console(), loaded, representatives(loaded), settle, in_full=True):
        raise InputError("an environment failed its check. The problem is above.")
