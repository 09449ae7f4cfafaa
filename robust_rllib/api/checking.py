"""Trying an experiment's environments before anything trains."""

from rich.console import Console

from robust_rllib.reporting.text import plain
from robust_rllib.runner.environment_check import Settle, check_environments
from robust_rllib.runner.preflight import doubts
from robust_rllib.runner.tables import print_warning
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell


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
