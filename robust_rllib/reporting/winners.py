"""What came first: each search's winner, and the trial on each task whose policy `evaluate` and `export` take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from robust_rllib.reporting.caveats import provisos
from robust_rllib.reporting.checks import final_words
from robust_rllib.reporting.diagnoses import estimate_text
from robust_rllib.reporting.results import ESTIMATED, Outcome, Results, grouped, marks_of, task_of, unfinished_of
from robust_rllib.reporting.text import number
from robust_rllib.spec.grid import Cell
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.ranking import basis_of
from robust_rllib.store.records import Record

MAX_TASKS = 12


@dataclass(frozen=True)
class Winner:
    cell: Cell  # the one that was tuned
    ranking: list[Outcome]  # on the search's seeds: the candidates that can be ranked on all of them, best first
    confirmation: Outcome  # the first of them, on seeds that the search never saw
    settled: bool  # whether no other candidate is still to come


def winners_of(results: Results) -> list[Winner]:
    """Confirmations are looked up by setting and seed, so a winner file left by other options cannot mislead."""
    search, plan = results.document.search, results.plan
    if search is None:
        return []
    rankings = plan.rankings()
    fresh = Plan(plan.on_fresh_seeds([ranked[0].candidate for ranked in rankings if ranked]), plan.store)
    outcome_of = {id(outcome.cell): outcome for outcome in results.outcomes}
    winners = []
    for cell, ranked in zip(plan.own_cells, rankings, strict=True):
        if not ranked:
            continue
        ranking = [outcome_of[id(entry.candidate)] for entry in ranked]
        finished, unfinished = fresh.records_of(ranking[0].cell), unfinished_of(fresh, ranking[0].cell)
        marks = marks_of(finished, fresh.outdated)
        basis = basis_of(finished, in_doubt=ranking[0].basis.is_in_doubt)
        confirmation = replace(ranking[0], records=finished, unfinished=unfinished, marks=marks, basis=basis)
        all_tried = (
            not search.candidates
            or len(plan.store.candidates(search_id(results.experiment, cell))) >= search.candidates
        )
        all_ended = all(each.unfinished.keys() <= {"stopped"} for each in results.conditions[ranking[0].condition])
        winners.append(Winner(cell, ranking, confirmation, all_tried and all_ended and not plan.open_questions))
    return winners


@dataclass(frozen=True)
class BestTrial:
    task: str
    outcome: Outcome
    record: Record
    #: Why the choice may not stand, if it may not.
    provisos: str


def _by_task(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    return grouped(outcomes, lambda each: task_of(each.setting))


def best_trials(results: Results, winners: list[Winner]) -> list[BestTrial]:
    """The best seed of the best cell: the best single trial of all would more often be a lucky one.

    A task whose returns cannot be ranked has none.
    """
    outcomes = [winner.ranking[0] for winner in winners] if results.document.search else results.outcomes
    rivals, found = _by_task(results.outcomes), []
    for task, cells in _by_task(each for each in outcomes if each.rankable).items():
        cell = max(cells, key=lambda each: each.mean)
        scores = [cell.basis.value_of(record, "return") or 0 for record in cell.records]
        found.append(BestTrial(task, cell, cell.records[scores.index(max(scores))], provisos(rivals[task])))
    return found


def _best_trial_note(results: Results, best: BestTrial, names_task: bool) -> str:
    record, task = best.record, f" on {best.task}" if names_task else ""
    cell = results.name(best.outcome.cell.labels.items()) or best.outcome.method
    if marks := results.plan.marks(record):
        cell += f" ({', '.join(marks)})"
    score = f"last policy scored {number(record.score)}"
    if best.outcome.basis.by_checks and record.checks:
        score = f"last policy has {final_words([record])}"
    elif best.outcome.basis.by_checks:
        score = f"{ESTIMATED} is {estimate_text([record])}"
    note = f"Best trial{task}: {record.id}, seed {record.seed} of {cell}, whose {score}."
    return f"{note} That is provisional, since {best.provisos}." if best.provisos else note


def best_trial_notes(results: Results, winners: list[Winner]) -> list[str]:
    found = best_trials(results, winners)
    notes = [_best_trial_note(results, best, len(found) > 1) for best in found[:MAX_TASKS]]
    if len(found) > MAX_TASKS:
        notes.append(f"Other tasks: {len(found) - MAX_TASKS:,}. Choose one with --only.")
    how = "The best trial is the best seed of the best cell, which flatters it. evaluate and export take its id."
    return [*notes, how] if notes else []
