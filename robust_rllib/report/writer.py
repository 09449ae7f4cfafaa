"""Writing a report's folder: the page, and each table and figure as files of their own."""

import time

from robust_rllib.errors import InputError
from robust_rllib.report import provenance
from robust_rllib.report.contents import Contents, contents_of
from robust_rllib.report.figures.canvas import Chart
from robust_rllib.report.formats import Strong, markdown_text, to_csv, to_latex, to_markdown
from robust_rllib.report.frames import require_results, trial_columns, trial_rows
from robust_rllib.report.pages import templates
from robust_rllib.report.text import number
from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.format import FORMAT_VERSION
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import report_folder
from robust_rllib.version import VERSION

_STAMP = ".sources"


def _sources(plan: Plan) -> bytes:
    """A digest of what the report of a grid is made from."""
    experiment, finished = plan.experiment, {key: record.finished_at for key, record in plan.records.items()}
    asked = [experiment.arguments, repr(experiment.document.report), provenance.resolved_experiment(plan)]
    return fingerprint([VERSION, FORMAT_VERSION, asked, finished, plan.outdated, plan.absent_modules]).encode()


def refresh_report(plan: Plan) -> str:
    """Writes the report, unless it is already that of this finished grid. Returns where the page is."""
    files, folder = plan.store.files, report_folder(plan.experiment.name)
    settled = not (plan.missing or plan.experiment.document.search)
    written = files.exists(f"{folder}/index.html") and files.exists(f"{folder}/{_STAMP}")
    if settled and written and files.read(f"{folder}/{_STAMP}") == _sources(plan):
        return files.path(f"{folder}/index.html")
    return write_report(plan)[0]


def write_report(plan: Plan) -> tuple[str, Contents]:
    """Returns where the page is, and what it says."""
    require_results(plan)
    contents, resolved = contents_of(plan), provenance.resolved_experiment(plan)
    texts = {
        "trials.csv": to_csv(trial_rows(plan), trial_columns(plan)),
        "resolved.yaml": resolved,
        "summary.md": _summary(contents),
    }
    for table in contents.tables:
        forms = {"csv": to_csv(table.data), "md": to_markdown(table), "tex": to_latex(table)}
        texts |= {f"tables/{table.name}.{suffix}": text for suffix, text in forms.items()}
    written = {name: text.encode() for name, text in texts.items()}
    for chart in contents.charts:
        written |= {f"figures/{chart.name}.png": chart.png, f"figures/{chart.name}.pdf": chart.pdf}
    written["index.html"] = _page(plan, contents, written).encode()

    files, folder = plan.store.files, report_folder(plan.experiment.name)
    try:
        files.delete(f"{folder}/{_STAMP}")  # written last, so that half a report never passes for current
        plan.store.note_code(plan.code)  # so that `sync` marks the same trials as the report does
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
    return files.path(f"{folder}/index.html"), contents


def _summary(contents: Contents) -> str:
    paragraphs = [
        text
        for finding in contents.findings
        for text in (markdown_text(Strong(finding.verdict)), markdown_text(" ".join(finding.details)))
    ]
    paragraphs += [f"Note: {markdown_text(caveat)}" for caveat in contents.caveats]
    paragraphs += map(markdown_text, [contents.setup, *contents.best_trials])
    legend = "\n".join(f"- {markdown_text(Strong(label))}: {markdown_text(words)}" for label, words in contents.legend)
    return "\n\n".join([*paragraphs, legend, to_markdown(contents.tables[0])])


def _page(plan: Plan, contents: Contents, files: dict[str, bytes]) -> str:
    """It holds the other `files` too, so that it can be sent alone."""
    pages = templates()
    pages.tests["chart"] = lambda item: isinstance(item, Chart)
    records = plan.records.values()
    return pages.get_template("page.html.jinja").render(
        name=plan.experiment.name,
        contents=contents,
        trials=len(records),
        cpu_hours=number(sum(record.cpu_seconds for record in records) / 3600),
        last_finished=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(record.finished_at for record in records))),
        command=provenance.command(plan),
        versions=provenance.library_versions(plan),
        writer_version=VERSION,
        files=files,
    )
