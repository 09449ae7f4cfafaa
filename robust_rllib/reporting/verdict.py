"""The answer that a report opens with: which method is ahead, by how much, and how sure that is."""

from dataclasses import dataclass

from robust_rllib.reporting import checks
from robust_rllib.reporting.caveats import marked, provisos, why_unranked
from robust_rllib.reporting.comparisons import Comparison, concerned
from robust_rllib.reporting.intervals import LEVEL, Estimate, mean_difference
from robust_rllib.reporting.results import ESTIMATED, Outcome, Results, measure_words, return_name
from robust_rllib.reporting.text import counted, mean_and_error, some
from robust_rllib.reporting.winners import Winner
from robust_rllib.store.records import NEVER_TRAINED

ENOUGH_SEEDS = 5  # with fewer, a lead that is not clear says more about the seeds than about the methods
_SEEDS = {1: "one seed is", 2: "two seeds are", 3: "three seeds are", 4: "four seeds are"}
MAX_CHECKED = 8  # cells whose final policies the top of a report lists
_AS_MEASURED = "The table gives each cell's return as it was measured."
_BY_CHECKS = " That is by the trusted rewards, which contradict the readings."


@dataclass(frozen=True)
class Finding:
    verdict: str
    details: list[str]


def findings_of(results: Results, comparisons: list[Comparison], winners: list[Winner]) -> list[Finding]:
    # The choice flatters a search's candidates, so only the fresh seeds' checks are shown.
    shown = [winner.confirmation for winner in winners] if results.document.search else results.outcomes
    checked = [outcome for outcome in shown if outcome.records and outcome.setting.has_budget]
    if checked and len(results.outcomes) == 1 and not results.document.search:
        return [_of_one_checked(results, checked[0])]
    return _of_returns(results, comparisons, winners) + ([_of_checked(results, checked)] if checked else [])


def _of_one_checked(results: Results, outcome: Outcome) -> Finding:
    records = outcome.records
    policies, verb = ("final policy", "has") if len(records) == 1 else (f"{len(records)} final policies", "have")
    claim = f"The {policies} of {outcome.method} in {results.title(outcome)} {verb} {checks.final_words(records)}."
    reward = "the true reward" if outcome.setting.knows_clean_reward else "the readings"
    details = [
        *[checks.FINAL_NOTE] * bool(checks.final_estimate(records)),
        f"Return by {reward}: {mean_and_error(outcome.values('return'))}"
        + " (mean ± standard error over seeds)" * (len(records) > 1)
        + (". The checks found wrong readings, so nothing is ranked by it." if outcome.basis.is_in_doubt else "."),
        checks.checks_found(records),
    ]
    return _with_marks(_provisional(claim, [outcome]), details, [outcome])


def _of_checked(results: Results, outcomes: list[Outcome]) -> Finding:
    lines = [
        f"{results.name(each.cell.labels.items()) or each.method} has {checks.final_words(each.records)}."
        for each in outcomes[:MAX_CHECKED]
    ]
    more = [f"The table of final policies has {len(outcomes) - MAX_CHECKED:,} more."] * (len(outcomes) > MAX_CHECKED)
    whose = "the winners' final policies on fresh seeds" if results.document.search else "the final policies"
    return Finding(f"What the checks show of {whose}.", [*lines, *more, checks.FINAL_NOTE])


def _of_returns(results: Results, comparisons: list[Comparison], winners: list[Winner]) -> list[Finding]:
    outcomes = results.outcomes
    if results.document.search:
        won = {winner.ranking[0].condition: winner for winner in winners}
        findings = [
            _of_winner(results, won[condition]) if condition in won else _no_winner(results, row)
            for condition, row in results.conditions.items()
            if condition in won or why_unranked(row)
        ]
        details = ["No candidate has a value of the objective on every seed."]
        return findings or [_with_marks("There is no winner yet.", details, outcomes)]
    if comparisons:
        return [_of_comparison(results, comparison, len(comparisons) > 1) for comparison in comparisons]
    if unranked := why_unranked(outcomes):
        return [_with_marks(f"There is no verdict. {' '.join(unranked)}", [_AS_MEASURED], outcomes)]
    if len(outcomes) == 1:
        outcome = outcomes[0]
        verb = f"has an {ESTIMATED} of" if outcome.basis.by_checks else "returns"
        verdict = f"{outcome.method} {verb} {mean_and_error(outcome.returns)} in {results.title(outcome)}."
        measure = "Mean ± standard error over" if len(outcome.records) > 1 else "There is no standard error for"
        details = [f"{measure} {counted(len(outcome.records), 'seed')}."]
        return [_with_marks(_provisional(verdict, outcomes), details, outcomes)]
    details = ["The table gives each cell's return."]
    return [_with_marks("No two methods have results in the same setting.", details, outcomes)]


def _with_marks(verdict: str, details: list[str], outcomes: list[Outcome]) -> Finding:
    """A verdict carries the marks of the trials behind it."""
    return Finding(f"{verdict} {marked(outcomes)}".strip(), details)


def _provisional(claim: str, outcomes: list[Outcome]) -> str:
    """What is amiss goes into the claim's own sentence, so that it cannot be quoted without."""
    return f"{claim.removesuffix('.')}; this is provisional, since {amiss}." if (amiss := provisos(outcomes)) else claim


def _verdict(leader: str, leads: dict[str, Estimate], baseline: str | None, seeds: int) -> str:
    """Ahead means that the interval of every lead excludes zero.

    Short of that, only the lead over the baseline is claimed: picking among the others would be picking luck.
    """
    if level := [method for method, lead in leads.items() if abs(lead.value) < 1e-12]:
        return f"{some([leader, *level])} are level at the top."
    too_few = f"{_SEEDS[seeds]} too few to be sure" if seeds in _SEEDS else ""
    if any(lead.low is None for lead in leads.values()):
        return f"{leader} scores highest, but {too_few or 'these seeds cannot say how sure that is'}."
    close = [method for method, lead in leads.items() if lead.low is not None and lead.low <= 0]
    if not close:
        return f"{leader} is ahead."
    if baseline in leads and baseline not in close:
        ahead = f"{leader} is ahead of {baseline}"
        if too_few:
            return f"{ahead}. It also scores above {some(close)}, but {too_few}."
        return f"{ahead}, but not clearly ahead of {some(close)}."
    return (
        f"{leader} scores highest, but {too_few}."
        if too_few
        else f"No method is clearly ahead. {leader} scores highest."
    )


def _more_seeds(results: Results, finished: int) -> str:
    """How to get more seeds than the `finished` ones, without leaving out any that there are."""
    plan, seeds = results.plan, results.experiment.seeds
    wanted = ENOUGH_SEEDS if len(seeds) < ENOUGH_SEEDS else 2 * len(seeds)
    if any(outcome.cell.tuning for outcome in results.outcomes):
        return f"To add seeds, raise search.confirm_seeds to {wanted} in the experiment, and run it again."
    if finished < len(seeds):
        return f"Some of the {len(seeds)} planned seeds have no result yet. The same `run` command trains them."
    if seeds != tuple(range(len(seeds))) or plan.experiment.from_store or not plan.experiment.source.is_file:
        return f"To add seeds, give the experiment's `seeds` {wanted - len(seeds)} more, and run it again."
    return f"To add seeds, run: {checks.command_for(plan, 'run', seeds=wanted)}"


def _of_comparison(results: Results, comparison: Comparison, name_methods: bool) -> Finding:
    leader, *others = sorted(comparison.methods, key=comparison.standing, reverse=True)
    leads = {method: comparison.lead(leader, method) for method in others}
    rows = comparison.rows
    outcomes, compared = concerned(results, comparison), [outcome for row in rows for outcome in row.values()]
    seeds = sorted({len(outcome.records) for row in rows for outcome in row.values()})
    seeds_text = counted(seeds[0], "seed") if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} seeds"
    if len(rows) == 1:
        outcome = rows[0][leader]
        details = [
            f"The mean {comparison.unit} of {leader} in {results.title(outcome)} is {mean_and_error(outcome.returns)}."
        ]
    else:
        details = [
            f"The interquartile mean {comparison.unit} of {leader} over {len(rows)} settings is "
            f"{comparison.interquartile_means[leader].estimate().text()}.",
            f"It wins or ties in {comparison.win_counts(comparison.methods)[leader]} of them.",
        ]
    for method in dict.fromkeys([others[0], results.baseline]):
        if method in leads:
            role = "the baseline" if method == results.baseline else "the runner-up"
            details.append(f"Its lead over {method}, {role}, is {leads[method].text('+')}.")
    details.append(f"Brackets hold {LEVEL:.0%} intervals, from {seeds_text} per cell.")
    if comparison.left_out:
        lack = "no result to rank" if why_unranked(outcomes) else "no result"
        details.append(f"This leaves out {counted(comparison.left_out, 'setting')} where some method has {lack}.")
    if any(lead.low is None or lead.low <= 0 for lead in leads.values()):
        details.append(_more_seeds(results, seeds[0]))
    elif seeds[0] == 2:
        details.append(f"Two seeds are too few to reveal an occasional failure. {_more_seeds(results, seeds[0])}")
    verdict = _provisional(_verdict(leader, leads, results.baseline, seeds[0]), outcomes)
    verdict += _BY_CHECKS * any(outcome.basis.by_checks for outcome in compared)
    untrained = any(outcome.marks[NEVER_TRAINED] for outcome in compared)
    verdict = "There is no verdict." if untrained else verdict
    return _with_marks(f"Among {comparison.name}: {verdict}" if name_methods else verdict, details, outcomes)


def _no_winner(results: Results, candidates: list[Outcome]) -> Finding:
    verdict = f"There is no winner in {results.title(candidates[0])}. {' '.join(why_unranked(candidates))}"
    return _with_marks(verdict, [_AS_MEASURED], candidates)


def _of_winner(results: Results, winner: Winner) -> Finding:
    search, best, fresh = results.document.search, winner.ranking[0], winner.confirmation
    assert search
    measure, outcomes = best.basis.measure(search.objective), [*results.conditions[best.condition], fresh]
    settled = "best candidate" if results.plan.baselines else "winner"  # which a baseline may still beat
    verdict = f"The {settled if winner.settled else 'best so far'} in {results.title(best)} is {best.method}."
    verdict = _provisional(verdict, outcomes) + _BY_CHECKS * best.basis.replaces(search.objective)
    if fresh.records:
        name, seeds = return_name([fresh]).capitalize(), counted(len(fresh.records), "fresh seed")
        details = [f"{name} on {seeds}: {mean_and_error(fresh.returns)}.", *why_unranked([fresh])]
        if fresh.unfinished:
            details.append(f"The confirmation is not complete: {fresh.seeds_text}.")
    else:
        details = ["It has no result on fresh seeds yet. Running the search to its end gives one."]
    details.append(
        f"It was chosen from {counted(len(results.conditions[best.condition]), 'candidate')} by its "
        f"{measure_words(measure)} on the search's {len(best.records)} seeds, {mean_and_error(best.values(measure))}, "
        "which the choice flatters."
    )
    if len(winner.ranking) > 1:
        second = winner.ranking[1]
        gap = mean_difference(best.values(measure), second.values(measure))
        details.append(
            f"Difference there from the runner-up, {second.method}, with its {LEVEL:.0%} interval: {gap.text('+')}."
        )
    return _with_marks(verdict, details, outcomes)
