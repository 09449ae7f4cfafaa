"""The trials that are committed in docs/results/, a CSV for each experiment."""

import csv
import statistics
from pathlib import Path

from robust_rllib.reporting.dataframes import MARKS, trial_rows
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.store.outdated import Origin
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import OUTDATED

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "docs" / "results"
EXPERIMENTS = [
    "headline",
    "mujoco-gcm-short",
    "laptop-cartpole-averaged",
    "laptop-pendulum",
    "laptop-ader",
    "hopper-td3",
]
REVISIONS = "trial.revisions"  # of the parts that computed it, from which its mark follows


def experiment_of(name):
    return load_experiment(name if name in bundled_experiments() else str(ROOT / f"benchmarks/learning/{name}.yaml"))


def rows_of(name):
    if not (path := FOLDER / f"{name}.csv").exists():
        return []
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _marked(row, setting):
    revisions = {part: int(number) for part, number in (each.split("=") for each in row[REVISIONS].split())}
    others = [mark for mark in (row.get(MARKS) or "").split(", ") if mark not in ("", OUTDATED)]
    outdated = Origin(revisions=revisions).why_outdated(setting.to_dict(), {})
    return row | {MARKS: ", ".join([OUTDATED] * bool(outdated) + others)}


def _trials(name):
    experiment = experiment_of(name)
    return {trial.id: trial for cell in experiment.cells for trial in cell.trials(experiment.seeds)}


def committed(name, added=()):
    """An experiment's rows by trial, in its order, and marked as today's code would mark them."""
    trials, rows = _trials(name), {row["trial_id"]: row for row in (*rows_of(name), *added)}
    if unknown := rows.keys() - trials.keys():
        raise SystemExit(f"{name} no longer has {len(unknown)} of the trials in its CSV. Run it again.")
    return {key: _marked(rows[key], trial.setting) for key, trial in trials.items() if key in rows}


def collect(name, stores):
    """Adds the stores' finished trials to the CSV, so that an experiment can be run in parts, on several machines."""
    added = []
    for plan in (Plan(experiment_of(name), store) for store in stores):
        for row in trial_rows(plan):
            revisions = plan.records[row["trial_id"]].origin.revisions
            # Six digits are more than a return can claim, and keep the files small.
            row |= {key: float(f"{value:.6g}") for key, value in row.items() if isinstance(value, float)}
            added.append(row | {REVISIONS: " ".join(f"{part}={number}" for part, number in revisions.items())})
    if rows := committed(name, added).values():
        with (FOLDER / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def measured(name):
    """Each cell that has all its seeds, with its rows of the CSV."""
    experiment, rows = experiment_of(name), committed(name)
    cells = [(cell, [rows.get(trial.id) for trial in cell.trials(experiment.seeds)]) for cell in experiment.cells]
    return [(cell, found) for cell, found in cells if all(found)]


def column(rows, name):
    return [float(row[name]) if row[name] else None for row in rows]


def mean_of(rows, name="return"):
    return statistics.fmean(column(rows, name))


def outdated_mark(rows):
    return " \N{DOUBLE DAGGER}" * any(OUTDATED in row[MARKS] for row in rows)


def markdown(rows):
    header, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])
