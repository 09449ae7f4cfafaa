"""Correction bin by bin, and against the critic's number of bins."""

import itertools
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator

from robust_rllib.report.curves import last_fifth, late_means
from robust_rllib.report.figures.canvas import (
    Chart,
    chart,
    legend,
    panels,
    sample,
)
from robust_rllib.report.figures.scene import Scene
from robust_rllib.report.figures.sweeps import sweeps_along
from robust_rllib.report.results import Condition, grouped, return_name, task_of
from robust_rllib.store.trials import Curve

TRUE_BINS: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": ":"}
FULLEST_AREA = 40  # of a marker, in square points
TRUE_BINS_NOTE = "A dotted line marks the noise's own number of bins."


def against_bins(scene: Scene) -> Iterator[Chart]:
    sweeps = sweeps_along((outcome for outcome in scene.outcomes if outcome.corrector == "drc"), "corrector.bins")
    if not sweeps:
        return
    groups = grouped(sweeps, lambda sweep: (task_of(sweep.first.setting), sweep.first.setting.noise_bins))
    shown, note = sample(list(groups), "rows", 4)
    measures = {
        return_name(sweep.first for sweep in sweeps): lambda outcome: outcome.returns,
        "reward error": lambda outcome: outcome.values("reward_error"),
        "critic loss": lambda outcome: late_means(scene.curves.read(outcome, ["critic_loss"]), "critic_loss"),
    }
    if not any(sweep.first.setting.knows_clean_reward for sweep in sweeps):
        del measures["reward error"]

    def name(sweep_labels: Condition) -> str:
        return scene.results.name(pair for pair in sweep_labels if pair[0] != "perturbation.bins") or "DRC"

    names = {id(sweep): name(sweep.shared(sweep.first.cell.labels.items())) for key in shown for sweep in groups[key]}
    distinct = list(dict.fromkeys(names.values()))
    # These lines are not methods, so they avoid the methods' colours.
    shades = matplotlib.colormaps["copper"](np.linspace(0, 0.9, len(distinct)))
    styles = {each: {"color": shade, "marker": "o"} for each, shade in zip(distinct, shades, strict=True)}
    titles = [task + (f", noise of {bins} bins" if bins else "") for task, bins in shown for _ in measures]
    figure, axes = panels(titles, "the critic's bins", "", len(measures))
    for panel, (key, measure) in zip(axes, itertools.product(shown, measures), strict=True):
        panel.set_ylabel(measure)
        panel.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        if key[1]:
            panel.axvline(key[1], **TRUE_BINS)
        for sweep in groups[key]:
            sweep.draw(panel, measures[measure], **styles[names[id(sweep)]])
    legend(figure, styles)
    caption = f"Means ± one standard error. Error and loss are of the last fifth of training. {TRUE_BINS_NOTE}"
    yield chart(figure, "against-bins", "DRC against its number of bins", caption + note)


def bin_statistics(curves: list[Curve], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each clean bin's share of the steps, and the share of its steps that end up in it, pooled over seeds."""
    met, right = np.zeros((2, count))
    for curve, label in itertools.product(curves, range(count)):
        frequency = last_fifth(curve, f"bin_frequency_{label}")
        met[label] += np.nansum(frequency)
        right[label] += np.nansum(frequency * last_fifth(curve, f"bin_accuracy_{label}"))
    with np.errstate(invalid="ignore"):  # a bin that was never met has no accuracy
        return met / met.sum(), right / met


def per_bin(scene: Scene) -> Iterator[Chart]:
    binned = ([each for each in row if each.setting.bins_are_measured] for row in scene.rows())
    rows, note = sample([row for row in binned if any(each.corrector for each in row)], limit=3)
    if not rows:
        return
    figure, axes = panels([*scene.titles(rows), *[""] * len(rows)], "bin of the clean reward", "", len(rows), 1.9)
    for frequencies, accuracies, row in zip(axes, axes[len(rows) :], rows, strict=False):
        width = 0.8 / len(row)
        for place, outcome in enumerate(row):
            count, style = outcome.setting.noise_bins or 0, scene.styles[outcome.method]
            metrics = [f"bin_{kind}_{label}" for kind in ("frequency", "accuracy") for label in range(count)]
            frequency, accuracy = bin_statistics(scene.curves.read(outcome, metrics), count)
            places = np.arange(count) + (place + 0.5) * width - 0.4
            frequencies.bar(places, frequency, width, color=style["color"])
            areas = FULLEST_AREA * frequency / np.fmax.reduce(frequency)
            accuracies.scatter(places, accuracy, areas, color=style["color"], marker=style["marker"], linewidths=0.3)
        for panel in (frequencies, accuracies):
            panel.set_xlim(-0.6, max(each.setting.noise_bins or 0 for each in row) - 0.4)
            panel.xaxis.set_major_locator(MaxNLocator(10, integer=True))
        accuracies.set_ylim(-0.05, 1.05)
    axes[0].set_ylabel("frequency")
    axes[len(rows)].set_ylabel("accuracy")
    scene.legend(figure, rows, markers=True)
    caption = (
        "Above, how often the clean reward falls in each of the noise's bins. Below, how often the reward after any "
        "correction lies in that same bin. A marker's area is in proportion to its bin's frequency, so a bin that is "
        f"all but empty has all but none. Both pool the last fifth of every seed's training.{note}"
    )
    yield chart(figure, "per-bin", "Frequency and accuracy of each bin", caption)
