"""Results and problems, as the terminal shows them."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

from rich import box
from rich.console import Console
from rich.table import Column, Table

from robust_rllib.reporting import checks, diagnoses
from robust_rllib.reporting.caveats import basis_notes, outdated_notes, provisos, trial_notes
from robust_rllib.reporting.collapses import collapse_notes
from robust_rllib.reporting.confirmation import Stages
from robust_rllib.reporting.descriptions import tuning_words
from robust_rllib.reporting.results import Results, grouped, marks_of, measure_words, scored_by, tallies
from robust_rllib.reporting.text import counted, listed, mean_and_error, number, plain, some
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.trial import Setting, describe
from robust_rllib.spec.tuning import search_of
from robust_rllib.store.plan import Plan, candidates_of
from robust_rllib.store.ranking import FINAL
from robust_rllib.store.records import Failure, Waiting
from robust_rllib.store.store import REDO_FOLDER

MAX_PROBLEMS, MAX_DIAGNOSES = 10, 6
MAX_CANDIDATES = 10  # of each search


def print_warning(console: Console, text: str) -> None:
    console.print(plain(f"Warning: {text}"))


def search_lines(plan: Plan) -> list[str]:
    """Which cells a search tunes and which are fixed, and what follows it. Empty without a search."""
    document, fresh = plan.experiment.document, plan.fresh_seeds
    if not (search := document.search):
        return []
    lines = []
    for keys, cells in grouped(plan.own_cells, lambda cell: tuple(search_of(document, cell).space)).items():
        names = some((describe(cell.labels) or "the one cell" for cell in cells), MAX_CANDIDATES)
        count = counted(search.candidates or len(candidates_of(plan.experiment, cells[0], plan.store)), "candidate")
        lines.append(f"Tuned: {names}, over {count} for {listed(keys)}.")
    then = f"Each winner is then confirmed on {len(fresh)} fresh seeds, {fresh[0]} to {fresh[-1]}."
    if plan.baselines:
        lines.append(f"Fixed: {some((describe(cell.labels) for cell in plan.baselines), MAX_CANDIDATES)}.")
        then += " The fixed cells train on those seeds only."
    return [*map(plain, lines), then]


def confirmation_lines(plan: Plan, seconds: Callable[[Setting], float]) -> list[str]:
    """For `plan`: how far a search's confirmation has come. `seconds` estimates a trial's cost."""
    if not (fresh := Stages(plan).confirmation):
        return []
    chosen = {repr(cell.labels) for cell in fresh.cells}
    left = [trial.setting for trial in fresh.missing]
    left += [cell.setting for cell in plan.own_cells if repr(cell.labels) not in chosen for _ in plan.fresh_seeds]
    trials, outdated = len(fresh.records) + len(left), f" ({len(fresh.outdated):,} outdated)" * bool(fresh.outdated)
    return [
        f"That confirmation has {counted(trials, 'more trial')}: {len(fresh.records):,} finished{outdated}, "
        f"{len(left):,} remaining, for about {number(sum(map(seconds, left)) / 3600)} CPU-hours.",
        *(f"Note: In the confirmation, {note}" for note in outdated_notes(fresh) if note not in outdated_notes(plan)),
    ]


def print_results(console: Console, plan: Plan) -> None:
    if not plan.cells:  # as in a search of which --only chose the baselines
        return
    search, seeds = plan.experiment.document.search, len(plan.experiment.seeds)
    results = Results(plan)
    outcomes = results.outcomes
    ranked = [entry.candidate for ranking in plan.rankings() for entry in ranking[:MAX_CANDIDATES]] if search else []
    cells: list[Cell] = (ranked or plan.cells[:MAX_CANDIDATES]) if search else plan.cells
    keys = list(dict.fromkeys(key for cell in cells for key in cell.labels))
    ranked_by = (outcome.basis.measure() for outcome in outcomes if outcome.basis.by_checks)
    objectives = [each for each in results.objectives if each.endswith("_return")] if search else []
    measures = list(dict.fromkeys([*ranked_by, "return", *objectives]))
    checked = [record for cell in cells for record in plan.records_of(cell) if record.checks]
    measures = [each for each in measures if each != FINAL]  # it has a column of its own, with its interval
    if any(cell.setting.true_reward for cell in cells) and "observed_return" not in measures:
        measures.append("observed_return")
    if any(cell.setting.knows_clean_reward for cell in cells):
        measures += ["observed_error", "reward_error"]
    table = Table(
        *(Column(plain(key), overflow="fold") for key in keys),
        Column("seeds", justify="right"),
        *[Column(f"final {checks.final_name(checked)}", justify="right")] * bool(checked),
        *(Column(measure_words(name), justify="right", no_wrap=True) for name in measures),
        box=box.SIMPLE_HEAD,
    )
    for cell in cells:
        records = plan.records_of(cell)
        labels = (cell.labels.get(key, "") for key in keys)
        finished = str(seeds) if len(records) == seeds else f"{len(records)} of {seeds}"
        table.add_row(
            *(f"{label:.6g}" if isinstance(label, float) else plain(label) for label in labels),
            ", ".join([finished, *tallies(marks_of(records, plan.outdated))]),
            *[checks.final_figures(records, checked)] * bool(checked),
            *(mean_and_error([plan.value_of(record, name) for record in records]) for name in measures),
        )
    if search and ranked:
        names = (measure_words(each) if each == FINAL else each for each in results.objectives)
        console.print(f"\nThe best candidates by {' or '.join(names)}, which choosing them flatters:")
    console.print(table)
    console.print(f"Each figure is a mean ± its standard error over seeds. The return is the {scored_by(plan)}.")
    if tuning := tuning_words(results):
        console.print(tuning)
    if checks.final_estimate(checked):
        console.print(f"The column 'final {checks.final_name(checked)}' comes from the checks. {checks.FINAL_NOTE}")
    for note in basis_notes(outcomes):
        console.print(note)
    if any(outcome.rankable for outcome in outcomes) and (amiss := provisos(outcomes)):
        console.print(f"These results are provisional, since {amiss}.")
    if "observed_return" in measures:
        console.print("The observed return is what the readings paid for an episode, in the last fifth of training.")
    if "reward_error" in measures:
        console.print(
            "The observed error is the readings' mean distance from the reward that is scored, in the last fifth of "
            "training. The reward error is the same after correction."
        )
    _print_diagnoses(console, plan, cells)
    for note in trial_notes(plan) + collapse_notes(plan):
        console.print(f"Note: {note}")
    for alarm in checks.alarms_of(plan):
        console.print(alarm, style="bold red")


def print_questions(console: Console, plan: Plan, waiting: Mapping[str, Waiting]) -> None:
    if notes := checks.question_notes(plan, waiting):
        console.print("\n".join(["", *notes]))


def _print_diagnoses(console: Console, plan: Plan, cells: list[Cell]) -> None:
    """Of the cells whose corrector says what it found, or that have trusted rewards."""
    finished = [(cell, records) for cell in cells if (records := plan.records_of(cell))]
    shown = [(cell, records) for cell, records in finished if cell.setting.has_budget or diagnoses.noise_found(records)]
    for cell, records in shown[:MAX_DIAGNOSES]:
        console.print(plain(f"Diagnosis{f' of {describe(cell.labels)}' if cell.labels else ''}:"))
        for paragraph in diagnoses.paragraphs(records):
            console.print(f"  {paragraph}")
    if len(shown) > MAX_DIAGNOSES:
        console.print(f"The report has {len(shown) - MAX_DIAGNOSES:,} more diagnoses.")
    if any(diagnoses.estimated_return(records) for _, records in shown):
        console.print(diagnoses.ESTIMATE_NOTE)


def print_problems(console: Console, plan: Plan, failed_again: Mapping[str, Failure] = MappingProxyType({})) -> None:
    """`failed_again` are of finished trials that were to be replaced."""
    names = {trial.id: trial.name for trial in plan.trials if trial.id in plan.failures or trial.id in failed_again}
    trained = plan.store.trained_ids() if plan.failures else set()
    problems = [
        f"Failed: {names[key]} ({key[:8]}): {failure.message}"
        + (f" Its training is done, and `robust-rllib export {key[:8]}` gives its policy." if key in trained else "")
        for key, failure in plan.failures.items()
    ]
    problems += [
        f"Failed: {names[key]} ({key[:8]}): {failure.message} Its earlier result stays."
        for key, failure in failed_again.items()
    ]
    problems += [f"{message} That trial counts as not finished." for message in plan.damaged.values()]
    for problem in problems[:MAX_PROBLEMS]:
        console.print(plain(problem))
    if len(problems) > MAX_PROBLEMS:
        console.print(f"... and {len(problems) - MAX_PROBLEMS} more.")
    for folder, failures in (("failures", plan.failures), (f"{REDO_FOLDER}failures", failed_again)):
        if failures:
            console.print(f"Tracebacks are in {plan.store.files.path(folder)}.")
