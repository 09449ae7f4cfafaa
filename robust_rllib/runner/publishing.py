"""Refreshing a study's report, and its summary run in MLflow."""

from rich.console import Console

from robust_rllib.runner.terminal.tables import print_warning
from robust_rllib.store.plan import Plan
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.summary import sync_summary


def publish(plan: Plan, server: Server, mirror: Mirror | None, console: Console) -> None:
    """`mirror` is None where MLflow is behind. The trials are safe whatever happens here."""
    remedy = f"report {plan.experiment.arguments}"
    try:
        from robust_rllib.report.writer import refresh_report  # imports matplotlib

        console.print(f"Report: {refresh_report(plan)}")
        remedy = "sync"
        if mirror:
            sync_summary(mirror, plan.store, plan.experiment.name)
    except Exception as error:
        problem = server.describe(error)
        print_warning(console, f"the summary is not up to date ({problem}). Try `robust-rllib {remedy}`.")
