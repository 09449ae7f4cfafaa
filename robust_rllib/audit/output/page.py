"""An audit's index.html."""

from typing import Any

import numpy as np

from robust_rllib.audit.auditing import Result
from robust_rllib.audit.output import charts
from robust_rllib.audit.output.verdict import NAMES, percent
from robust_rllib.report.pages import templates
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.findings import DETECTORS

_SHOWN_ROWS = 12
_LOOKS = {kind: detector.looks for kind, detector in DETECTORS.items()} | {
    Kind.ODD: "Looks like a fault, but is left, since it may be a true reward",
    Kind.OTHER: "Unremarkable, but wrong by the trusted rewards",
}


def _suspects(result: Result) -> list[list[str]]:
    faults, shown = result.faults, result.rows_to_check()[0][:_SHOWN_ROWS]
    return [
        [
            str(row),
            *(f"{values[at]:.5g}" for values in (result.readings, faults.modes, faults.corrected)),
            f"{faults.suspicion[at]:.2f}",
            NAMES.get(faults.kinds[at], "none found"),
        ]
        for row, at in zip(shown, np.argsort(result.contents.rows)[shown], strict=True)
    ]


def page_of(result: Result, summary: dict[str, Any], cleaned: str) -> str:
    found = {kind: summary["faults"][kind.name.lower()] for kind in NAMES}
    faults = [
        (NAMES[kind].capitalize(), f"{each['rows']:,}", percent(each["share"]), _LOOKS[kind])
        for kind, each in found.items()
        if each["rows"] or kind not in (Kind.CONFUSION, Kind.OTHER)
    ]
    return (
        templates("robust_rllib.audit.output")
        .get_template("page.html.jinja")
        .render(
            summary=summary,
            cleaned=cleaned,
            faults=faults,
            suspects=_suspects(result),
            rewards=charts.rewards_chart(result),
            residuals=charts.residuals_chart(result),
            max_points=charts.MAX_POINTS,
        )
    )
