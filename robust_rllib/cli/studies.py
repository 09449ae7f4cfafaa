"""The commands that check, plan, report, bundle and mirror experiments."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from robust_rllib.cli.app import (
    DEFAULT_STORAGE,
    ExperimentName,
    Only,
    Seeds,
    Sets,
    Storage,
    StudyName,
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
    """Step each environment briefly, and say what is wrong or will be normalised.

    It takes 200 random steps in each, or as many as fit in five seconds, and holds them to Gymnasium's contract. `run`
    makes the same check first.
    """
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
    """Validate an experiment, count its trials and estimate their cost.

    It starts neither Ray nor MLflow. It prints any recommended learner as lines to paste, and lists the failed and the
    outdated trials. With an empty store, the cost is only a rough guide.
    """
    from robust_rllib.api.planning import plan

    planned = plan(experiment, storage, seeds=seeds, only=only or (), sets=sets or ())
    if as_json:
        print(json.dumps(planned.summary))
    else:
        planned.show(console)


@app.command()
def report(
    experiment: StudyName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write tables and figures of the finished trials to STORAGE/reports/NAME/.

    It reads the store alone, and works on a half-finished study. A name stands for the experiment that was last run
    under it, with all the seeds that were run. With a file, give the --seeds, --only and --set that you gave to `run`.
    """
    from robust_rllib.api.reports import report

    report(experiment, storage, seeds=seeds, only=only or (), sets=sets or ()).show(console)


@app.command()
def bundle(
    experiment: StudyName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A zip file. By default, NAME.zip here.")
    ] = None,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write one file with which someone else can read the results, and train them again.

    It holds the report, each trial's record, curve and policy, any answers with their reviewers' names, the experiment,
    your modules, data files of up to 100 MB, and the libraries' versions. Checkpoints, tracebacks and MLflow stay
    behind.

    Secrets and this machine's folders are masked, which gives a trial that names such a folder a new id. A secret is
    known by its name or its form, so read the printed list of files before you send it.
    """
    from robust_rllib.api.bundles import bundle

    bundle(experiment, storage, output=output, seeds=seeds, only=only or (), sets=sets or ()).show(console)


@app.command()
def sync(storage: Storage = DEFAULT_STORAGE, tracking_uri: TrackingUri = None) -> None:
    """Bring MLflow up to date with the store.

    MLflow is only a view, so `run` trains on while it is down. Use this to fill a new server, to rebuild a deleted
    database, and after you have moved or copied a store.

    A run whose result has changed is replaced, and its heir keeps what you added to it. The store's own mlflow.db is
    backed up and upgraded when MLflow is. Any other database is left as it is: back it up, and run `mlflow db upgrade
    URI`.
    """
    from robust_rllib.api.mirroring import sync

    synced = sync(storage, tracking_uri=tracking_uri)
    synced.show(console)
    raise typer.Exit(1 if synced.problems else 0)
