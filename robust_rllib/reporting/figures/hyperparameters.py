"""The objective over searched or swept values."""

import statistics
from collections.abc import Iterator

import numpy as np

from robust_rllib.reporting.figures.plotting import Chart, Plotter, no_data, panels, sample
from robust_rllib.reporting.figures.style import PALETTE, wrapped
from robust_rllib.reporting.results import Outcome, Results, grouped, measure_words
from robust_rllib.reporting.text import number
from robust_rllib.reporting.winners import Winner
from robust_rllib.spec.search import OBJECTIVES

_ADER_KEYS = ["algorithm.alpha", "algorithm.kappa"]
_MAX_NUMBERED = 130  # squares


def _mean(outcome: Outcome, objective: str) -> float:
    """NaN until every seed has finished: a mean of fewer would look the same, and be less sure."""
    values = outcome.values(outcome.basis.measure(objective))
    admitted = all(outcome.basis.admits(record, objective) for record in outcome.records)
    return statistics.fmean(values) if values and admitted and not outcome.unfinished else np.nan


def _name(results: Results, objective: str) -> str:
    return " or ".join(dict.fromkeys(measure_words(each.basis.measure(objective)) for each in results.outcomes))


def objective_landscape(plotter: Plotter, winners: list[Winner]) -> Iterator[Chart]:
    results, best = plotter.results, {winner.ranking[0] for winner in winners}
    search = results.document.search
    if search and (
        search.method != "grid" or {len(cell.searched) for cell in results.plan.cells} != {2} or len(search.space) != 2
    ):
        yield from _scatter(plotter, best)
    elif search:
        yield _heat_map(plotter, list(search.space), search.objective, best)
    elif any(outcome.cell.labels.keys() >= set(_ADER_KEYS) for outcome in results.outcomes):
        yield _heat_map(plotter, _ADER_KEYS, "return", best)


def _heat_map(plotter: Plotter, keys: list[str], objective: str, best: set[Outcome]) -> Chart:
    results = plotter.results
    outcomes = (outcome for outcome in results.outcomes if outcome.cell.labels.keys() >= set(keys))
    maps = grouped(outcomes, lambda each: tuple(pair for pair in each.cell.labels.items() if pair[0] not in keys))
    shown, note = sample(list(maps), "maps", 4)
    titles = [results.name(labels) or results.title(maps[labels][0]) for labels in shown]
    figure, axes = panels(titles, results.short_key(keys[1]), results.short_key(keys[0]), min(2, len(shown)), 3.4)
    figure.set_figwidth(6.6 if len(shown) == 1 else 12)
    for panel, labels in zip(axes, shown, strict=True):
        down, across = (list(dict.fromkeys(each.cell.labels[key] for each in maps[labels])) for key in keys)
        means = np.full((len(down), len(across)), np.nan)
        for outcome in maps[labels]:
            row, column = down.index(outcome.cell.labels[keys[0]]), across.index(outcome.cell.labels[keys[1]])
            means[row, column] = _mean(outcome, objective)
            if outcome in best:
                panel.bar(column, 0.94, 0.94, row - 0.47, fill=False, edgecolor=PALETTE[1], linewidth=2.5)
        if np.isnan(means).all():
            no_data(panel)
            continue
        colours = "viridis" if OBJECTIVES[objective] > 0 else "viridis_r"
        image = panel.imshow(means, colours, origin="lower", aspect="auto")
        figure.colorbar(image, label=_name(results, objective))
        panel.set_xticks(range(len(across)), [wrapped(results.label_text(label), 12) for label in across])
        panel.set_yticks(range(len(down)), [wrapped(results.label_text(label), 12) for label in down])
        size = 7 if len(across) > 6 else 9
        for row, column in np.argwhere(np.isfinite(means)) if means.size <= _MAX_NUMBERED else ():
            bright = image.to_rgba(means[row, column])[1] > 0.6
            text = number(means[row, column])
            panel.text(column, row, text, ha="center", va="center", size=size, color="black" if bright else "white")
    caption = "Means over seeds; brighter is better. A blank square cannot be ranked on every seed."
    caption += " The winner is outlined." if best else ""
    return plotter.chart(figure, "heat-map", f"Mean {_name(results, objective)} over the grid", caption + note)


def _scatter(plotter: Plotter, best: set[Outcome]) -> Iterator[Chart]:
    results, search = plotter.results, plotter.results.document.search
    assert search
    rows = [[each for each in row if np.isfinite(_mean(each, search.objective))] for row in results.conditions.values()]
    shown, note = sample([(row, key) for row in rows if row for key in row[0].cell.searched], "panels")
    if not shown:
        return
    objective = _name(results, search.objective)
    figure, axes = panels([results.title(row[0]) for row, _ in shown], "", objective)
    for panel, (row, key) in zip(axes, shown, strict=True):
        panel.set_xlabel(results.short_key(key))
        if search.space[key].log_uniform:
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter("")
        labels = [outcome.cell.labels[key] for outcome in row]
        numeric = not any(isinstance(label, str | bool) for label in labels)
        for outcome, label in zip(row, labels, strict=True):
            x = label if numeric else wrapped(results.label_text(label), 12)
            marker, colour, size = ("*", PALETTE[1], 11) if outcome in best else ("o", "black", 4)
            panel.plot([x], [_mean(outcome, search.objective)], marker, color=colour, markersize=size)
    caption = f"A point per candidate that finished on every seed, at its mean. The star is the winner.{note}"
    yield plotter.chart(figure, "search", f"Mean {objective} against each searched value", caption)
