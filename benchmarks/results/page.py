"""Builds every table and figure of the README and the pages of results, from the trials in docs/results/.

    python -m benchmarks.results.page [STORAGE ...]

It first takes the experiments' finished trials from each STORAGE.
"""

import re
import sys

from benchmarks.results import committed, grid, headline, smaller_studies
from benchmarks.time_to_return import tables, times
from robust_rllib.reporting.figures import plotting
from robust_rllib.store.store import Store

PAGES = [committed.ROOT / "docs" / "results.md", committed.FOLDER / "README.md"]
FIGURES = {headline.NAME: headline.figure, grid.NAME: grid.figure}


def runs_table():
    table = [["Experiment", "Steps", "Seeds", "Trials run", "Outdated", "CPU-hours"]]
    for name in committed.EXPERIMENTS:
        experiment, rows = committed.experiment_of(name), committed.committed(name).values()
        count = f"[{len(rows)} of {len(experiment.cells) * len(experiment.seeds)}]({name}.csv)"
        outdated = sum(bool(committed.outdated_mark([row])) for row in rows)
        hours = sum(committed.column(rows, "cpu_seconds")) / 3600
        steps, seeds = experiment.cells[0].setting.env_steps, len(experiment.seeds)
        table.append([f"`{name}`", f"{steps:,}", str(seeds), count, str(outdated), f"{hours:.2f}"])
    return committed.markdown(table)


TABLES = {
    "runs": runs_table,
    "headline": headline.gains_table,
    "headline-returns": headline.returns_table,
    "grid": grid.summary_table,
    "grid-leads": grid.leads_table,
    "grid-returns": grid.returns_table,
    "returns": smaller_studies.returns_table,
    "seeds": smaller_studies.seeds_table,
    "cures": smaller_studies.cures_table,
    "time-to-return": lambda: committed.markdown(tables.against_peers(times.Times(times.COMMITTED))),
    "time-under-faults": lambda: committed.markdown(tables.under_faults(times.Times(times.COMMITTED))),
}


def rebuilt(page):
    """The page with each table between `<!-- TABLE EXPERIMENT ... -->` and `<!-- end -->` made anew."""

    def table(match):
        kind, *names = match[1].split()
        return f"<!-- {match[1]} -->\n{TABLES[kind](*names)}<!-- end -->"

    return re.sub(r"<!-- ([\w -]+) -->\n.*?<!-- end -->", table, page, flags=re.DOTALL)


if __name__ == "__main__":
    for name in committed.EXPERIMENTS:
        committed.collect(name, [Store(each) for each in sys.argv[1:]])
    for page in PAGES:
        page.write_text(rebuilt(page.read_text("utf-8")), "utf-8")
    with plotting.styled():
        for name, draw in FIGURES.items():
            draw().savefig(committed.FOLDER / f"{name}.png")
