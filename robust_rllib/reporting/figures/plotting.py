"""What a report's figures share: grids of panels, each method's look, and lines through means."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from robust_rllib.reporting.curves import Band, Curves, mean_and_errors
from robust_rllib.reporting.descriptions import resolved_keys
from robust_rllib.reporting.figures.style import DPI, PALETTE, lay_out, wrapped
from robust_rllib.reporting.figures.style import styled as styled
from robust_rllib.reporting.markup import figure_to_latex
from robust_rllib.reporting.results import INFORMED_CORRECTORS, Condition, Outcome, Results, grouped

MAX_PANELS = 12
BASELINE_COLOUR = "#666666"
BAND = "Lines are means over seeds, and bands one standard error."

Item = TypeVar("Item")
_MARKERS = "osD^vPX*"


@dataclass(frozen=True)
class Chart:
    """The PNG is passed around alone, so it has the `footnote` drawn in. A paper has that in the PDF's caption."""

    name: str
    title: str
    caption: str
    footnote: str
    png: bytes
    pdf: bytes
    inches: float

    def files(self) -> dict[str, bytes]:
        latex = figure_to_latex(f"figures/{self.name}.pdf", f"{self.title}. {self.caption} {self.footnote}")
        forms = {"png": self.png, "pdf": self.pdf, "tex": latex.encode()}
        return {f"figures/{self.name}.{suffix}": content for suffix, content in forms.items()}


def sample(items: Sequence[Item], noun: str = "settings", limit: int = MAX_PANELS) -> tuple[list[Item], str]:
    """Evenly spaced items if there are too many to draw, and the caption's sentence that says so."""
    if len(items) <= limit:
        return list(items), ""
    chosen = [items[round(index)] for index in np.linspace(0, len(items) - 1, limit)]
    return chosen, f" Shown: {limit} of {len(items)} {noun}. Choose others with --only."


def panels(titles: Sequence[str], x: str, y: str, columns: int = 0, height: float = 2.3) -> tuple[Figure, list[Axes]]:
    count = len(titles)
    columns = columns or (count if count <= 3 else 3 if count in (5, 6, 9) else 4)
    rows = math.ceil(count / columns)
    size = (5.6, height + 1.2) if count == 1 else (max(3.0 * columns, 7.2), height * rows + 0.6)
    figure = Figure(size, DPI, layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for index, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        panel.set_title(wrapped(title, 60 if count == 1 else 36), y=1)  # a fixed height saves measuring it
        panel.set_xlabel(x if index >= count - columns else "")
        panel.set_ylabel(y if index % columns == 0 else "")
        panel.locator_params(nbins=5)
    return figure, axes


def no_data(panel: Axes) -> None:
    panel.text(0.5, 0.5, "no data", transform=panel.transAxes, ha="center", color=BASELINE_COLOUR)
    panel.set(xticks=[], yticks=[])


def legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    labels = [name if "\n" in name else wrapped(name, 50) for name in styles]
    entry_inches = 0.7 + 0.075 * max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), int(figure.get_figwidth() / entry_inches)))
    figure.set_figheight(figure.get_figheight() + 0.2 * (math.ceil(len(labels) / columns) - 1))
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)


def draw_band(panel: Axes, band: Band, style: Mapping[str, Any]) -> None:
    panel.plot(band.steps, band.mean, **{**style, "marker": style["marker"] if len(band.steps) == 1 else ""})
    panel.fill_between(
        band.steps, band.mean - band.error, band.mean + band.error, color=style["color"], alpha=0.18, lw=0
    )


def draw_means(panel: Axes, x: Sequence[float], samples: Sequence[Sequence[float] | np.ndarray], **style: Any) -> None:
    """A line through each sample's mean, with its standard error. An empty sample leaves a gap."""
    points = [mean_and_errors(np.asarray(each)) if len(each) else (np.nan, np.nan) for each in samples]
    panel.errorbar(x, *np.array(points).T, capsize=2, elinewidth=0.9, **style)


def _colours(count: int) -> Sequence[Any]:
    return (
        PALETTE[:count] if count <= len(PALETTE) else list(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))
    )


class Plotter:
    """The outcomes to draw, by condition, and how each method looks in every figure.

    The `footnote` says what was run, and gives the trials' marks. Every chart takes it along.
    """

    def __init__(self, results: Results, outcomes: list[Outcome], footnote: str) -> None:
        self.results, self.outcomes, self.footnote = results, outcomes, footnote
        self.curves = Curves(results.plan.store)
        informed = {outcome.method for outcome in outcomes if outcome.corrector in INFORMED_CORRECTORS}
        methods = list(dict.fromkeys(outcome.method for outcome in outcomes))
        others = [method for method in methods if method != results.baseline]
        colour_of = {results.baseline: BASELINE_COLOUR} | dict(zip(others, _colours(len(others)), strict=True))
        dashed = informed if len(informed) < len(methods) else set()
        self.dashes = " Dashed methods are told the noise's range and bins, or its matrix." if dashed else ""
        self.styles: dict[str, dict[str, Any]] = {
            method: {
                "color": colour_of[method],
                "marker": _MARKERS[index % len(_MARKERS)],
                "linestyle": "--" if method in dashed else "-",
            }
            for index, method in enumerate(methods)
        }

    def label(self, method: str, width: int = 50) -> str:
        """With its trials' marks, so that a figure without its caption still shows them."""
        marks = dict.fromkeys(mark for each in self.outcomes if each.method == method for mark in each.marks)
        return wrapped(method, width) + ("\n" + wrapped(f"({', '.join(marks)})", width) if marks else "")

    def rows(self) -> list[list[Outcome]]:
        """The outcomes that have a finished trial, a list per condition."""
        return list(grouped((each for each in self.outcomes if each.records), lambda each: each.condition).values())

    def titles(self, rows: Sequence[list[Outcome]]) -> list[str]:
        return [self.results.title(row[0]) for row in rows]

    def legend(self, figure: Figure, rows: Sequence[Sequence[Outcome]], markers: bool = False) -> None:
        drawn = {outcome.method for row in rows for outcome in row}
        hidden = {} if markers else {"marker": ""}
        legend(figure, {self.label(each): style | hidden for each, style in self.styles.items() if each in drawn})

    def chart(self, figure: Figure, name: str, title: str, caption: str) -> Chart:
        png, pdf = io.BytesIO(), io.BytesIO()
        lay_out(figure, wspace=0.04, hspace=0.04)
        figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None, "Subject": self.footnote})
        width, height = figure.get_size_inches()
        text = textwrap.fill(self.footnote, round(15 * width))
        figure.text(0.5, 0, text, ha="center", va="top", size="small", color="#444444")
        below = 0.125 * (text.count("\n") + 1) + 0.05
        figure.savefig(png, format="png", dpi=DPI, bbox_inches=Bbox([[0, -below], [width, height]]))
        return Chart(name, title, caption, self.footnote, png.getvalue(), pdf.getvalue(), width)


@dataclass(frozen=True)
class Sweep:
    """Cells that differ in one resolved key alone, which are drawn as a line."""

    points: dict[float, Outcome]  # by the key's value, ascending

    @property
    def first(self) -> Outcome:
        return next(iter(self.points.values()))

    def shared(self, labels: Iterable[tuple[str, Any]]) -> Condition:
        """Those of the labels that are the same all along the line."""
        cells = [outcome.cell for outcome in self.points.values()]
        return tuple((key, label) for key, label in labels if all(cell.labels.get(key) == label for cell in cells))

    def draw(self, panel: Axes, values: Callable[[Outcome], Sequence[float] | np.ndarray], **style: Any) -> None:
        draw_means(panel, list(self.points), [values(outcome) for outcome in self.points.values()], **style)


def sweeps_along(outcomes: Iterable[Outcome], key: str) -> list[Sweep]:
    keys = {outcome: resolved_keys(outcome.setting) for outcome in outcomes}
    numeric = (outcome for outcome in keys if isinstance(keys[outcome].get(key), int | float))
    lines = grouped(numeric, lambda outcome: repr(keys[outcome] | {key: None})).values()
    sweeps = (Sweep(dict(sorted({keys[outcome][key]: outcome for outcome in line}.items()))) for line in lines)
    return [sweep for sweep in sweeps if len(sweep.points) > 1 and any(each.records for each in sweep.points.values())]
