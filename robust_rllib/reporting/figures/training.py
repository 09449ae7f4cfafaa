"""The course of training: learning curves, other metrics against the steps, and the states that were visited."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from robust_rllib.reporting.curves import Band
from robust_rllib.reporting.figures.plotting import BAND, MAX_PANELS, Chart, Plotter, draw_band, no_data, panels, sample
from robust_rllib.reporting.figures.style import step_axis, wrapped
from robust_rllib.reporting.results import ESTIMATED, Outcome, scored_reward, task_of

MAX_LEARNING_FIGURES = 4
MAX_STATES = 20_000  # per cell
MAX_METHODS = 6
_SQUARES = 40


def over_time(
    plotter: Plotter, rows: list[list[Outcome]], y: str, bands: Callable[[Outcome], list[Band | None]]
) -> Figure:
    figure, axes = panels(plotter.titles(rows), "environment steps", y)
    for panel, row in zip(axes, rows, strict=True):
        step_axis(panel)
        for outcome in row:
            for band in filter(None, bands(outcome)):
                draw_band(panel, band, plotter.styles[outcome.method])
        panel.set_xlim(left=0)
        if not panel.lines:
            no_data(panel)
    plotter.legend(figure, rows)
    return figure


def learning_curves(plotter: Plotter) -> Iterator[Chart]:
    rows, note = sample(plotter.rows(), limit=MAX_LEARNING_FIGURES * MAX_PANELS)
    evaluated = all(
        (each.setting.evaluation.every or each.setting.env_steps) < each.setting.env_steps
        for row in rows
        for each in row
    )
    episodes = "evaluation" if evaluated else "training"

    def is_estimated(outcome: Outcome) -> bool:
        """A budget of checks gives no estimate during training."""
        return outcome.basis.by_checks and not outcome.basis.has_budget

    def bands(outcome: Outcome) -> list[Band | None]:
        if is_estimated(outcome):
            return [plotter.curves.band(outcome, "estimated_return")]
        # Without a perturbation or a true reward, the observed reward is the environment's own.
        in_training = "clean_return" if outcome.setting.knows_clean_reward else "observed_return"
        return [plotter.curves.band(outcome, "evaluation_return" if evaluated else in_training)]

    reward = scored_reward(each.setting for row in rows for each in row)
    meanings = {
        False: (f"{episodes} return", f"The return of {episodes} episodes on {reward}."),
        True: (ESTIMATED, f"Where trusted rewards contradict the readings, the {ESTIMATED} of training episodes."),
    }
    unread = (each for row in rows for each in row if not (each.setting.knows_clean_reward or is_estimated(each)))
    if not evaluated and any(record.missing_share for each in unread for record in each.records):
        meanings[False] = "training return, missing rewards as 0", meanings[False][1]
    if any(each.basis.is_in_doubt and each.basis.has_budget for row in rows for each in row):
        meanings[False] = f"{meanings[False][0]}, by the readings", f"{meanings[False][1]} The checks contradict that."
    kinds = sorted({is_estimated(each) for row in rows for each in row})
    label = " or ".join(meanings[kind][0] for kind in kinds)
    caption = f"{' '.join(meanings[kind][1] for kind in kinds)} {BAND}{plotter.dashes}{note}"
    for page, start in enumerate(range(0, len(rows), MAX_PANELS), 1):
        figure = over_time(plotter, rows[start : start + MAX_PANELS], label, bands)
        several = len(rows) > MAX_PANELS
        yield plotter.chart(
            figure, "learning-curves" + several * f"-{page}", "Learning curves" + several * f" {page}", caption
        )


def _metric(plotter: Plotter, rows: list[list[Outcome]], metric: str, title: str, meaning: str) -> Iterator[Chart]:
    rows, note = sample([row for row in rows if row])
    if rows:
        figure = over_time(plotter, rows, metric.replace("_", " "), lambda each: [plotter.curves.band(each, metric)])
        if metric == "fall_rate":
            for panel in figure.axes:
                panel.set_ylim(-0.05, 1.05)
        yield plotter.chart(figure, metric.replace("_", "-"), title, f"{meaning} {BAND}{note}")


def reward_error(plotter: Plotter) -> Iterator[Chart]:
    rows = [
        [outcome for outcome in row if outcome.setting.knows_clean_reward]
        for row in plotter.rows()
        if any(outcome.corrector for outcome in row)
    ]
    meaning = "The mean absolute difference between the reward learnt from and the clean one."
    return _metric(plotter, rows, "reward_error", "Reward error during training", meaning)


def ader(plotter: Plotter) -> Iterator[Chart]:
    rows = [row for row in plotter.rows() if any(outcome.setting.algorithm.type == "ader" for outcome in row)]
    twins = [[outcome for outcome in row if outcome.setting.algorithm.type in ("ader", "td3")] for row in rows]
    meaning = "The weight of the critics' disagreement: a bonus below 0, a penalty above it, and 1 in TD3."
    yield from _metric(plotter, twins, "eta", "ADER's eta", meaning)
    meaning = "The share of training episodes that terminate before their time limit."
    yield from _metric(plotter, rows, "fall_rate", "Fall rate", meaning)


def project(samples: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each sample on the first two principal components of them all, and the share of variance in each."""
    pooled = np.concatenate(samples)
    centre = pooled.mean(0)
    variances, directions = np.linalg.eigh(np.cov(pooled.T, ddof=0))
    projected = [(states - centre) @ directions[:, :-3:-1] for states in samples]
    return projected, variances[:-3:-1] / (variances.sum() or 1)


def visited_states(plotter: Plotter) -> Iterator[Chart]:
    keeping = ([outcome for outcome in row if outcome.setting.keep_states] for row in plotter.rows())
    one_task = [row[:MAX_METHODS] for row in keeping if len({task_of(outcome.setting) for outcome in row}) == 1]
    rows, note = sample(one_task, limit=4)
    kept = [{outcome: plotter.curves.states(outcome, MAX_STATES) for outcome in row} for row in rows]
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
            shades = LinearSegmentedColormap.from_list("", ["white", plotter.styles[outcome.method]["color"]])
            panel.pcolormesh(*edges, density, cmap=shades, norm=scale, rasterized=True)
            panel.set_title(f"{plotter.label(outcome.method, 34)}\n{wrapped(plotter.results.title(outcome))}")
            panel.set_xlabel(f"component 1 ({shares[0]:.0%} of variance)")
        row_axes[0].set_ylabel(f"component 2 ({shares[1]:.0%})")
        for unused in row_axes[len(row) :]:
            unused.set_axis_off()
    caption = (
        "A random sample of the observations of training, not standardised. The panels of a row share one "
        f"projection and one logarithmic scale, on which stronger colour is more visits.{note}"
    )
    yield plotter.chart(figure, "visited-states", "Visited states", caption)
