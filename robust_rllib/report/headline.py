"""The answer that a report opens with: which method is ahead, by how much, and how sure that is."""

from dataclasses import dataclass

from robust_rllib.report.caveats import marked
from robust_rllib.report.comparisons import Comparison
from robust_rllib.report.estimates import LEVEL, Estimate, mean_difference
from robust_rllib.report.results import Outcome, Results
from robust_rllib.report.text import counted, mean_and_error, some
from robust_rllib.report.winners import Winner
from robust_rllib.store.records import NEVER_TRAINED


@dataclass(frozen=True)
class Finding:
    verdict: str
    details: list[str]


def findings_of(results: Results, comparisons: list[Comparison], winners: list[Winner]) -> list[Finding]:
    if results.document.search:
        no_winner = Finding("There is no winner yet.", ["No candidate has a value of the objective on every seed."])
        return [_of_winner(results, winner) for winner in winners] or [no_winner]
    if comparisons:
        return [_of_comparison(results, comparison, len(comparisons) > 1) for comparison in comparisons]
    if len(results.outcomes) == 1:
        outcome = results.outcomes[0]
        verdict = f"{outcome.method} returns {mean_and_error(outcome.returns)} in {results.title(outcome)}."
        measure = "Mean ± standard error over" if len(outcome.records) > 1 else "There is no standard error for"
        return [_qualified(Finding(verdict, [f"{measure} {counted(len(outcome.records), 'seed')}."]), [outcome])]
    return [Finding("No two methods have results in the same setting.", ["The table gives each cell's return."])]


def _qualified(finding: Finding, outcomes: list[Outcome]) -> Finding:
    """A verdict carries the marks of the trials behind it."""
    return Finding(f"{finding.verdict} {marked(outcomes)}".strip(), finding.details)


def _verdict(leader: str, leads: dict[str, Estimate], baseline: str | None) -> str:
    """Ahead means that the interval of every lead excludes zero.

    Short of that, only the lead over the baseline is claimed: picking among the others would be picking luck.
    """
    if level := [method for method, lead in leads.items() if abs(lead.value) < 1e-12]:
        return f"{some([leader, *level])} are level at the top."
    if any(lead.low is None for lead in leads.values()):
        return f"{leader} scores highest, but these seeds cannot say how sure that is."
    close = [method for method, lead in leads.items() if lead.low is not None and lead.low <= 0]
    if not close:
        return f"{leader} is ahead."
    if baseline in leads and baseline not in close:
        return f"{leader} is ahead of {baseline}, but not clearly ahead of {some(close)}."
    return f"No method is clearly ahead. {leader} scores highest."


def _of_comparison(results: Results, comparison: Comparison, name_methods: bool) -> Finding:
    leader, *others = sorted(comparison.methods, key=comparison.standing, reverse=True)
    leads = {method: comparison.lead(leader, method) for method in others}
    rows = comparison.rows
    seeds = sorted({len(outcome.records) for row in rows for outcome in row.values()})
    seeds_text = counted(seeds[0], "seed") if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} seeds"
    if len(rows) == 1:
        outcome = rows[0][leader]
        details = [f"Mean return of {leader} in {results.title(outcome)}: {mean_and_error(outcome.returns)}."]
    else:
        details = [
            f"Interquartile mean {comparison.unit} of {leader} over {len(rows)} settings: "
            f"{comparison.interquartile_means[leader].estimate().text()}.",
            f"It wins or ties in {comparison.win_counts(comparison.methods)[leader]} of them.",
        ]
    for method in dict.fromkeys([others[0], results.baseline]):
        if method in leads:
            role = "the baseline" if method == results.baseline else "the runner-up"
            details.append(f"Lead over {method}, {role}: {leads[method].text('+')}.")
    details.append(f"Brackets hold {LEVEL:.0%} intervals, from {seeds_text} per cell.")
    if comparison.left_out:
        details.append(f"Left out, because some method has no result there: {counted(comparison.left_out, 'setting')}.")
    outcomes = [outcome for row in rows for outcome in row.values()]
    untrained = any(outcome.marks[NEVER_TRAINED] for outcome in outcomes)
    verdict = "There is no verdict." if untrained else _verdict(leader, leads, results.baseline)
    return _qualified(Finding(f"Among {comparison.name}: {verdict}" if name_methods else verdict, details), outcomes)


def _of_winner(results: Results, winner: Winner) -> Finding:
    search, best, fresh = results.document.search, winner.ranking[0], winner.confirmation
    assert search
    objective = search.objective.replace("_", " ")
    verdict = f"The {'winner' if winner.settled else 'best so far'} in {results.title(best)} is {best.method}."
    if fresh.records:
        details = [f"Return on {counted(len(fresh.records), 'fresh seed')}: {mean_and_error(fresh.returns)}."]
        if fresh.unfinished:
            details.append(f"The confirmation is not complete: {fresh.seeds_text}.")
    else:
        details = ["It has no result on fresh seeds yet. Running the search to its end gives one."]
    details.append(
        f"It was chosen from {counted(len(results.conditions[best.condition]), 'candidate')} by its {objective} on the "
        f"search's {len(best.records)} seeds, {mean_and_error(best.values(search.objective))}, "
        "which the choice flatters."
    )
    if len(winner.ranking) > 1:
        second = winner.ranking[1]
        gap = mean_difference(best.values(search.objective), second.values(search.objective))
        details.append(
            f"Difference there from the runner-up, {second.method}, with its {LEVEL:.0%} interval: {gap.text('+')}."
        )
    return _qualified(Finding(verdict, details), [*results.conditions[best.condition], fresh])
