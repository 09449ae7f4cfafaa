"""The commands that check, plan, run, report and mirror experiments."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from robust_rllib.cli.app import (
    DEFAULT_STORAGE,
    Address,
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

if TYPE_CHECKING:
    from robust_rllib.runner.environment_check import Settle
    from robust_rllib.spec.experiment import Experiment
    from robust_rllib.spec.grid import Cell

#: The exit status of a `run` in which nothing went wrong, and all that is left needs a person's answers.
WAITING_STATUS = 3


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


def _print_doubts(experiment: "Experiment") -> None:
    from robust_rllib.runner.preflight import doubts
    from robust_rllib.runner.tables import print_warning

    for doubt in doubts(experiment):
        print_warning(console, doubt)


def _check(
    experiment: "Experiment", cells: "list[Cell]", settle: "Settle", *, in_full: bool, local: bool = True
) -> bool:
    """Prints what a few steps of each environment show. Returns whether all were free of faults."""
    from robust_rllib.reporting.text import plain
    from robust_rllib.runner.environment_check import check_environments

    _print_doubts(experiment)
    found = check_environments(
        experiment, cells, lambda env: console.print(f"Still checking {plain(env)} ..."), local, settle
    )
    for name, findings in found.items():
        if shown := [finding for finding in findings if in_full or not finding.routine]:
            console.print(name, style="bold")
            console.print("\n".join(f"  {plain(finding.text)}" for finding in shown))
    return not any(finding.fault for findings in found.values() for finding in findings)


@app.command()
def check(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Step each environment briefly, and say what is wrong or will be normalised."""
    from robust_rllib.runner.environment_check import settled_in
    from robust_rllib.runner.preflight import preflight
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.plan import representatives
    from robust_rllib.store.store import Store

    loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
    preflight(loaded, store := Store(storage))
    if not _check(loaded, representatives(loaded), settled_in(store, loaded, trains=False), in_full=True):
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
    from robust_rllib.runner.preflight import choice_for, preflight, resolved
    from robust_rllib.runner.tables import print_problems, print_questions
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
    _print_doubts(loaded)
    print_problems(console, state)
    print_questions(console, state, state.waiting)


@app.command()
def run(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
    tracking_uri: TrackingUri = None,
    address: Address = None,
    redo: Annotated[
        Literal["outdated", "all"] | None, typer.Option(help="Also train these finished trials again.")
    ] = None,
) -> None:
    """Run the trials that are missing, each from its last checkpoint."""
    from robust_rllib.runner.cluster import configure_ray, is_local, refuse_temporary_paths
    from robust_rllib.runner.environment_check import cells_to_train, settled_in
    from robust_rllib.runner.preflight import preflight
    from robust_rllib.runner.python_warnings import WarningFilter
    from robust_rllib.runner.study import RunCommand
    from robust_rllib.runner.tables import print_warning
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.redo import Scope
    from robust_rllib.store.store import Store
    from robust_rllib.tracking.server import Server

    refuse_temporary_paths(storage, tracking_uri)
    configure_ray(address)
    WarningFilter(lambda warning: print_warning(console, str(warning))).catch()
    try:
        loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
        store, scope = Store(storage), Scope(redo) if redo else None
        preflight(loaded, store)
        server = Server.choose(tracking_uri, store)
        settle = settled_in(store, loaded, trains=True, redo=scope)
        _check(loaded, cells_to_train(loaded, store, scope), settle, in_full=False, local=is_local(address))
        command = RunCommand(store, server, address, console, scope)
        status = 0 if command.run(loaded) else WAITING_STATUS if command.only_waits else 1
    except KeyboardInterrupt:
        console.print("Interrupted. The same command carries on from the last checkpoints.")
        status = 1
    raise typer.Exit(status)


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
