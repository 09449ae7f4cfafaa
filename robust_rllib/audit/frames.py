"""An audit as one call on a DataFrame."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from robust_rllib.audit.auditing import Request, Result, run_audit
from robust_rllib.audit.checking import ROW, TRUE_REWARD, WHY, beside_own_columns
from robust_rllib.audit.logs.log import of_frame
from robust_rllib.audit.output.folder import Folder
from robust_rllib.audit.output.verdict import summary_of, verdict_lines

Names = str | Iterable[Any]


class Audit:
    """What `audit_log` returns. It prints as the verdict."""

    def __init__(self, frame: pd.DataFrame, result: Result) -> None:
        self._result = result
        #: Every row and column of the log, with `corrected_reward` and `suspicion`.
        self.cleaned: pd.DataFrame = frame.assign(**result.added_columns)
        #: As in summary.json.
        self.summary: dict[str, Any] = summary_of(result)

    @cached_property
    def to_check(self) -> pd.DataFrame:
        """Fill in its `true_reward`, and give it back as `trusted`."""
        rows, reasons = self._result.rows_to_check()
        slices = [self.cleaned.iloc[row : row + 1] for row in rows]  # pandas cannot pick rows of Arrow's string_view
        logged = pd.concat([self.cleaned.iloc[:0], *slices]).rename(columns=beside_own_columns)
        own = pd.DataFrame({ROW: rows, WHY: reasons, TRUE_REWARD: float("nan")})
        return pd.concat([own, logged.reset_index(drop=True)], axis=1).set_axis(logged.index)

    def write(self, output: str | os.PathLike[str]) -> None:
        """The files that the command writes."""
        Folder(Path(output).expanduser()).write(self._result, self.summary)

    def __repr__(self) -> str:
        return "\n".join(verdict_lines(self.summary))


def _texts(names: Names | float | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else list(map(str, names))


def audit_log(
    log: pd.DataFrame,
    *,
    reward: str,
    observations: Names,
    actions: Names | None = None,
    next_observations: Names | None = None,
    episode: str | None = None,
    trusted: str | pd.DataFrame | None = None,
    trusted_random: bool = False,
    missing: Names | float | None = None,
    seed: int = 0,
) -> Audit:
    """Finds and corrects the faults in a log's rewards. The keywords are the options of `robust-rllib audit`.

    `trusted` is a column's name, or an earlier audit's `to_check`, filled in. The log is not changed.
    """
    request = Request(
        str(reward),
        _texts(observations),
        _texts(actions),
        _texts(next_observations),
        None if episode is None else str(episode),
        [] if trusted is None else [trusted if isinstance(trusted, str) else of_frame(trusted, "`trusted`")],
        trusted_random,
        _texts(missing),
        seed,
    )
    return Audit(log, run_audit(of_frame(log), request))
