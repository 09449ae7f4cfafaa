"""What the binned correctors did: accuracy bin by bin, DRC against its number of bins, and GDRC's choices."""

import itertools
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator

from robust_rllib.reporting.curves import Band, band_of, last_fifth, late_means
from robust_rllib.reporting.figures.plotting import (
    BAND,
    Chart,
    Plotter,
    draw_means,
    legend,
    no_data,
    panels,
    sample,
    sweeps_along,
)
from robust_rllib.reporting.figures.style import step_axis
from robust_rllib.reporting.figures.training import over_time
from robust_rllib.reporting.results import Condition, Outcome, grouped, return_name, task_of
from robust_rllib.spec.correctors import GDRCSettings
from robust_rllib.store.trials import Curve

TRUE_BINS: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": ":"}
FULLEST_AREA = 40  # of a marker, in square points
TRUE_BINS_NOTE = "A dotted line marks the noise's own number of bins."


def against_bins(plotter: Plotter) -> Iterator[Chart]:
    sweeps = sweeps_along((outcome for outcome in plotter.outcomes if outcome.corrector == "drc"), "corrector.bins")
    if not sweeps:
        return
    groups = grouped(sweeps, lambda sweep: (task_of(sweep.first.setting), sweep.first.setting.noise_bins))
    shown, note = sample(list(groups), "rows", 4)
    measures = {
        return_name(sweep.first for sweep in sweeps): lambda outcome: outcome.returns,
        "reward error": lambda outcome: outcome.values("reward_error"),
        "critic loss": lambda outcome: late_means(plotter.curves.read(outcome, ["critic_loss"]), "critic_loss"),
    }
    if not any(sweep.first.setting.knows_clean_reward for sweep in sweeps):
        del measures["reward error"]

    def name(sweep_labels: Condition) -> str:
        return plotter.results.name(pair for pair in sweep_labels if pair[0] != "perturbation.bins") or "DRC"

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
    yield plotter.chart(figure, "against-bins", "DRC against its number of bins", caption + note)


def bin_statistics(curves: list[Curve], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each clean bin's share of the steps, and the share of its steps that end up in it, pooled over seeds."""
    met, right = np.zeros((2, count))
    for curve, label in itertools.product(curves, range(count)):
        frequency = last_fifth(curve, f"bin_frequency_{label}")
        met[label] += np.nansum(frequency)
        right[label] += np.nansum(frequency * last_fifth(curve, f"bin_accuracy_{label}"))
    with np.errstate(invalid="ignore"):  # a bin that was never met has no accuracy
        return met / met.sum(), right / met


def per_bin(plotter: Plotter) -> Iterator[Chart]:
    binned = ([each for each in row if each.setting.bins_are_measured] for row in plotter.rows())
    rows, note = sample([row for row in binned if any(each.corrector for each in row)], limit=3)
    if not rows:
        return
    figure, axes = panels([*plotter.titles(rows), *[""] * len(rows)], "bin of the clean reward", "", len(rows), 1.9)
    for frequencies, accuracies, row in zip(axes, axes[len(rows) :], rows, strict=False):
        width = 0.8 / len(row)
        for place, outcome in enumerate(row):
            count, style = outcome.setting.noise_bins or 0, plotter.styles[outcome.method]
            metrics = [f"bin_{kind}_{label}" for kind in ("frequency", "accuracy") for label in range(count)]
            frequency, accuracy = bin_statistics(plotter.curves.read(outcome, metrics), count)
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
    plotter.legend(figure, rows, markers=True)
    caption = (
        "Above, how often the clean reward falls in each of the noise's bins. Below, how often the reward after any "
        "correction lies in that same bin. A marker's area is in proportion to its bin's frequency, so a bin that is "
        f"all but empty has all but none. Both pool the last fifth of every seed's training.{note}"
    )
    yield plotter.chart(figure, "per-bin", "Frequency and accuracy of each bin", caption)


def _candidates(outcome: Outcome) -> tuple[int, ...]:
    corrector = outcome.setting.corrector
    return corrector.candidates if isinstance(corrector, GDRCSettings) else ()


def gdrc(plotter: Plotter) -> Iterator[Chart]:
    outcomes, note = sample([each for row in plotter.rows() for each in row if _candidates(each)], "cells", 6)
    if not outcomes:
        return
    bands: dict[Outcome, dict[str, Band | None]] = {}
    losses: dict[Outcome, list[np.ndarray]] = {}
    for outcome in outcomes:
        over_steps = ["critic_range_low", "critic_range_high", *(f"critic_votes_{n}" for n in _candidates(outcome))]
        loss_names = [f"critic_loss_{count}" for count in _candidates(outcome)]
        curves = plotter.curves.read(outcome, over_steps + loss_names)
        bands[outcome] = {name: band_of(curves, name, outcome.setting.env_steps) for name in over_steps}
        losses[outcome] = [late_means(curves, name) for name in loss_names]
    yield _votes(plotter, bands, note)

    rows = list(grouped(outcomes, lambda outcome: outcome.condition).values())
    figure = over_time(
        plotter, rows, "reward", lambda each: [bands[each][f"critic_range_{end}"] for end in ("low", "high")]
    )
    yield plotter.chart(
        figure, "gdrc-range", "GDRC's reward range", f"The two ends of the range that it estimates. {BAND}{note}"
    )

    figure, axes = panels(plotter.titles(rows), "candidate number of bins", "critic loss")
    for panel, row in zip(axes, rows, strict=True):
        panel.xaxis.set_major_locator(MaxNLocator(9, integer=True))
        if bins := row[0].setting.noise_bins:
            panel.axvline(bins, **TRUE_BINS)
        for outcome in row:
            draw_means(panel, _candidates(outcome), losses[outcome], **plotter.styles[outcome.method])
    plotter.legend(figure, rows, markers=True)
    caption = f"Over the last fifth of training: means over seeds, with one standard error. {TRUE_BINS_NOTE}{note}"
    yield plotter.chart(figure, "gdrc-loss", "GDRC's loss against the number of bins", caption)


def _votes(plotter: Plotter, bands: dict[Outcome, dict[str, Band | None]], note: str) -> Chart:
    titles = [f"{plotter.label(outcome.method)}: {plotter.results.title(outcome)}" for outcome in bands]
    figure, axes = panels(titles, "environment steps", "candidate number of bins")
    mesh = None
    for panel, (outcome, cell_bands) in zip(axes, bands.items(), strict=True):
        candidates = _candidates(outcome)
        votes = list(filter(None, (cell_bands[f"critic_votes_{count}"] for count in candidates)))
        # There are none if the rewards' range never had any width.
        if len(votes) < len(candidates) or len({len(band.steps) for band in votes}) > 1:
            no_data(panel)
            continue
        means = np.array([band.mean for band in votes])
        edges = np.append(0, votes[0].steps), np.arange(len(candidates) + 1) - 0.5
        mesh = panel.pcolormesh(*edges, means / means.sum(0), cmap="Blues", vmin=0, vmax=1, rasterized=True)
        every = 1 + len(candidates) // 11
        panel.set_yticks(range(0, len(candidates), every), map(str, candidates[::every]))
        step_axis(panel)
        if (bins := outcome.setting.noise_bins) in candidates:
            panel.axhline(candidates.index(bins), **TRUE_BINS)
    if mesh:
        figure.colorbar(mesh, ax=axes, label="share of the votes", aspect=30)
    caption = f"Each candidate's share of the decayed votes, as a mean over seeds. {TRUE_BINS_NOTE}{note}"
    return plotter.chart(figure, "gdrc-votes", "GDRC's votes", caption)
