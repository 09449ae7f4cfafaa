"""Plots of an episode's observations and actions."""

import io
import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from robust_rllib.reporting.figures.style import PALETTE, styled, with_powers_of_ten
from robust_rllib.reporting.text import significant
from robust_rllib.review.signals import Signals
from robust_rllib.rewards.checks.questions import Question

MOST_OBSERVATIONS, MOST_ACTIONS = 12, 4  # that have a panel each
_INCHES, _DPI = 11, 110
_OBSERVED, _MARKED, _ACTED = PALETTE[:3]


def _panel(axes: Axes, name: str, values: np.ndarray, question: Question, *, is_action: bool) -> None:
    """Step k runs from k - 1 to k on the axis, so its result lies at k."""
    start, step = question.episode.offset, question.step
    edges, result = start + np.arange(len(question.episode) + 1), len(question.episode) if step is None else step + 1
    if is_action:
        axes.stairs(values, edges, baseline=None, color=_ACTED, linewidth=1.4)
    else:
        axes.plot(edges, values, color=_OBSERVED)
        axes.plot(edges[result], values[result], "o", color=_MARKED, clip_on=False)
    if step is not None:
        axes.axvspan(edges[step], edges[result], color=_MARKED, alpha=0.25, linewidth=0)
    axes.set_title(f"{name:.34} = {significant(values[result - is_action], 4)}", loc="left", y=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(3))


def _heat_map(axes: Axes, kind: str, series: dict[str, np.ndarray], question: Question) -> None:
    values, start = np.array(list(series.values()), float), question.episode.offset
    scaled = (values - values.min(1, keepdims=True)) / (np.ptp(values, axis=1, keepdims=True) + 1e-30)
    left = start + (0 if kind == "actions" else -0.5)
    axes.imshow(scaled, aspect="auto", extent=(left, left + values.shape[1], len(values) - 0.5, -0.5), vmin=0, vmax=1)
    if question.step is not None:
        axes.axvspan(start + question.step, start + question.step + 1, fill=False, color=_MARKED, linewidth=2)
    title = f"All {len(values):,} {kind}, a row for each: dark at its lowest value, and bright at its highest"
    axes.set_title(title, loc="left", y=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def plot(question: Question, signals: Signals) -> bytes:
    """A PNG with a panel for each of the first series, and a heat map of all where there are more."""
    panels, maps = [], {}
    for kind, series, most in (
        ("observations", signals.observations, MOST_OBSERVATIONS),
        ("actions", signals.actions, MOST_ACTIONS),
    ):
        if len(series) > most:
            maps[kind], most = series, min(most, 8)
        panels += [(name, values, kind == "actions") for name, values in itertools.islice(series.items(), most)]
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    height = min(2.4 * (rows + len(maps)) + 1.2, 5.8)
    with styled():
        figure = Figure((_INCHES, height), _DPI)
        margins = {"left": 0.06, "right": 0.985, "top": 1 - 0.3 / height, "bottom": 0.6 / height}
        grid = figure.add_gridspec(rows + len(maps), columns, hspace=0.45, wspace=0.3, **margins)
        for index, (name, values, is_action) in enumerate(panels):
            axes = figure.add_subplot(grid[divmod(index, columns)])
            axes.tick_params(labelbottom=index + columns >= len(panels) and not maps)
            _panel(axes, name, values, question, is_action=is_action)
        for row, (kind, series) in enumerate(maps.items(), rows):
            axes = figure.add_subplot(grid[row, :])
            axes.tick_params(labelbottom=row == grid.nrows - 1)
            _heat_map(axes, kind, series, question)
        legend = "The dots and the titles give the values at the end of the episode."
        if question.step is not None:
            number = question.episode.offset + question.step + 1
            legend = f"Step {number:,} is shaded. The titles give its action, and the observations that it led to."
        figure.supxlabel(f"Steps taken in the episode. {legend}", fontsize=10)
        with_powers_of_ten(figure)
        figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()
