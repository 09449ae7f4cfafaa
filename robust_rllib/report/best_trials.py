"""The trial on each task whose policy `evaluate` and `export` take."""

from dataclasses import dataclass

from robust_rllib.report.results import Outcome, Results, grouped, task_of
from robust_rllib.report.text import number
from robust_rllib.report.winners import Winner
from robust_rllib.store.records import Record

MAX_TASKS = 12


@dataclass(frozen=True)
class BestTrial:
    task: str
    outcome: Outcome
    record: Record


def best_trials(results: Results, winners: list[Winner]) -> list[BestTrial]:
    """The best seed of the best cell: the best single trial of all would more often be a lucky one."""
    outcomes = [winner.ranking[0] for winner in winners] if results.document.search else results.outcomes
    tasks = grouped((each for each in outcomes if each.records), lambda each: task_of(each.setting))
    cells = {task: max(members, key=lambda each: each.mean) for task, members in tasks.items()}
    return [BestTrial(task, cell, max(cell.records, key=lambda record: record.score)) for task, cell in cells.items()]


def best_trial_notes(results: Results, winners: list[Winner]) -> list[str]:
    found, notes = best_trials(results, winners), []
    for best in found[:MAX_TASKS]:
        record, marks = best.record, ", ".join(results.plan.marks(best.record))
        cell = results.name(best.outcome.cell.labels.items()) or best.outcome.method
        notes.append(
            f"Best trial{f' on {best.task}' * (len(found) > 1)}: {record.id}, seed {record.seed} of {cell}"
            f"{f' ({marks})' * bool(marks)}, whose last policy scored {number(record.score)}."
        )
    if len(found) > MAX_TASKS:
        notes.append(f"Other tasks: {len(found) - MAX_TASKS:,}. Choose one with --only.")
    how = "The best trial is the best seed of the best cell, which flatters it. evaluate and export take its id."
    return [*notes, how] if notes else []
