"""What a report holds, and in which order."""

from dataclasses import dataclass, replace

from robust_rllib.report import cell_tables
from robust_rllib.report.aggregate_tables import aggregate_tables
from robust_rllib.report.best_trials import best_trial_notes
from robust_rllib.report.caveats import basis_notes, caveats_of, damage, marked
from robust_rllib.report.comparisons import Comparison, comparisons_of
from robust_rllib.report.curves import Curves
from robust_rllib.report.descriptions import legend_of, return_words, setup_of
from robust_rllib.report.figures import bins, returns, training
from robust_rllib.report.figures.canvas import Chart, styled
from robust_rllib.report.figures.gdrc import gdrc
from robust_rllib.report.figures.landscape import landscape
from robust_rllib.report.figures.scene import Scene
from robust_rllib.report.figures.states import visited_states
from robust_rllib.report.formats import Table
from robust_rllib.report.headline import Finding, findings_of
from robust_rllib.report.results import Results
from robust_rllib.report.winners import Winner, winners_of
from robust_rllib.store.plan import Plan

CANDIDATES_DRAWN = 4  # of each search
_ACROSS_CELLS = ("aggregates", "wins", "task-means")
_NO_RETURNS = ("diagnosis", "reward-error", "problems")  # tables without the report's returns


@dataclass(frozen=True)
class Contents:
    setup: str
    legend: list[tuple[str, str]]
    findings: list[Finding]
    best_trials: list[str]
    caveats: list[str]
    sections: dict[str, list[Table | Chart]]

    @property
    def tables(self) -> list[Table]:
        return [item for items in self.sections.values() for item in items if isinstance(item, Table)]

    @property
    def charts(self) -> list[Chart]:
        return [item for items in self.sections.values() for item in items if isinstance(item, Chart)]


def contents_of(plan: Plan) -> Contents:
    results, curves = Results(plan), Curves(plan.store)
    comparisons, winners = comparisons_of(results), winners_of(results)
    leaders = [outcome for winner in winners for outcome in winner.ranking[:CANDIDATES_DRAWN]]
    scene = Scene(results, leaders if results.document.search else results.outcomes, curves)
    marks = marked([*results.outcomes, *(winner.confirmation for winner in winners)])
    setup, basis = setup_of(results), basis_notes(results.outcomes)
    scoring = " ".join([return_words(results), *basis])
    unusual = results.document.report.last_evaluations > 1 or bool(basis)
    footnote = " ".join(filter(None, [marks, scoring * unusual, setup]))
    with styled(footnote):
        sections = _search_sections(results, winners) if results.document.search else _grid_sections(scene, comparisons)
        sections["Training of the best candidates" if results.document.search else "Training"] = [
            *training.learning_curves(scene),
            *training.ader(scene),
            *visited_states(scene),
        ]
        sections["Correction"] = [
            *cell_tables.diagnosis_table(results),
            *cell_tables.reward_error_table(results),
            *training.reward_error(scene),
            *bins.against_bins(scene),
            *gdrc(scene),
            *bins.per_bin(scene),
        ]
    sections["Problems"] = [*cell_tables.problems_table(results)]

    def standing_alone(item: Table | Chart) -> Table | Chart:
        """A table is used without the page, so it repeats the settings and the marks. A chart has them drawn in."""
        if isinstance(item, Chart):
            return item
        caption = " ".join(filter(None, [item.caption, setup, scoring * (item.name not in _NO_RETURNS), marks]))
        columns = {"report.marks": marks} if marks and item.name.startswith(_ACROSS_CELLS) else {}
        columns |= {"report.setup": f"{setup} {scoring}"}
        return replace(item, caption=caption, data=[row | columns for row in item.data])

    return Contents(
        f"{setup} {scoring}",
        legend_of(results),
        findings_of(results, comparisons, winners),
        best_trial_notes(results, winners),
        [*caveats_of(results), *damage(list(curves.problems))],
        {title: list(map(standing_alone, items)) for title, items in sections.items() if items},
    )


def _search_sections(results: Results, winners: list[Winner]) -> dict[str, list[Table | Chart]]:
    return {
        "Winners": [*cell_tables.winners_table(results, winners)],
        "Search": [*landscape(results, winners), cell_tables.candidates_table(results, winners)],
    }


def _grid_sections(scene: Scene, comparisons: list[Comparison]) -> dict[str, list[Table | Chart]]:
    results = scene.results
    aggregates: list[Table | Chart] = []
    for number, comparison in enumerate(comparisons, 1):
        suffix = f"-{number}" if number > 1 else ""
        aggregates += [*returns.aggregates(scene, comparison, suffix), *aggregate_tables(comparison, suffix)]
    return {
        "Returns": [
            cell_tables.returns_table(results),
            *returns.return_against_noise(scene),
            *returns.seed_returns(scene),
            *landscape(results, []),
            *cell_tables.differences_table(results),
            *cell_tables.contradicted_table(results),
        ],
        "Aggregates": aggregates,
        "Published": [*cell_tables.published_table(results)],
    }
