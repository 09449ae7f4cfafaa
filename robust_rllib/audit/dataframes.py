"""An audit as one call on a DataFrame."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pandas as pd

from robust_rllib.audit.auditing import Result, run_audit
from robust_rllib.audit.logs.log import of_frame
from robust_rllib.audit.logs.roles import Request
from robust_rllib.audit.output.next_step import in_python
from robust_rllib.audit.output.verdict import Summary, summary_of, verdict_lines
from robust_rllib.audit.to_check import ROW, TRUE_REWARD, WHY, beside_own_columns

#: A column's name or a pattern with `*` and `?`, or several of them.
Names = str | Iterable[str | int]
#: A text or a number that marks a missing value, or several of them.
Markers = str | float | Iterable[str | float]


class Audit:
    """What `audit_log` returns. It prints as the verdict.

    Attributes:
        cleaned: Every row and column of the log, with `corrected_reward` and `suspicion`. Suspicion runs from 0 to 1,
            and a row above 0.5 is suspect.
        summary: The verdict and its figures, as in summary.json.
    """

    def __init__(self, frame: pd.DataFrame, result: Result) -> None:
        self._result = result
        self.cleaned: pd.DataFrame = frame.assign(**result.added_columns)
        self.summary: Summary = summary_of(result)

    @cached_property
    def to_check(self) -> pd.DataFrame:
        """The rows whose true reward is worth looking up: 100 at random, then 50 that are suspect, well paid or new.

        Fill in its column `true_reward`, and give it to `audit_log` as `trusted`.
        """
        rows, reasons = self._result.rows_to_check
        slices = [self.cleaned.iloc[row : row + 1] for row in rows]  # pandas cannot pick rows of Arrow's string_view
        logged = pd.concat([self.cleaned.iloc[:0], *slices]).rename(columns=beside_own_columns)
        own = pd.DataFrame({ROW: rows, WHY: reasons, TRUE_REWARD: float("nan")})
        return pd.concat([own, logged.reset_index(drop=True)], axis=1).set_axis(logged.index)

    def write(self, output: str | os.PathLike[str]) -> None:
        """Writes the files of `robust-rllib audit`: the page, the cleaned log, the rows to check and the summary.

        Args:
            output: The folder, which is made if need be.

        Raises:
            InputError: If a file that no audit wrote, or that was edited since, would be replaced.
        """
        from robust_rllib.audit.output.folder import TO_CHECK, Folder  # imports matplotlib

        folder = Path(output).expanduser()
        Folder(folder).write(self._result, self.summary, in_python(self._result, folder / TO_CHECK))

    def __repr__(self) -> str:
        return "\n".join(verdict_lines(self.summary, in_python(self._result)))


def _texts(names: Markers | None) -> list[str]:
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
    missing: Markers | None = None,
    seed: int = 0,
) -> Audit:
    """Finds the faults in a log's rewards, and corrects them in a copy. It does not need Ray.

    Args:
        log: A row for each step, and 500 rows or more. Each episode's rows are in time order. It is not changed.
        reward: The column of the reward for the step from a row's observation, under that row's action.
        observations: Their columns, by name or by a pattern such as `"obs_*"`. A cell holds a number, a category as
            text, or a list of numbers.
        actions: Their columns, if there are any.
        next_observations: As many columns as the observations have, in the same order. By default the following row
            of the same episode stands in.
        episode: The column that names each row's episode. Without it the log is one episode.
        trusted: True rewards. Either a column that is empty where none is known, or an earlier audit's `to_check`
            with its `true_reward` filled in.
        trusted_random: Vouches that every row had the same chance of being in the `trusted` column.
        missing: What marks a missing value. By default the usual markers, such as -9999, are looked for.
        seed: Of the models and of the rows to check. Keep it when you give `to_check` back.

    Returns:
        The audit. It prints as the verdict, and has the DataFrames `cleaned` and `to_check` and the dict `summary`.

    Raises:
        InputError: If a column is absent or cannot be read, or the log is too small or too large.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robust_rllib import audit_log
        >>> log = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (600, 2)), columns=["angle", "push"])
        >>> log["reward"] = -log["angle"] ** 2 - 0.1 * log["push"] ** 2
        >>> log.loc[[100, 250, 400], "reward"] = 50.0
        >>> audit = audit_log(log, reward="reward", observations="angle", actions="push")
        >>> audit.cleaned.query("suspicion > 0.5").index.tolist()
        [100, 250, 400]
        >>> audit.summary["verdict"]  # so few spikes could be true rewards, until someone checks them
        'doubtful'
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
