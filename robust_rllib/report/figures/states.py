"""The states that each method visited, on their two principal components."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from robust_rllib.report.figures.canvas import Chart, chart, panels, sample, wrapped
from robust_rllib.report.figures.scene import Scene
from robust_rllib.report.results import task_of

MAX_STATES = 20_000  # per cell
MAX_METHODS = 6
_SQUARES = 40


def project(samples: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each sample on the first two principal components of them all, and the share of variance in each."""
    pooled = np.concatenate(samples)
    centre = pooled.mean(0)
    variances, directions = np.linalg.eigh(np.cov(pooled.T, ddof=0))
    projected = [(states - centre) @ directions[:, :-3:-1] for states in samples]
    return projected, variances[:-3:-1] / (variances.sum() or 1)


def visited_states(scene: Scene) -> Iterator[Chart]:
    keeping = ([outcome for outcome in row if outcome.setting.keep_states] for row in scene.rows())
    one_task = [row[:MAX_METHODS] for row in keeping if len({task_of(outcome.setting) for outcome in row}) == 1]
    rows, note = sample(one_task, limit=4)
    kept = [{outcome: scene.curves.states(outcome, MAX_STATES) for outcome in row} for row in rows]
    planes = [
        {each: states for each, states in row.items() if states is not None and states.shape[1] > 1} for row in kept
    ]
    planes = [row for row in planes if len({states.shape[1] for states in row.values()}) == 1]
    if not planes:
        return
    columns = max(map(len, planes))
    figure, axes = panels([""] * (columns * len(planes)), "", "", columns, 2.7)
    for index, row in enumerate(planes):
        points, shares = project(list(row.values()))
        edges = [np.histogram_bin_edges(values, _SQUARES) for values in np.concatenate(points).T]
        densities = [np.histogram2d(each[:, 0], each[:, 1], edges)[0].T / len(each) for each in points]
        scale = LogNorm(0.5 / max(map(len, points)), max(density.max() for density in densities))
        row_axes = axes[index * columns : (index + 1) * columns]
        for panel, outcome, density in zip(row_axes, row, densities, strict=False):
            shades = LinearSegmentedColormap.from_list("", ["white", scene.styles[outcome.method]["color"]])
            panel.pcolormesh(*edges, density, cmap=shades, norm=scale, rasterized=True)
            panel.set_title(f"{wrapped(outcome.method)}\n{wrapped(scene.results.title(outcome))}")
            panel.set_xlabel(f"component 1 ({shares[0]:.0%} of variance)")
        row_axes[0].set_ylabel(f"component 2 ({shares[1]:.0%})")
        for unused in row_axes[len(row) :]:
            unused.set_axis_off()
    caption = (
        "A random sample of the observations of training, not standardised. The panels of a row share one "
        f"projection and one logarithmic scale, on which stronger colour is more visits.{note}"
    )
    yield chart(figure, "visited-states", "Visited states", caption)
