"""A search's rankings, and each winner on the fresh seeds that confirm it."""

from collections import Counter
from dataclasses import dataclass, replace

from robust_rllib.report.results import Outcome, Results, marks_of
from robust_rllib.store.basis import Basis, basis_of
from robust_rllib.store.plan import search_id


@dataclass(frozen=True)
class Winner:
    ranking: list[Outcome]  # on the search's seeds: the candidates that can be ranked on all of them, best first
    confirmation: Outcome  # the first of them, on seeds that the search never saw
    settled: bool  # whether no other candidate is still to come


def winners_of(results: Results) -> list[Winner]:
    """Confirmations are looked up by setting and seed, so a winner file left by other options cannot mislead."""
    search, plan = results.document.search, results.plan
    if search is None:
        return []
    fresh_seeds = search.fresh_seeds(results.experiment.seeds)
    outcome_of = {id(outcome.cell): outcome for outcome in results.outcomes}
    winners = []
    for cell, ranked in zip(results.experiment.cells, plan.rankings(), strict=True):
        if not ranked:
            continue
        ranking = [outcome_of[id(entry.candidate)] for entry in ranked]
        ids = [trial.id for trial in ranking[0].cell.trials(fresh_seeds)]
        records, damaged = plan.store.records(ids)
        failed = plan.store.failures(ids)
        unfinished = Counter(
            "damaged" if each in damaged else "failed" if each in failed else "missing"
            for each in ids
            if each not in records
        )
        finished = list(records.values())
        marks = marks_of(finished, plan.why_outdated(ranking[0].setting, finished))
        basis = basis_of(finished, in_doubt=ranking[0].basis != Basis())
        confirmation = replace(ranking[0], records=finished, unfinished=unfinished, marks=marks, basis=basis)
        all_tried = (
            not search.candidates
            or len(plan.store.candidates(search_id(results.experiment, cell))) >= search.candidates
        )
        all_ended = all(each.unfinished.keys() <= {"stopped"} for each in results.conditions[ranking[0].condition])
        winners.append(Winner(ranking, confirmation, all_tried and all_ended))
    return winners
