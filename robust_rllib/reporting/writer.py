"""Putting a report together, and writing its folder: the page, and each table and figure as files of their own."""

import itertools
import textwrap
import time
from dataclasses import dataclass, replace

from robust_rllib.errors import InputError
from robust_rllib.reporting import cell_tables, checks
from robust_rllib.reporting.aggregate_tables import aggregate_tables
from robust_rllib.reporting.caveats import basis_notes, caveats_of, damage, marked, require_results
from robust_rllib.reporting.collapses import collapse_notes
from robust_rllib.reporting.comparisons import Comparison, comparisons_of
from robust_rllib.reporting.confirmation import Stages
from robust_rllib.reporting.dataframes import trial_columns, trial_rows
from robust_rllib.reporting.descriptions import legend_of, library_versions, resolved_experiment, return_words, setup_of
from robust_rllib.reporting.figures import correction, returns, training
from robust_rllib.reporting.figures.hyperparameters import objective_landscape
from robust_rllib.reporting.figures.plotting import Chart, Plotter, styled
from robust_rllib.reporting.learners import recorded_choices
from robust_rllib.reporting.left_out import LeftOut
from robust_rllib.reporting.markup import Strong, Table, markdown_text, templates, to_csv, to_markdown
from robust_rllib.reporting.results import Results
from robust_rllib.reporting.text import counted, number
from robust_rllib.reporting.verdict import Finding, findings_of
from robust_rllib.reporting.winners import Winner, best_trial_notes, winners_of
from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.files import FORMAT_VERSION
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import report_folder
from robust_rllib.version import VERSION

CANDIDATES_DRAWN = 4  # of each search
_ACROSS_CELLS = ("aggregates", "wins", "task-means")
_NO_RETURNS = ("diagnosis", "final-policies", "reward-error", "problems")  # tables without the report's returns
_STAMP = ".sources"

#: The tables and figures under each heading.
Sections = dict[str, list[Table | Chart]]


@dataclass(frozen=True)
class Report:
    setup: str
    #: What the recommended learner was, with the lines to paste.
    learners: list[str]
    legend: list[tuple[str, str]]
    alarms: list[str]
    findings: list[Finding]
    best_trials: list[str]
    caveats: list[str]
    sections: Sections

    @property
    def tables(self) -> list[Table]:
        return [item for items in self.sections.values() for item in items if isinstance(item, Table)]


def _sections(plotter: Plotter, comparisons: list[Comparison], winners: list[Winner], brief: bool) -> Sections:
    """The tables and figures in their order. Each function yields nothing where the experiment lacks its data.

    `brief` leaves out those about training and correction.
    """
    results = plotter.results
    sections: Sections
    if results.document.search:
        sections = {
            "Winners": [*cell_tables.winners_table(results, winners)],
            "Search": [*objective_landscape(plotter, winners), cell_tables.candidates_table(results, winners)],
        }
    else:
        sections = {
            "Returns": [
                cell_tables.returns_table(results),
                *cell_tables.final_policies_table(results),
                *returns.return_against_noise(plotter),
                *returns.seed_returns(plotter),
                *objective_landscape(plotter, []),
                *cell_tables.differences_table(results),
                *cell_tables.contradicted_table(results),
            ],
            "Aggregates": [],
            "Published": [*cell_tables.published_table(results)],
        }
    for place, comparison in enumerate(comparisons, 1):
        suffix = f"-{place}" if place > 1 else ""
        sections["Aggregates"] += returns.aggregates(plotter, comparison, suffix)
        sections["Aggregates"] += aggregate_tables(comparison, suffix)
    problems: Sections = {"Problems": [*cell_tables.problems_table(results)]}
    if brief:
        return sections | problems
    sections["Training of the best candidates" if results.document.search else "Training"] = [
        *training.learning_curves(plotter),
        *training.ader(plotter),
        *training.visited_states(plotter),
    ]
    sections["Correction"] = [
        *cell_tables.diagnosis_table(results),
        *cell_tables.reward_error_table(results),
        *training.reward_error(plotter),
        *correction.against_bins(plotter),
        *correction.gdrc(plotter),
        *correction.per_bin(plotter),
    ]
    return sections | problems


def _beside(main: Report, other: Report, stage: str) -> Report:
    """One stage of a search with the other below it, whose files get the name of that `stage` where theirs is taken."""
    sections, taken = dict(main.sections), {item.name for items in main.sections.values() for item in items}
    for title, items in other.sections.items():
        named = [replace(item, name=f"{stage}-{item.name}") if item.name in taken else item for item in items]
        sections[f"{title} of the {stage}" if title in sections else title] = named
    return replace(
        main,
        alarms=list(dict.fromkeys(main.alarms + other.alarms)),
        findings=main.findings + other.findings,
        caveats=main.caveats + [f"In the {stage}: {each}" for each in other.caveats if each not in main.caveats],
        sections=sections,
    )


def build_report(plan: Plan) -> Report:
    stages = Stages(plan)
    if not (stages.confirmation and stages.compares):
        return _report_of(plan)
    if not stages.confirmation.records:
        report = _report_of(plan)
        note = "The methods are compared on fresh seeds, and none of those trials is finished. `run` trains them."
        return replace(report, caveats=[note, *report.caveats])
    fair = _report_of(stages.confirmation, brief=not stages.has_baseline)
    if not stages.has_baseline:
        return _beside(_report_of(plan), fair, "confirmation")
    return _beside(fair, _report_of(plan, brief=True), "search") if plan.cells else fair


def _report_of(plan: Plan, brief: bool = False) -> Report:
    results = Results(plan)
    comparisons, winners = comparisons_of(results), winners_of(results)
    marks = marked([*results.outcomes, *(winner.confirmation for winner in winners)])
    setup, basis = setup_of(results), basis_notes(results.outcomes)
    scoring = " ".join([return_words(results), *basis])
    unusual = results.document.report.last_evaluations > 1 or bool(basis)
    footnote = " ".join(filter(None, [marks, scoring * unusual, setup]))
    leaders = [outcome for winner in winners for outcome in winner.ranking[:CANDIDATES_DRAWN]]
    plotter = Plotter(results, leaders if results.document.search else results.outcomes, footnote)
    with styled():
        sections = _sections(plotter, comparisons, winners, brief)

    def standing_alone(item: Table | Chart) -> Table | Chart:
        """A table is used without the page, so it repeats the settings and the marks. A chart has its own."""
        if isinstance(item, Chart):
            return item
        caption = " ".join(filter(None, [item.caption, setup, scoring * (item.name not in _NO_RETURNS), marks]))
        columns = {"report.marks": marks} if marks and item.name.startswith(_ACROSS_CELLS) else {}
        columns |= {"report.setup": f"{setup} {scoring}"}
        return replace(item, caption=caption, data=[row | columns for row in item.data])

    fresh = (
        (f"the winner's seed {record.seed}", record) for winner in winners for record in winner.confirmation.records
    )
    return Report(
        f"{setup} {scoring}",
        recorded_choices(plan),
        legend_of(results),
        [*checks.alarms(fresh), *checks.alarms_of(plan)],
        findings_of(results, comparisons, winners),
        best_trial_notes(results, winners),
        [*collapse_notes(plan), *caveats_of(results), *damage(list(plotter.curves.problems))],
        {title: list(map(standing_alone, items)) for title, items in sections.items() if items},
    )


def _sources(plan: Plan) -> bytes:
    """A digest of what the report of a grid is made from."""
    experiment, finished = plan.experiment, {key: record.finished_at for key, record in plan.records.items()}
    asked = [experiment.arguments, repr(experiment.document.report), resolved_experiment(plan)]
    answers = {key: record.checks.model_dump() for key, record in plan.records.items() if record.checks}
    searched = {key: record.searched_in for key, record in plan.records.items() if record.searched_in}
    tunings = [repr(cell.tuning) for cell in plan.cells if cell.tuning]
    state = [finished, plan.outdated, plan.absent_modules, answers, plan.open_questions, searched, tunings]
    return fingerprint([VERSION, FORMAT_VERSION, asked, *state]).encode()


def refresh_report(plan: Plan) -> str:
    """Writes the report, unless it is already that of this finished grid. Returns where the page is."""
    files, folder = plan.store.files, report_folder(plan.experiment.name)
    settled = not (plan.missing or plan.experiment.document.search)
    written = files.exists(f"{folder}/index.html") and files.exists(f"{folder}/{_STAMP}")
    if settled and written and files.read(f"{folder}/{_STAMP}") == _sources(plan):
        return files.path(f"{folder}/index.html")
    return write_report(plan)[0]


def write_report(plan: Plan) -> tuple[str, Report]:
    """Returns where the page is, and what it says."""
    require_results(plan)
    report, stages = build_report(plan), Stages(plan)
    written = {
        "trials.csv": _trials_csv(stages.main),
        "resolved.yaml": resolved_experiment(stages.main if stages.main.records else plan).encode(),
        "summary.md": _summary(report).encode(),
    }
    for stage, each in {"search": stages.search, "confirmation": stages.confirmation}.items():
        if each and each is not stages.main:
            written[f"tables/{stage}-trials.csv"] = _trials_csv(each)
    for item in itertools.chain(*report.sections.values()):
        written |= item.files()
    written["index.html"] = _page(plan, stages, report, written).encode()

    files, folder = plan.store.files, report_folder(plan.experiment.name)
    try:
        files.delete(f"{folder}/{_STAMP}")  # written last, so that half a report never passes for current
        plan.store.note_code(plan.code)  # so that `sync` marks the same trials as the report does
        plan.note_search()
        for name, content in written.items():
            files.write(f"{folder}/{name}", content)
        for name in plan.store.report_parts(plan.experiment.name):
            if name not in written:  # of an earlier report, with other options: it would pass for this one's
                files.delete(f"{folder}/{name}")
        files.write(f"{folder}/{_STAMP}", _sources(plan))
    except OSError as error:
        raise InputError(
            f"cannot write to {files.path(folder)} ({error}). Copy the store to a writable place."
        ) from None
    return files.path(f"{folder}/index.html"), report


def _trials_csv(plan: Plan) -> bytes:
    return to_csv(trial_rows(plan), trial_columns(plan)).encode()


def _summary(report: Report) -> str:
    paragraphs = [markdown_text(Strong(alarm)) for alarm in report.alarms]
    paragraphs += [
        text
        for finding in report.findings
        for text in (markdown_text(Strong(finding.verdict)), markdown_text(" ".join(finding.details)))
    ]
    paragraphs += [f"Note: {markdown_text(caveat)}" for caveat in report.caveats]
    paragraphs += map(markdown_text, [report.setup, *report.best_trials])
    paragraphs += [textwrap.indent(text, "    ") for text in report.learners]  # as code
    legend = "\n".join(f"- {markdown_text(Strong(label))}: {markdown_text(words)}" for label, words in report.legend)
    return "\n\n".join([*paragraphs, legend, to_markdown(report.tables[0])])


def _page(plan: Plan, stages: Stages, report: Report, files: dict[str, bytes]) -> str:
    """It holds the other `files` too, so that it can be sent alone."""
    pages = templates()
    pages.tests["chart"] = lambda item: isinstance(item, Chart)
    pages.filters["counted"] = counted
    plans = [plan, *filter(None, [stages.confirmation])] if stages.has_baseline else [plan]
    records = [record for each in plans for record in each.records.values()]
    return pages.get_template("page.html.jinja").render(
        name=plan.experiment.name,
        report=report,
        trials=len(records),
        cpu_hours=number(sum(record.cpu_seconds for record in records) / 3600),
        last_finished=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(record.finished_at for record in records))),
        command=f"robust-rllib run {plan.experiment.arguments}",
        versions=library_versions(*plans),
        superseded=LeftOut(plan).superseded,
        writer_version=VERSION,
        files=files,
    )
