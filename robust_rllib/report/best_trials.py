"""The trial on each task whose policy `evaluate` and `export` take."""

from dataclasses import dataclass

from robust_rllib.report.caveats import provisos
from robust_rllib.report.diagnoses import estimate_text
from robust_rllib.report.results import ESTIMATED, Outcome, Results, grouped, task_of
from robust_rllib.report.text import number
from robust_rllib.report.winners import Winner
from robust_rllib.store.records import Record

MAX_TASKS = 12


@dataclass(frozen=True)
class BestTrial:
    task: str
    outcome: Outcome
    record: Record
    #: Why the choice may not stand, if it may not.
    provisos: str


def best_trials(results: Results, winners: list[Winner]) -> list[BestTrial]:
    """The best seed of the best cell: the best single trial of all would more often be a lucky one.

    A task whose returns cannot be ranked has none.
    """
    outcomes = [winner.ranking[0] for winner in winners] if results.document.search else results.outcomes
    rivals, found = grouped(results.outcomes, lambda each: task_of(each.setting)), []
    for task, cells in grouped(
        (each for each in outcomes if each.rankable), lambda each: task_of(each.setting)
    ).items():
        cell = max(cells, key=lambda each: each.mean)
        scores = [cell.basis.value_of(record, "return") or 0 for record in cell.records]
        found.append(BestTrial(task, cell, cell.records[scores.index(max(scores))], provisos(rivals[task])))
    return found


def best_trial_notes(results: Results, winners: list[Winner]) -> list[str]:
    found, notes = best_trials(results, winners), []
    for best in found[:MAX_TASKS]:
        record, marks = best.record, ", ".join(results.plan.marks(best.record))
        cell = results.name(best.outcome.cell.labels.items()) or best.outcome.method
        score = f"last policy scored {number(record.score)}"
        if best.outcome.basis.by_checks:
            score = f"{ESTIMATED} is {estimate_text([record])}"
        notes.append(
            f"Best trial{f' on {best.task}' * (len(found) > 1)}: {record.id}, seed {record.seed} of {cell}"
            f"{f' ({marks})' * bool(marks)}, whose {score}."
            + f" That is provisional, since {best.provisos}."
            * bool(best.provisos)
        )
    if len(found) > MAX_TASKS:
        notes.append(f"Other tasks: {len(found) - MAX_TASKS:,}. Choose one with --only.")
    how = "The best trial is the best seed of the best cell, which flatters it. evaluate and export take its id."
    return [*notes, how] if notes else []
