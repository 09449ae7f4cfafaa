"""From a log's cells to the rewards, episodes and features that the analysis reads."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robust_rllib.audit.logs.columns import Column, ColumnReader, Notation, as_text
from robust_rllib.audit.logs.features import LoggedSteps, logged_steps, refuse_repeats
from robust_rllib.audit.logs.log import Log
from robust_rllib.audit.logs.roles import Roles
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import counted, some
from robust_rllib.rewards.faults.sensor_faults import USUAL_MARKERS, markers_among

FEWEST_ROWS = 500


@dataclass(frozen=True)
class ParsedLog:
    """Its arrays go episode by episode, though the log may interleave them."""

    steps: LoggedSteps
    #: Each entry's row in the log.
    rows: np.ndarray
    logged: np.ndarray
    #: The logged rewards, with NaN for a marker.
    readings: np.ndarray
    trusted: np.ndarray
    has_decimal_commas: bool
    notes: list[str]
    #: Why these inputs cannot show the log to be clean, if they cannot.
    doubt: str = ""

    def in_log_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.rows] = values
        return ordered


def _episodes(name: str, chunks: list[pa.Array]) -> np.ndarray:
    """A number for each row's episode, by first appearance."""
    labels = pc.utf8_trim_whitespace(pc.fill_null(pa.chunked_array(chunks).combine_chunks(), ""))
    if (blank := pc.index(labels, "").as_py()) >= 0:
        raise InputError(f"row {blank:,} of {name!r}, counting from 0, is empty. Give every row its episode.")
    encoded = labels.dictionary_encode()
    numbers = encoded.indices.to_numpy()
    flags = {"0", "1", "0.0", "1.0", "true", "false"}
    is_flag = len(encoded.dictionary) == 2 and {label.lower() for label in encoded.dictionary.to_pylist()} <= flags
    if is_flag and np.count_nonzero(np.diff(numbers)) > 1 and not 0.45 < numbers.mean() < 0.55:
        raise InputError(
            f"{name!r} looks like a flag for an episode's end. Give a column that numbers the episodes, "
            "such as the running sum of that flag, moved down a row."
        )
    return numbers


def _numbers_in(missing: Sequence[str]) -> list[float]:
    numbers = []
    for marker in missing:
        with contextlib.suppress(ValueError):
            numbers.append(float(marker))
    return numbers


def _gather(log: Log, roles: Roles, notation: Notation) -> tuple[dict[int, list[Column]], np.ndarray]:
    """The columns that have a role, and each row's episode."""
    inputs = [*roles.observations, *roles.actions, *roles.next_observations]
    readers = {
        index: ColumnReader(log.columns[index], notation, is_input=index in inputs)
        for index in (roles.reward, *roles.trusted, *inputs)
    }
    labels: list[pa.Array] = []
    of_episodes = {} if roles.episode is None else {roles.episode: lambda cells: labels.append(as_text(cells))}
    count = log.feed({index: reader.add for index, reader in readers.items()} | of_episodes)
    if count < FEWEST_ROWS:
        raise InputError(f"{log.name} has {counted(count, 'row')}, too few to learn from. Log {FEWEST_ROWS} or more.")
    notation.check(log.name)
    episodes = np.zeros(count, int) if roles.episode is None else _episodes(log.columns[roles.episode], labels)
    return {index: reader.columns() for index, reader in readers.items()}, episodes


def _without(column: Column, marked: np.ndarray, notes: list[str]) -> Column:
    if marked.any():
        values = some([f"{value:.7g}" for value in np.unique(column.values[marked])])
        notes.append(
            f"The audit took {values} in {column.name!r} for a missing value, in {counted(marked.sum(), 'row')}."
        )
        return Column(column.name, np.where(marked, np.nan, column.values))
    return column


def without_markers(parsed: ParsedLog, reward: str, markers: np.ndarray) -> ParsedLog:
    """With NaN for the readings that the detectors took for `markers`, and a note of them."""
    notes = list(parsed.notes)
    readings = _without(Column(reward, parsed.readings), np.isin(parsed.readings, markers), notes).values
    return replace(parsed, readings=readings, notes=notes)


def _refuse_a_total(reward: Column) -> None:
    others, last = reward.values[:-1][np.isfinite(reward.values[:-1])], reward.values[-1]
    if np.isclose(others.sum(), last, 1e-4, 0) and last not in others and np.count_nonzero(others) > 1:
        raise InputError(f"the last {reward.name!r}, {last:.7g}, is the sum of the others. Remove that row of totals.")


def merged(known: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Two sets of trusted rewards, in the log's order."""
    if len(rows := np.flatnonzero(np.abs(known - more) > 1e-9 * np.abs(known))):
        raise InputError(f"row {rows[0]:,} has two trusted rewards, {known[rows[0]]} and {more[rows[0]]}. Keep one.")
    return np.where(np.isnan(known), more, known)


def parse_log(log: Log, roles: Roles, missing: Sequence[str]) -> ParsedLog:
    """`missing` are the markers of a missing value. With none, the usual ones are looked for."""
    notation, notes = Notation(missing), list(log.notes)
    columns, episodes = _gather(log, roles, notation)
    rows = np.argsort(episodes, kind="stable")
    ends = np.diff(episodes[rows], append=-1) != 0
    candidates = _numbers_in(missing) if missing else USUAL_MARKERS

    def unmarked(column: Column) -> Column:
        if column.categories is None:
            column = _without(column, markers_among(column.values, candidates), notes)
        if np.isnan(column.values).all():
            raise InputError(f"{column.name!r} has no values. Fill it in, or leave it out.")
        return column

    reward = columns[roles.reward][0]
    _refuse_a_total(reward)
    # A usual marker among the rewards may be a true penalty. The detectors decide that.
    declared = markers_among(reward.values, _numbers_in(missing)) | np.isin(reward.values, _numbers_in(missing))
    readings = _without(reward, declared, notes).values
    trusted = np.full(len(rows), np.nan)
    for index in roles.trusted:
        trusted = merged(trusted, unmarked(columns[index][0]).values)
    groups = [
        [unmarked(column) for index in indices for column in columns.pop(index)]
        for indices in (roles.observations, roles.actions, roles.next_observations)
    ]
    inputs = [column for group in groups for column in group]
    if texts := [repr(column.name) for column in inputs if column.categories]:
        notes.append(f"The audit read {some(texts)} as categories.")
    doubt = refuse_repeats(readings[rows], ends, rows, *groups)
    steps = logged_steps(*groups, rows=rows, ends=ends)
    if (usable := np.sum(steps.complete & ~np.isnan(readings[rows]))) < FEWEST_ROWS // 2:
        emptiest = max([Column(reward.name, readings), *inputs], key=lambda column: np.isnan(column.values).sum())
        raise InputError(
            f"only {counted(usable, 'row')} of {log.name} have a reward and every input, too few to learn from. "
            f"The emptiest column is {emptiest.name!r}: fill it in, or leave it out."
        )
    logged, commas = reward.values[rows], notation.has_decimal_commas
    return ParsedLog(steps, rows, logged, readings[rows], trusted[rows], commas, notes, doubt)
