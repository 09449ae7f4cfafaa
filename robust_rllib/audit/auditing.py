"""An audit, from an opened log to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robust_rllib.audit import checking
from robust_rllib.audit.analysis.checks import Checks, are_on_last_rows, why_not_random
from robust_rllib.audit.analysis.faults import Faults, find_faults
from robust_rllib.audit.analysis.folds import Folds
from robust_rllib.audit.analysis.shift import best_alignment
from robust_rllib.audit.analysis.trust import MeasuredError, Trust
from robust_rllib.audit.logs.contents import Contents, merged, read_contents, without_markers
from robust_rllib.audit.logs.log import Log
from robust_rllib.audit.logs.roles import Roles
from robust_rllib.errors import InputError
from robust_rllib.networks.devices import one_thread
from robust_rllib.rewards.correctors.auto.methods import Method
from robust_rllib.rewards.faults.detector import Kind


@dataclass(frozen=True)
class Request:
    reward: str
    observations: Sequence[str]
    actions: Sequence[str] = ()
    next_observations: Sequence[str] = ()
    episode: str | None = None
    #: Columns of the log, and filled-in lists of rows to check.
    trusted: Sequence[str | Log] = ()
    trusted_random: bool = False
    missing: Sequence[str] = ()
    seed: int = 0


@dataclass(frozen=True)
class Result:
    """Its arrays are in the order of `contents`."""

    log: Log
    roles: Roles
    contents: Contents
    seed: int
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
        return {name: self.contents.in_log_order(values) for name, values in added.items()}

    def rows_to_check(self) -> tuple[np.ndarray, list[str]]:
        """Rows of the log, and why each is listed."""
        contents = self.contents
        drawn = checking.random_rows(contents.in_log_order(contents.trusted), self.seed)
        open_rows = np.isnan(contents.trusted) & ~np.isin(contents.rows, drawn)
        telling = contents.rows[checking.telling_rows(self.faults, self.readings, open_rows)]
        return np.append(telling, drawn), ["suspect"] * len(telling) + ["random"] * len(drawn)


def _read(log: Log, request: Request) -> tuple[Roles, Contents]:
    roles = Roles.of(
        log,
        reward=request.reward,
        episode=request.episode,
        trusted=[each for each in request.trusted if isinstance(each, str)],
        observations=request.observations,
        actions=request.actions,
        next_observations=request.next_observations,
    )
    if request.trusted_random and (not roles.trusted or len(roles.trusted) < len(request.trusted)):
        raise InputError(
            "--trusted-random is for a --trusted column of the log. Leave it out with to_check.csv, whose random "
            "rows are known."
        )
    contents = read_contents(log, roles, request.missing)
    trusted, logged = map(contents.in_log_order, (contents.trusted, contents.logged))
    for answers in request.trusted:
        if isinstance(answers, Log):
            trusted = merged(trusted, checking.read_answers(answers, request.reward, logged, list(request.missing)))
    return roles, replace(contents, trusted=trusted[contents.rows])


def _drawn_at_random(contents: Contents, request: Request) -> tuple[np.ndarray, list[str]]:
    """Those rows, and notes on the trusted rows that are not among them."""
    known, ends = np.flatnonzero(~np.isnan(contents.trusted)), contents.steps.ends
    notes: list[str] = []
    if request.trusted_random:
        if not (reason := why_not_random(known, ends)):
            return known, notes
        notes.append(f"The trusted rows were declared random, but are not taken for a random sample: {reason}.")
    if are_on_last_rows(contents.trusted, ends):
        notes.append(
            "The trusted rewards are on episodes' last rows, so they correct only such rows. Each must be the reward "
            "of that one step, and not the episode's return."
        )
    drawn = checking.random_sample(contents.in_log_order(contents.trusted), request.seed)
    return np.flatnonzero(np.isin(contents.rows, drawn)), notes


def run_audit(log: Log, request: Request) -> Result:
    roles, contents = _read(log, request)
    with one_thread():
        folds = Folds(contents.steps, request.seed)
        shift, readings, expectation = best_alignment(folds, contents.readings)
        faults = find_faults(folds, expectation, seeks_markers=not request.missing)
        markers = readings[faults.kinds == Kind.MISSING]
        readings = np.where(faults.kinds == Kind.MISSING, np.nan, readings)
        contents = without_markers(contents, log.columns[roles.reward], markers)
        result = Result(log, roles, contents, request.seed, shift, readings, faults)
        if np.isnan(contents.trusted).all():
            return result
        trust = Trust(contents.steps, readings, result.faults, contents.trusted, request.seed)
        drawn, notes = _drawn_at_random(contents, request)
        method, faults = trust.improved()
        return replace(
            result,
            contents=replace(contents, notes=[*contents.notes, *notes]),
            faults=faults,
            method=method,
            error=trust.measured(drawn[~np.isnan(contents.trusted[drawn])], contents.readings, faults.corrected),
            checks=Checks.of(contents.readings, contents.trusted, drawn, faults.spread),
        )
