"""An audit's index.html, with its two figures."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.output.next_step import NextStep
from robust_rllib.audit.output.verdict import NAMES, Summary, percent
from robust_rllib.audit.to_check import RANDOM
from robust_rllib.reporting.figures.style import DPI, PALETTE, lay_out, step_axis, styled, wrapped
from robust_rllib.reporting.markup import templates
from robust_rllib.reporting.text import plain, significant
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.findings import DETECTORS

MAX_POINTS = 10_000  # of each kind
CLOSE_ROWS = 300
MAX_HELD_BYTES = 10_000_000  # of one file, so that the page still fits in an email
_WIDE, _NARROW = 10, 3.6  # inches, for a desk and for a phone
_GREY = "#a8a8a8"
#: The marker and the colour of each kind that the figures mark, from the lowest layer to the top one.
_MARKERS = {
    Kind.DRIFT: (".", PALETTE[5]),
    Kind.OTHER: ("D", PALETTE[7]),
    Kind.STUCK: ("s", PALETTE[4]),
    Kind.DROPOUT: ("v", PALETTE[2]),
    Kind.FLIP: ("^", PALETTE[3]),
    Kind.SPIKE: ("o", PALETTE[1]),
    Kind.ODD: ("*", PALETTE[0]),
    Kind.MISSING: ("x", PALETTE[6]),
    Kind.CONFUSION: ("+", PALETTE[3]),
}
_SHOWN_ROWS = 12
_LOOKS = {kind: detector.looks for kind, detector in DETECTORS.items()} | {
    Kind.ODD: "some readings look like a fault, but are left, since they may be true rewards",
    Kind.OTHER: "some readings look ordinary, but the trusted rewards show them to be wrong",
}


def _thinned(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[:: len(rows) // MAX_POINTS + 1]


def _limits(values: np.ndarray, least_width: float) -> tuple[float, float]:
    low, high = np.nanquantile(values, [0.001, 0.999])
    margin = 0.25 * max(high - low, least_width)
    return low - margin, high + margin


def _points(panel: Axes, result: Result, values: np.ndarray, shown: np.ndarray, limits: tuple[float, float]) -> None:
    """A value beyond the limits is drawn on them, and a missing one on the lower."""
    kinds, places = result.faults.kinds, result.parsed.rows
    drawn = np.clip(np.nan_to_num(values, nan=limits[0]), *limits)
    size = 4 if shown.sum() <= CLOSE_ROWS else 2.5
    rows = _thinned(shown & ~np.isin(kinds, list(_MARKERS)))
    panel.plot(places[rows], drawn[rows], ".", color=_GREY, ms=size - 0.5, mew=0, label="other readings")
    for kind, (shape, colour) in _MARKERS.items():
        if len(rows := _thinned(shown & (kinds == kind))):
            panel.plot(places[rows], drawn[rows], shape, color=colour, ms=size, mew=0.7, label=NAMES[kind])


def _pictures(draw: Callable[[Result, float], Figure], result: Result) -> dict[str, bytes]:
    pictures = {}
    for name, inches in {"wide": _WIDE, "narrow": _NARROW}.items():
        lay_out(figure := draw(result, inches))
        figure.savefig(png := io.BytesIO(), format="png", dpi=DPI if inches == _WIDE else 1.5 * DPI)
        pictures[name] = png.getvalue()
    return pictures


def _busiest_stretch(result: Result) -> np.ndarray:
    """The rows that show the most kinds of fault."""
    stretches = np.arange(len(result.readings)) // CLOSE_ROWS
    variety = sum(np.bincount(stretches, result.faults.kinds == kind) > 0 for kind in _MARKERS)
    return stretches == np.argmax(variety)


def _rewards_figure(result: Result, inches: float) -> Figure:
    faults, name = result.faults, wrapped(plain(result.log.columns[result.roles.reward]), 24)
    figure = Figure((inches, 4.6), DPI, layout="constrained")
    whole, close = figure.subplots(2)
    limits = _limits(faults.corrected, faults.spread)
    _points(whole, result, result.readings, np.ones(len(faults.kinds), bool), limits)
    step_axis(whole)
    stretch = _busiest_stretch(result)
    places = result.parsed.rows[stretch]
    whole.axvspan(places.min(), places.max(), color=PALETTE[0], alpha=0.1, lw=0)
    (line,) = close.plot(places, faults.corrected[stretch], color=PALETTE[0], lw=0.9, label="corrected")
    near = _limits(np.append(faults.corrected[stretch], faults.modes[stretch]), faults.spread)
    _points(close, result, result.readings, stretch, near)
    whole.set(ylabel=name)
    close.set(ylabel=name, xlabel="Row")
    close.locator_params("x", nbins=round(inches))
    handles = [*whole.get_legend_handles_labels()[0], line]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=2 if inches == _NARROW else 5 if len(handles) > 7 else 7,
        markerscale=2,
        columnspacing=1,
        handletextpad=0.3,
    )
    return figure


def _residuals_figure(result: Result, inches: float) -> Figure:
    faults = result.faults
    residuals = np.where(faults.expectation.judged, result.readings - faults.modes, np.nan)
    reach = max(3 * faults.spread, 5 * faults.scatter)
    limits = max(np.nanmin(residuals), -reach), min(np.nanmax(residuals), reach)
    limits = limits if limits[1] - limits[0] > 1e-6 * reach else (-reach, reach)
    figure = Figure((inches, 2.7), DPI, layout="constrained")
    along, counts = figure.subplots(1, 2, sharey=True, width_ratios=(4 if inches == _WIDE else 2, 1))
    _points(along, result, residuals, faults.expectation.judged, limits)
    step_axis(along)
    along.set(xlabel="Row", ylabel="Reading less expected")
    clipped = np.clip(residuals[faults.expectation.judged], *limits)
    counts.hist(clipped, bins=61, range=limits, orientation="horizontal", log=True, color=_GREY)
    counts.set(xlabel="Rows")
    counts.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
    return figure


def _suspects(result: Result) -> list[list[str]]:
    faults, (rows, reasons) = result.faults, result.rows_to_check
    shown = rows[reasons.count(RANDOM) :][:_SHOWN_ROWS]
    return [
        [
            str(row),
            *(significant(values[at], 5) for values in (result.readings, faults.modes, faults.corrected)),
            f"{faults.suspicion[at]:.2f}",
            NAMES.get(faults.kinds[at], "none found"),
        ]
        for row, at in zip(shown, np.argsort(result.parsed.rows)[shown], strict=True)
    ]


def _held(path: Path) -> bytes | None:
    return path.read_bytes() if path.stat().st_size <= MAX_HELD_BYTES else None


def page_of(result: Result, summary: Summary, next_step: NextStep, files: Mapping[Path, str]) -> str:
    """It holds the `files`, so that it can be sent alone. Each comes with what it is."""
    found = {kind: summary["faults"][kind.name.lower()] for kind in NAMES}
    faults = [
        (NAMES[kind].capitalize(), f"{each['rows']:,}", percent(each["share"]), f"{_LOOKS[kind].capitalize()}.")
        for kind, each in found.items()
        if each["rows"] or kind not in (Kind.CONFUSION, Kind.OTHER)
    ]
    with styled():
        rewards, residuals = _pictures(_rewards_figure, result), _pictures(_residuals_figure, result)
    page = templates("robust_rllib.audit.output").get_template("page.html.jinja")
    return page.render(
        summary=summary,
        next_step=next_step,
        files=[{"name": path.name, "meaning": meaning, "content": _held(path)} for path, meaning in files.items()],
        inches=_WIDE,
        faults=faults,
        suspects=_suspects(result),
        rewards=rewards,
        residuals=residuals,
        max_points=MAX_POINTS,
    )
