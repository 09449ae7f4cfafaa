"""Metrics over the course of training, a panel per setting."""

from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from robust_rllib.report.curves import Band
from robust_rllib.report.figures.canvas import (
    BAND,
    MAX_PANELS,
    Chart,
    chart,
    draw_band,
    no_data,
    panels,
    sample,
    step_axis,
)
from robust_rllib.report.figures.scene import Scene
from robust_rllib.report.results import ESTIMATED, Outcome, scored_reward

MAX_LEARNING_FIGURES = 4


def over_time(scene: Scene, rows: list[list[Outcome]], y: str, bands: Callable[[Outcome], list[Band | None]]) -> Figure:
    figure, axes = panels(scene.titles(rows), "environment steps", y)
    for panel, row in zip(axes, rows, strict=True):
        step_axis(panel)
        for outcome in row:
            for band in filter(None, bands(outcome)):
                draw_band(panel, band, scene.styles[outcome.method])
        panel.set_xlim(left=0)
        if not panel.lines:
            no_data(panel)
    scene.legend(figure, rows)
    return figure


def learning_curves(scene: Scene) -> Iterator[Chart]:
    rows, note = sample(scene.rows(), limit=MAX_LEARNING_FIGURES * MAX_PANELS)
    evaluated = all(
        (each.setting.evaluation.every or each.setting.env_steps) < each.setting.env_steps
        for row in rows
        for each in row
    )
    episodes = "evaluation" if evaluated else "training"

    def bands(outcome: Outcome) -> list[Band | None]:
        if outcome.basis.by_checks:
            return [scene.curves.band(outcome, "estimated_return")]
        # Without a perturbation or a true reward, the observed reward is the environment's own.
        in_training = "clean_return" if outcome.setting.knows_clean_reward else "observed_return"
        return [scene.curves.band(outcome, "evaluation_return" if evaluated else in_training)]

    reward = scored_reward(each.setting for row in rows for each in row)
    meanings = {
        False: (f"{episodes} return", f"The return of {episodes} episodes on {reward}."),
        True: (ESTIMATED, f"Where trusted rewards contradict the readings, the {ESTIMATED} of training episodes."),
    }
    unread = (each for row in rows for each in row if not (each.setting.knows_clean_reward or each.basis.by_checks))
    if not evaluated and any(record.missing_share for each in unread for record in each.records):
        meanings[False] = "training return, missing rewards as 0", meanings[False][1]
    kinds = sorted({each.basis.by_checks for row in rows for each in row})
    label = " or ".join(meanings[kind][0] for kind in kinds)
    caption = f"{' '.join(meanings[kind][1] for kind in kinds)} {BAND}{scene.dashes}{note}"
    for page, start in enumerate(range(0, len(rows), MAX_PANELS), 1):
        figure = over_time(scene, rows[start : start + MAX_PANELS], label, bands)
        several = len(rows) > MAX_PANELS
        yield chart(figure, "learning-curves" + several * f"-{page}", "Learning curves" + several * f" {page}", caption)


def _metric(scene: Scene, rows: list[list[Outcome]], metric: str, title: str, meaning: str) -> Iterator[Chart]:
    rows, note = sample([row for row in rows if row])
    if rows:
        figure = over_time(scene, rows, metric.replace("_", " "), lambda each: [scene.curves.band(each, metric)])
        if metric == "fall_rate":
            for panel in figure.axes:
                panel.set_ylim(-0.05, 1.05)
        yield chart(figure, metric.replace("_", "-"), title, f"{meaning} {BAND}{note}")


def reward_error(scene: Scene) -> Iterator[Chart]:
    rows = [
        [outcome for outcome in row if outcome.setting.knows_clean_reward]
        for row in scene.rows()
        if any(outcome.corrector for outcome in row)
    ]
    meaning = "The mean absolute difference between the reward learnt from and the clean one."
    return _metric(scene, rows, "reward_error", "Reward error during training", meaning)


def ader(scene: Scene) -> Iterator[Chart]:
    rows = [row for row in scene.rows() if any(outcome.setting.algorithm.type == "ader" for outcome in row)]
    twins = [[outcome for outcome in row if outcome.setting.algorithm.type in ("ader", "td3")] for row in rows]
    meaning = "The weight of the critics' disagreement: a bonus below 0, a penalty above it, and 1 in TD3."
    yield from _metric(scene, twins, "eta", "ADER's eta", meaning)
    meaning = "The share of training episodes that terminate before their time limit."
    yield from _metric(scene, rows, "fall_rate", "Fall rate", meaning)
