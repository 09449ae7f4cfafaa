"""What an audit is asked to do, and which column of the log that gives each role."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass

from robust_rllib.audit.logs.log import Log
from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.text import plain

ADDED_COLUMNS = ("corrected_reward", "suspicion")


@dataclass(frozen=True)
class Request:
    """The options of `robust-rllib audit`."""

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


def column_named(log: Log, name: str, role: str) -> int:
    if name not in log.columns:
        remedy = " ".join([*log.notes, suggest(name, log.columns)])
        raise InputError(f"{log.name} has no column {name!r} for {role}. {plain(remedy)}")
    if log.columns.count(name) > 1:
        raise InputError(f"{log.name} has {log.columns.count(name)} columns named {name!r}. Rename all but one.")
    return log.columns.index(name)


def _patterns(log: Log, given: Sequence[str]) -> list[str]:
    """Commas part them, unless a column has that very name."""
    return [part for each in given for part in ([each] if each in log.columns else map(str.strip, each.split(",")))]


def _is_glob(log: Log, pattern: str) -> bool:
    return pattern not in log.columns and ("*" in pattern or "?" in pattern)


def _matching(log: Log, pattern: str, role: str) -> list[int]:
    if not _is_glob(log, pattern):
        return [column_named(log, pattern, role)]
    literal_brackets = pattern.replace("[", "[[]")  # as in obs[0]
    found = [name for name in log.columns if fnmatch.fnmatchcase(name, literal_brackets)]
    if not found:
        nearest = plain(" ".join([*log.notes, suggest(pattern.replace("*", ""), log.columns)]))
        raise InputError(f"no column of {log.name} matches {pattern!r} for {role}. {nearest}")
    return [column_named(log, name, role) for name in found]


@dataclass(frozen=True)
class Roles:
    """Indices of columns."""

    reward: int
    episode: int | None
    trusted: list[int]
    observations: list[int]
    actions: list[int]
    next_observations: list[int]

    @classmethod
    def of(cls, log: Log, request: Request) -> "Roles":
        """A column has one role. A glob passes over those that are named outright, or that an earlier role takes."""
        taken: dict[int, str] = {}
        episode, trusted = request.episode, [each for each in request.trusted if isinstance(each, str)]
        given = {
            "the reward": [request.reward],
            "the episode": [] if episode is None else [episode],
            "the trusted rewards": trusted,
        }
        inputs = {
            "the next observations": request.next_observations,
            "the actions": request.actions,
            "the observations": request.observations,
        }
        globs = {role: _patterns(log, patterns) for role, patterns in inputs.items()}
        given |= {role: [each for each in patterns if not _is_glob(log, each)] for role, patterns in globs.items()}
        for role, names in given.items():
            for name in names:
                if (other := taken.setdefault(column_named(log, name, role), role)) != role:
                    raise InputError(f"{name!r} is given both for {other} and for {role}. Give it for one.")
        found: dict[str, list[int]] = {}
        for role, patterns in globs.items():
            matches = dict.fromkeys(index for pattern in patterns for index in _matching(log, pattern, role))
            found[role] = [index for index in matches if taken.setdefault(index, role) == role]
            if patterns and not found[role]:
                raise InputError(f"every column that matches {role} has another role. Narrow the other patterns.")
        if not found["the observations"]:
            raise InputError("there are no observations. Name their columns with --observations, as in 'obs_*'.")
        if clash := next((name for name in ADDED_COLUMNS if name in log.columns), None):
            raise InputError(f"{log.name} already has a column {clash!r}, which an audit adds. Rename or drop it.")
        return cls(
            log.columns.index(request.reward),
            None if episode is None else log.columns.index(episode),
            [log.columns.index(name) for name in trusted],
            found["the observations"],
            found["the actions"],
            found["the next observations"],
        )
