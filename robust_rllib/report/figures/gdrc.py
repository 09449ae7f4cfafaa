"""GDRC's choices: its votes, its range and its candidates' losses."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from robust_rllib.report.curves import Band, band_of, late_means
from robust_rllib.report.figures.bins import TRUE_BINS, TRUE_BINS_NOTE
from robust_rllib.report.figures.canvas import BAND, Chart, chart, draw_means, no_data, panels, sample, step_axis
from robust_rllib.report.figures.scene import Scene
from robust_rllib.report.figures.training import over_time
from robust_rllib.report.results import Outcome, grouped
from robust_rllib.spec.correctors import GDRCSettings


def _candidates(outcome: Outcome) -> tuple[int, ...]:
    corrector = outcome.setting.corrector
    return corrector.candidates if isinstance(corrector, GDRCSettings) else ()


def gdrc(scene: Scene) -> Iterator[Chart]:
    outcomes, note = sample([each for row in scene.rows() for each in row if _candidates(each)], "cells", 6)
    if not outcomes:
        return
    bands: dict[Outcome, dict[str, Band | None]] = {}
    losses: dict[Outcome, list[np.ndarray]] = {}
    for outcome in outcomes:
        over_steps = ["critic_range_low", "critic_range_high", *(f"critic_votes_{n}" for n in _candidates(outcome))]
        loss_names = [f"critic_loss_{count}" for count in _candidates(outcome)]
        curves = scene.curves.read(outcome, over_steps + loss_names)
        bands[outcome] = {name: band_of(curves, name, outcome.setting.env_steps) for name in over_steps}
        losses[outcome] = [late_means(curves, name) for name in loss_names]
    yield _votes(scene, bands, note)

    rows = list(grouped(outcomes, lambda outcome: outcome.condition).values())
    figure = over_time(
        scene, rows, "reward", lambda each: [bands[each][f"critic_range_{end}"] for end in ("low", "high")]
    )
    yield chart(
        figure, "gdrc-range", "GDRC's reward range", f"The two ends of the range that it estimates. {BAND}{note}"
    )

    figure, axes = panels(scene.titles(rows), "candidate number of bins", "critic loss")
    for panel, row in zip(axes, rows, strict=True):
        panel.xaxis.set_major_locator(MaxNLocator(9, integer=True))
        if bins := row[0].setting.noise_bins:
            panel.axvline(bins, **TRUE_BINS)
        for outcome in row:
            draw_means(panel, _candidates(outcome), losses[outcome], **scene.styles[outcome.method])
    scene.legend(figure, rows, markers=True)
    caption = f"Over the last fifth of training: means over seeds, with one standard error. {TRUE_BINS_NOTE}{note}"
    yield chart(figure, "gdrc-loss", "GDRC's loss against the number of bins", caption)


def _votes(scene: Scene, bands: dict[Outcome, dict[str, Band | None]], note: str) -> Chart:
    titles = [f"{outcome.method}: {scene.results.title(outcome)}" for outcome in bands]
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
    return chart(figure, "gdrc-votes", "GDRC's votes", caption)
