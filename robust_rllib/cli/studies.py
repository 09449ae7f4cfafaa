"""The commands that check, plan, report and mirror experiments."""

import json
from collections.abc import Mapping
from dataclasses import asdict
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
    updating_mlflow,
)
from robust_rllib.errors import InputError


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
    from robust_rllib.api.checking import print_check
    from robust_rllib.runner.environment_check import settled_in
    from robust_rllib.runner.preflight import preflight
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.plan import representatives
    from robust_rllib.store.store import Store

    loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
    preflight(loaded, store := Store(storage))
    if not print_check(console, loaded, representatives(loaded), settled_in(store, loaded, trains=False), in_full=True):
        raise InputError("an environment failed its check. The problem is above.")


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
    from robust_rllib.reporting.caveats import outdated_notes
    from robust_rllib.reporting.learners import choice_texts
    from robust_rllib.reporting.text import counted, number
    from robust_rllib.runner.cost import CostModel, workload
    from robust_rllib.runner.preflight import choice_for, doubts, preflight, resolved
    from robust_rllib.runner.tables import print_problems, print_questions, print_warning
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.plan import Plan, representatives
    from robust_rllib.store.store import Store

    loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
    preflight(loaded, store := Store(storage))
    state = Plan(loaded, store)
    counts = workload(state, CostModel(state.records, store, resolved))
    chosen = [(cell, choice) for cell in representatives(loaded) if (choice := choice_for(cell.setting))]
    if as_json:
        errors = {key: failure.message for key, failure in state.failures.items()} | state.damaged
        learners = {"recommended": [{"labels": cell.labels} | choice.keys for cell, choice in chosen]} if chosen else {}
        print(json.dumps({"name": loaded.name, **asdict(counts), "errors": errors} | learners))
        return
    stopped = f", {counts.stopped:,} stopped early" if counts.stopped else ""
    outdated = f" ({counts.outdated:,} outdated)" if counts.outdated else ""
    console.print(
        f"{loaded.name}: {counted(counts.trials, 'trial')}: {counts.finished:,} finished{outdated}{stopped}, "
        f"{counts.remaining:,} remaining, of which {counts.begun:,} have a checkpoint and {counts.failed:,} failed."
    )
    console.print(f"About {number(counts.cpu_hours)} CPU-hours remain, going by {counts.estimated_from}.")
    if search := loaded.document.search:
        console.print(f"Each winner is then confirmed on {search.confirm_seeds} fresh seeds.")
    for text in choice_texts((cell.setting, choice) for cell, choice in chosen):
        console.print(text)
    for note in outdated_notes(state):
        console.print(f"Note: {note}")
    for doubt in doubts(loaded):
        print_warning(console, doubt)
    print_problems(console, state)
    print_questions(console, state, state.waiting)


@app.command()
def report(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write tables and figures of the finished trials to STORAGE/reports/NAME/."""
    from robust_rllib.reporting.writer import write_report
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.plan import Plan
    from robust_rllib.store.store import Store

    loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
    page, contents = write_report(Plan(loaded, Store(storage)))
    for alarm in contents.alarms:
        console.print(alarm, style="bold red")
    for finding in contents.findings:
        console.print(finding.verdict, style="bold")
        for detail in finding.details:
            console.print(f"  {detail}")
    for line in (contents.setup, *contents.learners, *contents.best_trials):
        console.print(line)
    for caveat in contents.caveats:
        console.print(f"Note: {caveat}")
    console.print(f"Report: {page}")


@app.command()
def sync(storage: Storage = DEFAULT_STORAGE, tracking_uri: TrackingUri = None) -> None:
    """Bring MLflow up to date with the store."""
    from robust_rllib.store.store import Store
    from robust_rllib.tracking.server import Server
    from robust_rllib.tracking.sync import sync_study

    store = Store(storage)
    server = Server.choose(tracking_uri, store)
    if not store.studies():
        raise InputError(f"{store.files.path()} holds no experiment. Run one first, or give its --storage.")
    problems = []
    for study in store.studies():
        with updating_mlflow(server.describe):
            updated, damaged = sync_study(server, store, study)
        console.print(f"{study}: {updated:,} trials updated.")
        problems += damaged
    for line in (*problems, *server.how_to_open()):
        console.print(line)
    raise typer.Exit(1 if problems else 0)
