"""The look that the figures of `report`, `audit` and `review` share. It imports nothing of an experiment's."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator, ScalarFormatter

from robust_rllib.reporting.text import significant

DPI = 150
#: Okabe and Ito's palette for colour-blind readers. Its yellow, faint on white, comes last.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label such as $x$ stays text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
}


@contextmanager
def styled() -> Iterator[None]:
    """Neither reads nor changes the user's own matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def wrapped(text: str, width: int = 34) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def step_axis(panel: Axes) -> None:
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))


class _Ticks(ScalarFormatter):
    """Writes the power of ten that an axis's ticks share as a journal does, and not as `1e-5`."""

    def get_offset(self) -> str:
        power = super().get_offset().replace("\N{MINUS SIGN}", "-")
        return power and significant(float(power), 1).removeprefix("1")


def with_powers_of_ten(figure: Figure) -> None:
    for axis in (axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Ticks())


def lay_out(figure: Figure, **spacing: Any) -> None:
    """Fixes where a finished figure's panels lie. Otherwise each saved file is laid out anew, and drawn twice."""
    with_powers_of_ten(figure)
    ConstrainedLayoutEngine(**spacing).execute(figure)
    figure.set_layout_engine(None)
