"""Returns: seed by seed, against the noise level, and aggregated across settings."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robust_rllib.reporting.aggregate_tables import scale_of
from robust_rllib.reporting.comparisons import Comparison
from robust_rllib.reporting.curves import mean_and_errors
from robust_rllib.reporting.figures.plotting import MAX_PANELS, Chart, Plotter, legend, panels, sample, sweeps_along
from robust_rllib.reporting.intervals import LEVEL, Estimate
from robust_rllib.reporting.results import grouped, return_name, task_of
from robust_rllib.reporting.text import counted

_NOISE_LEVELS = ("rate", "sigma", "scale")
_THRESHOLDS = 80


def _method_axis(plotter: Plotter, panel: Axes, methods: list[str]) -> None:
    panel.set_yticks(range(len(methods)), [plotter.label(method, 24) for method in methods])
    panel.set_ylim(len(methods) - 0.4, -0.6)


def seed_returns(plotter: Plotter) -> Iterator[Chart]:
    rows = list(grouped(plotter.outcomes, lambda outcome: outcome.condition).values())
    if len(rows) > MAX_PANELS:
        return
    height = max(1.6, 0.9 + 0.28 * max(map(len, rows)))
    figure, axes = panels(plotter.titles(rows), return_name(plotter.outcomes), "", height=height)
    for panel, row in zip(axes, rows, strict=True):
        _method_axis(plotter, panel, [outcome.method for outcome in row])
        for place, outcome in enumerate(row):
            style = plotter.styles[outcome.method]
            if outcome.records:
                mean, error = mean_and_errors(np.array(outcome.returns))
                panel.plot(outcome.returns, [place + 0.2] * len(outcome.returns), ".", color=style["color"], alpha=0.5)
                panel.errorbar([mean], [place - 0.05], xerr=[error], capsize=3, markersize=6, **style)
            else:
                panel.text(0.5, place, "missing", transform=panel.get_yaxis_transform(), ha="center", va="center")
    caption = "Markers are means, bars one standard error, and small dots single seeds."
    yield plotter.chart(figure, "returns", "Return of each seed", caption)


def return_against_noise(plotter: Plotter) -> Iterator[Chart]:
    lines = [
        (level, sweep)
        for outcomes in grouped(plotter.outcomes, lambda outcome: outcome.method).values()
        for level in _NOISE_LEVELS
        for sweep in sweeps_along(outcomes, f"perturbation.{level}")
    ]
    if not lines:
        return
    by_panel = grouped(lines, lambda line: (line[0], line[1].shared(line[1].first.condition)))
    shown, note = sample(list(by_panel), "panels", 2 * MAX_PANELS)
    titles = [plotter.results.name(key[1]) or task_of(by_panel[key][0][1].first.setting) for key in shown]
    figure, axes = panels(titles, "", return_name(plotter.outcomes), 3 if len(shown) == MAX_PANELS else 0)
    for panel, key in zip(axes, shown, strict=True):
        panel.set_xlabel(f"noise {key[0]}")
        for _, sweep in by_panel[key]:
            sweep.draw(panel, lambda outcome: outcome.returns, **plotter.styles[sweep.first.method])
        levels = sorted({level for _, sweep in by_panel[key] for level in sweep.points})
        if len(levels) <= 6:
            panel.set_xticks(levels)
    plotter.legend(figure, [[sweep.first for key in shown for _, sweep in by_panel[key]]], markers=True)
    caption = f"Means over seeds, with one standard error. A gap is a cell with no result.{plotter.dashes}{note}"
    yield plotter.chart(figure, "return-against-noise", "Return against the noise level", caption)


def _intervals(plotter: Plotter, panel: Axes, estimates: Mapping[str, Estimate]) -> None:
    _method_axis(plotter, panel, list(estimates))
    for place, (method, estimate) in enumerate(estimates.items()):
        style = plotter.styles[method]
        if estimate.low is not None and estimate.high is not None:
            panel.barh(place, estimate.high - estimate.low, 0.5, estimate.low, color=style["color"], alpha=0.35)
        panel.plot(estimate.value, place, color=style["color"], marker=style["marker"], markersize=6)
    panel.use_sticky_edges = False


def aggregates(plotter: Plotter, comparison: Comparison, suffix: str) -> Iterator[Chart]:
    if len(comparison.rows) == 1:
        return
    titles = ["Interquartile mean", f"Probability of beating {comparison.reference}", "Performance profile"]
    figure, axes = panels(titles, comparison.unit, "", height=max(2.4, 0.9 + 0.22 * len(comparison.methods)))
    middle, beating, profiles = axes
    _intervals(plotter, middle, {method: each.estimate() for method, each in comparison.interquartile_means.items()})
    _intervals(plotter, beating, comparison.improvements)
    beating.axvline(0.5, color="black", linewidth=0.6, linestyle=":")
    beating.set(xlim=(-0.04, 1.04), xlabel="probability")

    scores = np.concatenate([bootstrap.scores for bootstrap in comparison.bootstraps.values()])
    margin = 0.02 * np.ptp(scores) or 1
    thresholds = np.linspace(scores.min() - margin, scores.max() + margin, _THRESHOLDS)
    styles: dict[str, dict[str, Any]] = {
        method: plotter.styles[method] | {"marker": ""} for method in comparison.methods
    }
    for method, bootstrap in comparison.bootstraps.items():
        shares = [each.estimate() for each in bootstrap.profile(thresholds)]
        value, low, high = np.array([(each.value, each.low, each.high) for each in shares], float).T
        profiles.plot(thresholds, value, **styles[method])
        profiles.fill_between(
            thresholds, np.fmin(low, value), np.fmax(high, value), color=styles[method]["color"], alpha=0.15, lw=0
        )
    profiles.set_ylabel("share of trials above")
    legend(figure, {plotter.label(name): style for name, style in styles.items()})
    caption = (
        f"Over {counted(len(comparison.rows), 'setting')}, with {LEVEL:.0%} intervals from the seeds within each task. "
        f"{scale_of(comparison)}{plotter.dashes}"
    )
    yield plotter.chart(figure, f"aggregates{suffix}", f"Across settings: {comparison.name}", caption)
