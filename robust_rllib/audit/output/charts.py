"""The figures of an audit's page, as PNG."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.output.verdict import NAMES
from robust_rllib.report.figures.canvas import DPI, PALETTE, step_axis, styled, wrapped
from robust_rllib.report.text import plain
from robust_rllib.rewards.faults.detector import Kind

MAX_POINTS = 10_000  # of each kind
CLOSE_ROWS = 300
_GREY = "#a8a8a8"
_MARKED = (
    Kind.DRIFT,
    Kind.OTHER,
    Kind.STUCK,
    Kind.DROPOUT,
    Kind.FLIP,
    Kind.SPIKE,
    Kind.ODD,
    Kind.MISSING,
    Kind.CONFUSION,
)
_COLOURS = dict(zip(_MARKED, (PALETTE[index] for index in (5, 7, 4, 2, 3, 1, 0, 6, 3)), strict=True))
_SHAPES = dict(zip(_MARKED, ".Dsv^o*x+", strict=True))


def _thinned(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[:: len(rows) // MAX_POINTS + 1]


def _limits(values: np.ndarray, least_width: float) -> tuple[float, float]:
    low, high = np.nanquantile(values, [0.001, 0.999])
    margin = 0.25 * max(high - low, least_width)
    return low - margin, high + margin


def _points(panel: Axes, result: Result, values: np.ndarray, shown: np.ndarray, limits: tuple[float, float]) -> None:
    """A value beyond the limits is drawn on them, and a missing one on the lower."""
    kinds, places = result.faults.kinds, result.contents.rows
    drawn = np.clip(np.nan_to_num(values, nan=limits[0]), *limits)
    size = 4 if shown.sum() <= CLOSE_ROWS else 2.5
    rows = _thinned(shown & ~np.isin(kinds, _MARKED))
    panel.plot(places[rows], drawn[rows], ".", color=_GREY, ms=size - 0.5, mew=0, label="other readings")
    for kind in _MARKED:
        if len(rows := _thinned(shown & (kinds == kind))):
            panel.plot(
                places[rows], drawn[rows], _SHAPES[kind], color=_COLOURS[kind], ms=size, mew=0.7, label=NAMES[kind]
            )


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _busiest_stretch(result: Result) -> np.ndarray:
    """The rows that show the most kinds of fault."""
    stretches = np.arange(len(result.readings)) // CLOSE_ROWS
    variety = sum(np.bincount(stretches, result.faults.kinds == kind) > 0 for kind in _MARKED)
    return stretches == np.argmax(variety)


def rewards_chart(result: Result) -> bytes:
    faults, name = result.faults, wrapped(plain(result.log.columns[result.roles.reward]), 24)
    with styled():
        figure = Figure((10, 4.6), DPI, layout="constrained")
        whole, close = figure.subplots(2)
        limits = _limits(faults.corrected, faults.spread)
        _points(whole, result, result.readings, np.ones(len(faults.kinds), bool), limits)
        step_axis(whole)
        stretch = _busiest_stretch(result)
        places = result.contents.rows[stretch]
        whole.axvspan(places.min(), places.max(), color=PALETTE[0], alpha=0.1, lw=0)
        (line,) = close.plot(places, faults.corrected[stretch], color=PALETTE[0], lw=0.9, label="corrected")
        near = _limits(np.append(faults.corrected[stretch], faults.modes[stretch]), faults.spread)
        _points(close, result, result.readings, stretch, near)
        whole.set(ylabel=name)
        close.set(ylabel=name, xlabel="Row")
        handles = [*whole.get_legend_handles_labels()[0], line]
        figure.legend(
            handles=handles,
            loc="outside upper center",
            ncols=5 if len(handles) > 7 else 7,
            markerscale=2,
            columnspacing=1,
            handletextpad=0.3,
        )
        return _png(figure)


def residuals_chart(result: Result) -> bytes:
    faults = result.faults
    residuals = np.where(faults.expectation.judged, result.readings - faults.modes, np.nan)
    reach = max(3 * faults.spread, 5 * faults.scatter)
    limits = max(np.nanmin(residuals), -reach), min(np.nanmax(residuals), reach)
    limits = limits if limits[1] - limits[0] > 1e-6 * reach else (-reach, reach)
    with styled():
        figure = Figure((10, 2.7), DPI, layout="constrained")
        along, counts = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
        _points(along, result, residuals, faults.expectation.judged, limits)
        step_axis(along)
        along.set(xlabel="Row", ylabel="Reading less expected")
        clipped = np.clip(residuals[faults.expectation.judged], *limits)
        counts.hist(clipped, bins=61, range=limits, orientation="horizontal", log=True, color=_GREY)
        counts.set(xlabel="Rows")
        counts.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
        return _png(figure)
