"""The tables with an entry per cell."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from robust_rllib.reporting import checks, diagnoses
from robust_rllib.reporting.intervals import LEVEL, TIE_MARGIN, mean_difference, wins_or_ties
from robust_rllib.reporting.markup import Strong, Table
from robust_rllib.reporting.published import CREDIT, departures, published_for
from robust_rllib.reporting.results import Outcome, Results, measure_words, return_name, why_unfinished
from robust_rllib.reporting.text import plain, standard_error
from robust_rllib.reporting.winners import Winner

MAX_METHOD_COLUMNS = 8
NOT_PLANNED = "\N{EN DASH}"
_FORM = "Each entry is a mean ± its standard error, with the number of finished seeds in parentheses."


def _marks(outcome: Outcome) -> dict[str, int]:
    return {f"seeds.{mark.replace(' ', '_')}": count for mark, count in outcome.marks.items()}


def _data(outcome: Outcome, measure: str = "return") -> dict[str, Any]:
    values = outcome.values(measure)
    # An axis may have any name, so the columns beside the labels have one with a dot, which no axis can.
    return (
        outcome.cell.labels
        | {
            f"{measure}.mean": statistics.fmean(values) if values else None,
            f"{measure}.stderr": standard_error(values),
            "seeds.finished": len(outcome.records),
            "seeds.failed": outcome.unfinished["failed"],
            "seeds.planned": len(outcome.records) + outcome.unfinished.total(),
        }
        | _marks(outcome)
    )


def _return_data(outcome: Outcome) -> dict[str, Any]:
    """With the measure that stands in for its return, if one does."""
    return _data(outcome) | _data(outcome, outcome.basis.measure())


def _label_header(results: Results) -> list[str]:
    method = "candidate" if results.document.search else results.compare or "method"
    return [*map(results.short_key, results.condition_keys), plain(method)]


def _label_cells(results: Results, outcome: Outcome) -> list[str]:
    return [*results.condition_cells(outcome.condition), outcome.method]


def _layout(
    results: Results, outcomes: list[Outcome], quantity: str, entry: Callable[[Outcome], str]
) -> tuple[list[str], int, list[list[str]]]:
    """A column per method where that is compact, and else a row per cell."""
    methods = list(dict.fromkeys(outcome.method for outcome in outcomes))
    header = _label_header(results)
    if len(results.conditions) == 1 or results.compare is None or len(methods) > MAX_METHOD_COLUMNS:
        return [*header, quantity], len(header), [[*_label_cells(results, each), entry(each)] for each in outcomes]
    entries = {(outcome.condition, outcome.method): entry(outcome) for outcome in outcomes}
    rows = [
        [*results.condition_cells(condition), *(entries.get((condition, method), NOT_PLANNED) for method in methods)]
        for condition in dict.fromkeys(outcome.condition for outcome in outcomes)
    ]
    return [*header[:-1], *methods], len(header) - 1, rows


def returns_table(results: Results) -> Table:
    best = set()
    for row in results.conditions.values():
        if len(row) > 1 and all(outcome.rankable for outcome in row):
            best |= {each for each, wins in zip(row, wins_or_ties([each.mean for each in row]), strict=True) if wins}
    caption = _FORM
    if best:
        caption += f" Where every method can be ranked, those within {TIE_MARGIN:.0%} of the best mean are bold."
    outcomes, name = results.outcomes, return_name(results.outcomes)
    layout = _layout(results, outcomes, name, lambda each: (Strong if each in best else str)(each.text()))
    return Table("returns", f"{name.capitalize()}s", caption, *layout, list(map(_return_data, outcomes)))


def final_policies_table(results: Results) -> Iterator[Table]:
    if not (outcomes := [each for each in results.outcomes if each.records and each.setting.has_budget]):
        return
    records = [record for each in outcomes for record in each.records]
    header, rows, data = _label_header(results), [], []
    for each in outcomes:
        count = checks.final_count(each.records)
        rows.append([*_label_cells(results, each), checks.final_figures(each.records, records), f"{count:,}"])
        ends = zip(("mean", "low", "high"), checks.final_estimate(each.records) or (None,) * 3, strict=True)
        figures = {f"final_true_return.{name}": value for name, value in ends}
        data.append(each.cell.labels | figures | {"final_true_return.checks": count} | _marks(each))
    columns = [*header, checks.final_name(records), "checks"]
    yield Table("final-policies", "Final policies, by the checks", checks.FINAL_NOTE, columns, len(header), rows, data)


def contradicted_table(results: Results) -> Iterator[Table]:
    if outcomes := [outcome for outcome in results.outcomes if outcome.basis.by_checks]:
        layout = _layout(results, outcomes, "return", lambda outcome: outcome.text("return"))
        title = "Returns by a reward that checks found to be faulty"
        yield Table("contradicted", title, f"{_FORM} Nothing is ranked by these.", *layout, list(map(_data, outcomes)))


def reward_error_table(results: Results) -> Iterator[Table]:
    outcomes = [outcome for outcome in results.outcomes if outcome.setting.knows_clean_reward]
    if outcomes:
        yield Table(
            "reward-error",
            "Reward error",
            f"{_FORM} The mean absolute difference between the reward learnt from and the clean one, "
            "over the last fifth of training. Lower is better.",
            *_layout(results, outcomes, "reward error", lambda outcome: outcome.text("reward_error")),
            [_data(outcome, "reward_error") for outcome in outcomes],
        )


def diagnosis_table(results: Results) -> Iterator[Table]:
    outcomes = [
        each for each in results.outcomes if any(r.changed_share is not None or r.trusted for r in each.records)
    ]
    if not outcomes:
        return
    caption = "None of this reads a clean reward, beyond any trusted ones."
    if any(diagnoses.estimated_return(each.records) for each in outcomes):
        caption += f" {diagnoses.ESTIMATE_NOTE}"
    texts = {"noise": diagnoses.noise_found, "method": diagnoses.methods_used}
    if any(each.setting.has_budget for each in outcomes):
        texts["checks"] = checks.checks_found
    rows, data = [], []
    for each in outcomes:
        rows.append([*_label_cells(results, each), " ".join(diagnoses.paragraphs(each.records)) or NOT_PLANNED])
        ends = zip(("mean", "low", "high"), diagnoses.estimated_return(each.records) or (), strict=False)
        data.append(
            _data(each, "changed_share")
            | {f"diagnosis.{name}": plain(text(each.records)) for name, text in texts.items()}
            | {f"estimated_return.{name}": value for name, value in ends}
        )
    header = [*_label_header(results), "diagnosis"]
    yield Table("diagnosis", "Diagnosis", caption, header, len(header), rows, data)


def differences_table(results: Results) -> Iterator[Table]:
    baselines = {each.condition: each for each in results.outcomes if each.method == results.baseline and each.rankable}
    outcomes = [each for each in results.outcomes if each.condition in baselines and each.method != results.baseline]
    gains = {
        each: mean_difference(each.returns, baselines[each.condition].returns) for each in outcomes if each.rankable
    }

    def entry(outcome: Outcome) -> str:
        return gains[outcome].text("+") if outcome in gains else "not ranked" if outcome.records else "missing"

    if gains:
        yield Table(
            "differences",
            f"Difference from {results.baseline}",
            f"Mean {return_name(gains)} less that of {results.baseline} in the same setting, with its "
            f"{LEVEL:.0%} interval. The intervals are not adjusted for their number.",
            *_layout(results, outcomes, "difference", entry),
            [
                each.cell.labels
                | {"difference.mean": gain.value, "difference.low": gain.low, "difference.high": gain.high}
                | _marks(each)
                for each, gain in gains.items()
            ],
        )


def published_table(results: Results) -> Iterator[Table]:
    outcomes = itertools.chain(*results.conditions.values())
    matches = {outcome: published for outcome in outcomes if (published := published_for(outcome.setting))}
    if not matches:
        return
    notes = {outcome: departures(outcome.setting, published) for outcome, published in matches.items()}
    # The version and the budget stay on every row. Keys that all rows share would drown them.
    first = next(iter(notes.values()))
    shared = [note for note in first if "." in note.split()[0] and all(note in each for each in notes.values())]
    rows, data = [], []
    for outcome, published in matches.items():
        own = plain("; ".join(note for note in notes[outcome] if note not in shared))
        rows.append(
            [*_label_cells(results, outcome), own, outcome.text("return"), published.text, str(published.table)]
        )
        source = vars(published) | {"departures": "; ".join(notes[outcome])}
        data.append(_data(outcome) | {f"published.{key}": value for key, value in source.items()})
    caption = f"Every row also departs in: {plain('; '.join(shared))}. " if shared else ""
    caption += (
        f"{_FORM} Published values: {CREDIT}. With another budget or environment version, "
        "the two columns are not measurements of the same thing."
    )
    header = [*_label_header(results), "departures from the paper"]
    columns = [*header, "here", "published", "table"]
    yield Table("published", "Beside the published returns", caption, columns, len(header), rows, data)


def winners_table(results: Results, winners: list[Winner]) -> Iterator[Table]:
    if winners:
        header, fresh = _label_header(results), [winner.confirmation for winner in winners]
        yield Table(
            "winners",
            "Winners on fresh seeds",
            f"{_FORM} These seeds took no part in the search.",
            [*header, return_name(fresh)],
            len(header),
            [[*_label_cells(results, outcome), outcome.text()] for outcome in fresh],
            list(map(_return_data, fresh)),
        )


def candidates_table(results: Results, winners: list[Winner]) -> Table:
    assert results.document.search
    objective = results.document.search.objective
    measures = list(dict.fromkeys([*results.objectives, "return"]))
    ranks = {outcome: rank for winner in winners for rank, outcome in enumerate(winner.ranking, 1)}
    outcomes = [
        outcome
        for row in results.conditions.values()
        for outcome in sorted(row, key=lambda each: ranks.get(each, len(ranks) + 1))
    ]
    header = _label_header(results)
    return Table(
        "returns",
        "Candidates on the search's seeds",
        f"{_FORM} Ranked by {' or '.join(map(measure_words, results.objectives))}, which flatters the top rows. "
        "A candidate has a rank once it has finished on every seed.",
        [*header, "rank", *map(measure_words, measures)],
        len(header),
        [
            [*_label_cells(results, each), str(ranks.get(each, NOT_PLANNED)), *map(each.text, measures)]
            for each in outcomes
        ],
        [
            _data(each) | _data(each, each.basis.measure(objective)) | {"search.rank": ranks.get(each)}
            for each in outcomes
        ],
    )


def problems_table(results: Results) -> Iterator[Table]:
    plan = results.plan
    messages = {key: failure.message for key, failure in plan.failures.items()} | plan.damaged
    data = [
        {
            "trial_id": trial.id,
            "cell": results.name(trial.labels.items()),
            "seed": trial.seed,
            "state": why_unfinished(plan, trial.id),
            "message": messages[trial.id],
        }
        for trial in plan.trials
        if trial.id in messages
    ]
    if data:
        rows = [[plain(value) for value in row.values()] for row in data]
        caption = "None of these is in any mean. The same `run` command tries them again."
        yield Table("problems", "Failed and damaged trials", caption, list(data[0]), len(data[0]), rows, data)
