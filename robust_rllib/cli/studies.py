"""The commands that check, plan, report and mirror experiments."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

from robust_rllib.cli.app import (
    DEFAULT_STORAGE,
    ExperimentName,
    Only,
    Seeds,
    Sets,
    Storage,
    TrackingUri,
    app,
    console,
)


@app.command("list")
def list_names() -> None:
    """List the bundled experiments, algorithms, networks, perturbations and correctors."""
    from robust_rllib.spec.algorithms import ALGORITHMS, NETWORKS
    from robust_rllib.spec.correctors import CORRECTORS
    from robust_rllib.spec.experiment_file import bundled_experiments, summary_of
    from robust_rllib.spec.part import Part
    from robust_rllib.spec.perturbations import PERTURBATIONS

    sections = {"Experiments": {name: summary_of(path) for name, path in bundled_experiments().items()}}
    tables: dict[str, Mapping[str, Part]] = {
        "Algorithms": ALGORITHMS,
        "Networks": NETWORKS,
        "Perturbations": PERTURBATIONS,
        "Correctors": CORRECTORS,
    }
    for title, table in tables.items():
        sections[title] = {name: row.label for name, row in table.items()}
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in sections.items():
        console.print(title, style="bold")
        for name, summary in entries.items():
            console.print(f"  {name:<{width}}  {summary}")


@app.command()
def check(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Step each environment briefly, and say what is wrong or will be normalised."""
    from robust_rllib.api.checking import check

    check(experiment, storage, seeds=seeds, only=only or (), sets=sets or ())


@app.command()
def plan(
    experiment: ExperimentName,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Validate an experiment, count its trials and estimate their cost."""
    from robust_rllib.api.planning import plan

    planned = plan(experiment, storage, seeds=seeds, only=only or (), sets=sets or ())
    if as_json:
        print(json.dumps(planned.summary))
    else:
        planned.show(console)


@app.command()
def report(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write tables and figures of the finished trials to STORAGE/reports/NAME/."""
    from robust_rllib.api.reports import report

    report(experiment, storage, seeds=seeds, only=only or (), sets=sets or ()).show(console)


@app.command()
def sync(storage: Storage = DEFAULT_STORAGE, tracking_uri: TrackingUri = None) -> None:
    """Bring MLflow up to date with the store."""
    from robust_rllib.api.mirroring import sync

    synced = sync(storage, tracking_uri=tracking_uri)
    synced.show(console)
    raise typer.Exit(1 if synced.problems else 0)
