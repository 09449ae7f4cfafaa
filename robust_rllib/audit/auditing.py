"""An audit, from an opened log to its result."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from robust_rllib.audit import to_check
from robust_rllib.audit.analysis.cross_fitting import Folds
from robust_rllib.audit.analysis.faults import Faults, find_faults
from robust_rllib.audit.analysis.shift import best_alignment
from robust_rllib.audit.analysis.trusted_rewards import (
    Checks,
    MeasuredError,
    TrustedRewards,
    are_on_last_rows,
)
from robust_rllib.audit.logs.log import Log
from robust_rllib.audit.logs.parsing import ParsedLog, merged, parse_log, without_markers
from robust_rllib.audit.logs.roles import Request, Roles
from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.randomness import why_not_random
from robust_rllib.rewards.checks.selection import Method
from robust_rllib.rewards.faults.detector import Kind


@dataclass(frozen=True)
class Result:
    """Its arrays are in the order of `parsed`."""

    log: Log
    request: Request
    roles: Roles
    parsed: ParsedLog
    #: By how many rows each reward came after its transition.
    shift: int
    #: With that undone.
    readings: np.ndarray
    faults: Faults
    method: Method | None = None
    error: MeasuredError | None = None
    checks: Checks | None = None

    @property
    def added_columns(self) -> dict[str, np.ndarray]:
        """In the log's order."""
        added = {"corrected_reward": self.faults.corrected, "suspicion": self.faults.suspicion.round(6)}
        return {name: self.parsed.in_log_order(values) for name, values in added.items()}

    @cached_property
    def rows_to_check(self) -> tuple[np.ndarray, list[str]]:
        """Rows of the log, and why each is listed. The random ones come first, since they alone measure the error."""
        parsed, seed = self.parsed, self.request.seed
        drawn = to_check.random_rows(parsed.in_log_order(parsed.trusted), seed)
        checked = ~np.isnan(parsed.trusted)
        open_rows = ~checked & ~np.isin(parsed.rows, drawn)
        chosen = to_check.chosen_rows(self.faults, self.readings, checked, open_rows, seed)
        return np.append(drawn, parsed.rows[list(chosen)]), [*[to_check.RANDOM] * len(drawn), *chosen.values()]


def _read(log: Log, request: Request) -> tuple[Roles, ParsedLog]:
    roles = Roles.of(log, request)
    if request.trusted_random and (not roles.trusted or len(roles.trusted) < len(request.trusted)):
        raise InputError(
            "--trusted-random is for a --trusted column of the log. Leave it out with to_check.csv, whose random "
            "rows are known."
        )
    parsed = parse_log(log, roles, request.missing)
    trusted, logged = map(parsed.in_log_order, (parsed.trusted, parsed.logged))
    for answers in request.trusted:
        if isinstance(answers, Log):
            trusted = merged(trusted, to_check.read_answers(answers, request.reward, logged, list(request.missing)))
    return roles, replace(parsed, trusted=trusted[parsed.rows])


def _drawn_at_random(parsed: ParsedLog, request: Request) -> tuple[np.ndarray, list[str]]:
    """Those rows, and notes on the trusted rows that are not among them."""
    known, ends = np.flatnonzero(~np.isnan(parsed.trusted)), parsed.steps.ends
    notes: list[str] = []
    if request.trusted_random:
        if not (reason := why_not_random(parsed.trusted, parsed.readings, ends)):
            return known, notes
        notes.append(f"The trusted rows were declared random, but are not taken for a random sample: {reason}.")
    if are_on_last_rows(parsed.trusted, ends):
        notes.append(
            "The trusted rewards are on episodes' last rows, so they correct only such rows. Each must be the reward "
            "of that one step, and not the episode's return."
        )
    drawn = to_check.random_sample(parsed.in_log_order(parsed.trusted), request.seed)
    return np.flatnonzero(np.isin(parsed.rows, drawn)), notes


def run_audit(log: Log, request: Request) -> Result:
    roles, parsed = _read(log, request)
    with threadpool_limits(1):
        folds = Folds(parsed.steps, request.seed)
        shift, readings, expectation = best_alignment(folds, parsed.readings)
        faults = find_faults(folds, expectation, seeks_markers=not request.missing)
        markers = readings[faults.kinds == Kind.MISSING]
        readings = np.where(faults.kinds == Kind.MISSING, np.nan, readings)
        parsed = without_markers(parsed, log.columns[roles.reward], markers)
        result = Result(log, request, roles, parsed, shift, readings, faults)
        if np.isnan(parsed.trusted).all():
            return result
        trust = TrustedRewards(readings, result.faults, parsed.trusted, request.seed)
        drawn, notes = _drawn_at_random(parsed, request)
        method, faults = trust.improved()
        return replace(
            result,
            parsed=replace(parsed, notes=[*parsed.notes, *notes]),
            faults=faults,
            method=method,
            error=trust.measured(drawn[~np.isnan(parsed.trusted[drawn])], parsed.readings, faults.corrected),
            checks=Checks.of(parsed.readings, parsed.trusted, drawn, faults.spread),
        )
