"""Builds the tables and figures of the README, docs/results.md and docs/speed.md from the trials in docs/results/.

    python -m benchmarks.results.page [STORAGE ...]

It first takes the experiments' finished trials from each STORAGE.
"""

import re
import sys

from benchmarks.results import committed, evidence_tables, paper_tables
from benchmarks.time_to_return import tables, times
from robust_rllib.reporting.figures import plotting
from robust_rllib.store.store import Store

PAGES = [committed.ROOT / "README.md", committed.ROOT / "docs" / "results.md", committed.ROOT / "docs" / "speed.md"]
FIGURES = {
    "unseen-tasks": evidence_tables.unseen_figure,
    "laptop-reacher": paper_tables.return_against_rate,
    "laptop-cartpole-averaged": paper_tables.return_against_rate,
}


def runs_table():
    table = [["Experiment", "Steps", "Seeds", "Trials run", "Outdated", "CPU-hours"]]
    for name in committed.EXPERIMENTS:
        experiment, rows = committed.experiment_of(name), committed.committed(name).values()
        count = f"[{len(rows)} of {len(experiment.cells) * len(experiment.seeds)}](results/{name}.csv)"
        outdated = sum(bool(committed.outdated_mark([row])) for row in rows)
        hours = sum(committed.column(rows, "cpu_seconds")) / 3600
        steps, seeds = experiment.cells[0].setting.env_steps, len(experiment.seeds)
        table.append([f"`{name}`", f"{steps:,}", str(seeds), count, str(outdated), f"{hours:.2f}"])
    return committed.markdown(table)


TABLES = {
    "runs": runs_table,
    "returns": paper_tables.returns_table,
    "unseen-returns": evidence_tables.unseen_returns,
    "unseen-summary": evidence_tables.unseen_summary,
    "overall": evidence_tables.overall,
    "equal-footing": evidence_tables.equal_footing,
    "td3-beside-sbx": evidence_tables.td3_beside_sbx,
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
            draw(name).savefig(committed.FOLDER / f"{name}.png")
