"""The tables that sum up a comparison across its conditions."""

import statistics
from collections.abc import Iterator

from robust_rllib.reporting.cell_tables import NOT_PLANNED
from robust_rllib.reporting.comparisons import Comparison, Row
from robust_rllib.reporting.intervals import LEVEL, TIE_MARGIN, Estimate
from robust_rllib.reporting.markup import Table
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import counted, decimals_for, number, plain, rounded


def aggregate_tables(comparison: Comparison, suffix: str) -> Iterator[Table]:
    yield _aggregates(comparison, suffix)
    if len(comparison.rows) > 1:
        yield _win_counts(comparison, suffix)
        yield from _task_means(comparison, suffix)
    if comparison.anchors:
        yield _normalisation(comparison, suffix)


def scale_of(comparison: Comparison) -> str:
    if comparison.anchors:
        return "Returns are normalised per task: 0 is its lowest trial in this comparison, and 1 its highest."
    return "There is one task, so returns are not normalised."


def _aggregates(comparison: Comparison, suffix: str) -> Table:
    rows, data = [], []
    for method, bootstrap in comparison.bootstraps.items():
        estimates: dict[str, Estimate] = {
            "iqm": comparison.interquartile_means[method].estimate(),
            "mean": bootstrap.mean().estimate(),
        }
        if method != comparison.reference:
            estimates["improvement"] = comparison.improvements[method]
        texts = [estimate.text() for estimate in estimates.values()]
        rows.append([method, str(len(bootstrap.scores)), *texts, NOT_PLANNED][:5])
        columns = {key: value for name, each in estimates.items() for key, value in each.columns(name).items()}
        data.append({"method": method, "trials": len(bootstrap.scores)} | columns)
    return Table(
        f"aggregates{suffix}",
        f"Aggregates of {comparison.name}",
        f"This sums up {counted(len(comparison.rows), 'setting')}, weighted equally. {scale_of(comparison)} "
        f"Brackets hold {LEVEL:.0%} intervals from the spread of the seeds within each task, widened for few seeds. "
        "There is none where a cell has one seed, nor for a mean that no choice of seeds would change.",
        ["method", "trials", "interquartile mean", "mean", f"P(beats {comparison.reference})"],
        1,
        rows,
        data,
    )


def _win_counts(comparison: Comparison, suffix: str) -> Table:
    contests = dict(
        zip(
            ["among all", "without DRC, SR and SR_W", "without GDRC and MRC"],
            map(comparison.win_counts, comparison.contests()),
            strict=False,
        )
    )
    settings = len(comparison.rows)
    data = [
        {"method": method, "settings": settings} | {name: counts.get(method) for name, counts in contests.items()}
        for method in comparison.methods
    ]
    rows = [
        [
            method,
            *(f"{counts[method]} of {settings}" if method in counts else NOT_PLANNED for counts in contests.values()),
        ]
        for method in comparison.methods
    ]
    caption = (
        f"A method wins or ties in a setting if its mean is within {TIE_MARGIN:.0%} of the best one. That is the rule "
        "of Chen et al. (arXiv 2401.05710), and takes no account of standard errors."
    )
    return Table(f"wins{suffix}", f"Wins and ties of {comparison.name}", caption, ["method", *contests], 1, rows, data)


def _noise_type(row: Row) -> str:
    types = {each.setting.perturbation.type if each.setting.perturbation else "none" for each in row.values()}
    return plain(" and ".join(sorted(types)))


def _task_means(comparison: Comparison, suffix: str) -> Iterator[Table]:
    rows, data = [], []
    for task, task_rows in comparison.tasks.items():
        for noise, group in grouped(task_rows, _noise_type).items():
            means = {method: statistics.fmean(row[method].mean for row in group) for method in comparison.methods}
            texts = (rounded(mean, max(1, decimals_for(mean))) for mean in means.values())
            rows.append([task, noise, str(len(group)), *texts])
            labels = {"task": task, "perturbation": noise, "settings": len(group)}
            data += [labels | {"method": method, "mean": mean} for method, mean in means.items()]
    if len(rows) < len(comparison.rows):
        header = ["task", "perturbation", "settings", *comparison.methods]
        caption = "The mean of the settings' mean returns, as in Tables 2 and 3 of Chen et al."
        yield Table(f"task-means{suffix}", "Mean return on each task", caption, header, 2, rows, data)


def _normalisation(comparison: Comparison, suffix: str) -> Table:
    anchors = comparison.anchors.items()
    return Table(
        f"normalisation{suffix}",
        "Normalisation",
        f"{scale_of(comparison)} Normalised returns of different reports are therefore not comparable.",
        ["task", "return at 0", "return at 1"],
        1,
        [[task, number(low), number(high)] for task, (low, high) in anchors],
        [{"task": task, "return_at_0": low, "return_at_1": high} for task, (low, high) in anchors],
    )
