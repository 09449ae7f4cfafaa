"""What a person should do after an audit, with the command that follows."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from robust_rllib.audit.analysis.trusted_rewards import FEWEST_MEASURED
from robust_rllib.audit.auditing import Result
from robust_rllib.audit.to_check import TRUE_REWARD


class NextStep(NamedTuple):
    text: str
    command: str = ""


_GROW_THE_SAMPLE = NextStep("To narrow the intervals, add true rewards of random rows to that column, and audit again.")


def _has_random_column(result: Result) -> bool:
    """Whether the error was measured on a column of the log, which the list of rows to check then does not serve."""
    return bool(result.error and result.request.trusted_random)


def _measure(result: Result, where: str) -> str:
    if result.error:
        return (
            f"To narrow the intervals, write more true rewards in the column {TRUE_REWARD} of {where}, going down from "
            "the top. Those of the last 50 rows help most to correct the log."
        )
    return (
        f"To learn how wrong this log is, look up the true reward of the first {FEWEST_MEASURED} rows of {where}, and "
        f"write it in the column {TRUE_REWARD}. They were drawn at random, so leave none out."
    )


def in_a_shell(result: Result, to_check: Path, arguments: Sequence[str], is_given: bool) -> NextStep:
    """`arguments` are those of this audit's command. `is_given` says that they already name `to_check`."""
    if _has_random_column(result):
        return _GROW_THE_SAMPLE
    command = ["robust-rllib", "audit", *arguments, *([] if is_given else ["--trusted", str(to_check)])]
    return NextStep(f"{_measure(result, str(to_check))} Then run:", shlex.join(command))


def in_python(result: Result, to_check: Path | None = None) -> NextStep:
    """`to_check` is where that table has been written, if it has."""
    if _has_random_column(result):
        return _GROW_THE_SAMPLE
    where = table = "audit.to_check"
    if to_check:
        where, table = str(to_check), f"pandas.read_csv({str(to_check)!r})"
    if result.checks:  # `audit_log` takes one table, and only the caller has the earlier one
        return NextStep(f"{_measure(result, where)} Then give audit_log both these answers and the earlier ones.")
    request = result.request
    roles = ("reward", "observations", "actions", "next_observations", "episode", "missing", "seed")
    given = "".join(f"{name}={value!r}, " for name in roles if (value := getattr(request, name)))
    return NextStep(f"{_measure(result, where)} Then call:", f"audit_log(log, {given}trusted={table})")
