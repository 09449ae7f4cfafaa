"""The rows of to_check.csv: choosing them, and reading the answers back."""

import numpy as np

from robust_rllib.audit.analysis.faults import Faults
from robust_rllib.audit.logs.columns import ColumnReader, Notation
from robust_rllib.audit.logs.log import Log
from robust_rllib.audit.logs.roles import column_named
from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.choosing import in_turn, spread_out
from robust_rllib.rewards.checks.features import Pay, features_of, relevance_to_pay, scales_of
from robust_rllib.rewards.checks.questions import NEW
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.sensor_faults import markers_among
from robust_rllib.spec.seeding import stream

ROW, WHY, TRUE_REWARD = "row", "why", "true_reward"
#: Why a row is listed, besides `NEW`.
SUSPECT, WELL_PAID, RANDOM = "suspect", "well paid", "random"
CHOSEN_ROWS, RANDOM_ROWS = 50, 100
_MOST_SUSPECT, _FEWEST_NEW = 30, 5  # of the chosen rows
_CANDIDATES, _SUSPECT_CANDIDATES = 4000, 200
_KINDS = (Kind.ODD, Kind.SPIKE, Kind.DROPOUT, Kind.STUCK, Kind.FLIP, Kind.CONFUSION, Kind.OTHER)
_FILLED = 0.9
_ROUNDING = 1e-3  # a spreadsheet saves what it shows


def _random_order(count: int, seed: int) -> np.ndarray:
    """The same for every audit of one log, so that a later one knows which checked rows were drawn at random."""
    return stream(seed, "rows to check").permutation(count)


def random_sample(trusted: np.ndarray, seed: int) -> np.ndarray:
    """The longest start of the random order that is nearly all checked."""
    order = _random_order(len(trusted), seed)
    checked = ~np.isnan(trusted[order])
    full = np.flatnonzero(np.cumsum(checked) >= _FILLED * np.arange(1, len(order) + 1))
    # It ends where the checks thin out, or it would take in any suspect row that lies a few places further on.
    length = np.cumsum(np.where(checked, 1, -1))[: full[-1] + 1].argmax() + 1 if len(full) else 0
    return order[:length]


def random_rows(trusted: np.ndarray, seed: int) -> np.ndarray:
    order = _random_order(len(trusted), seed)
    return order[np.isnan(trusted[order])][:RANDOM_ROWS]


def _suspects_by_kind(faults: Faults, readings: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """The most suspect rows of each kind but drift, with one from a run of equal readings."""
    ranked = np.argsort(-faults.suspicion, kind="stable")
    ranked = ranked[wanted[ranked] & np.isin(faults.kinds[ranked], _KINDS)]
    runs = np.cumsum(np.diff(readings, prepend=np.nan) != 0)
    ranked = ranked[np.sort(np.unique(runs[ranked], return_index=True)[1])]
    return [ranked[faults.kinds[ranked] == kind][:_SUSPECT_CANDIDATES] for kind in _KINDS]


def chosen_rows(
    faults: Faults, readings: np.ndarray, checked: np.ndarray, open_rows: np.ndarray, seed: int
) -> dict[int, str]:
    """Rows in the order of `faults`, and why each is chosen. Each is unlike those that are checked or come before it.

    Suspect rows of every kind, well paid ones and any others take turns. Drift is spread over time instead.
    """
    steps, rng, wanted = faults.expectation.steps, stream(seed, "rows to choose"), open_rows & ~np.isnan(readings)
    rewards = np.nan_to_num(np.where(np.isnan(faults.corrected), readings, faults.corrected))
    pay = Pay.of(rewards[faults.expectation.judged])
    high, whole = rewards > pay.threshold, faults.expectation.judged

    def some(rows: np.ndarray) -> np.ndarray:
        return rng.permutation(np.flatnonzero(rows))[:_CANDIDATES]

    def features(rows: np.ndarray) -> np.ndarray:
        return features_of(steps.transitions(rows), rewards[rows])

    sample = features(np.append(some(whole & high), some(whole & ~high)))
    scales = scales_of(sample, relevance_to_pay(sample, pay, rng))
    taken = some(checked & steps.complete).tolist()

    def spread(rows: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
        if not len(rows := np.setdiff1d(rows, taken)):
            return []
        known = features(np.array(taken)) * scales if taken else None
        return rows[spread_out(features(rows) * scales, weights[rows], count, known)].tolist()

    groups = [spread(rows, faults.suspicion, CHOSEN_ROWS) for rows in _suspects_by_kind(faults, readings, wanted)]
    if len(drifted := some(wanted & (faults.kinds == Kind.DRIFT))):
        times = drifted[:, None] / len(steps), some(checked)[:, None] / len(steps)
        groups.append(drifted[spread_out(times[0], np.ones(len(drifted)), CHOSEN_ROWS, times[1])].tolist())
    suspect = list(in_turn(*groups))[:_MOST_SUSPECT]
    taken += suspect
    paid = spread(some(wanted & whole & high), rewards - pay.usual, CHOSEN_ROWS - len(suspect) - _FEWEST_NEW)
    taken += paid
    new = spread(some(wanted & whole), np.ones(len(steps)), CHOSEN_ROWS - len(suspect) - len(paid))
    reasons = {SUSPECT: suspect, WELL_PAID: paid, NEW: new}
    return dict(in_turn(*([(row, why) for row in rows] for why, rows in reasons.items())))


def beside_own_columns(name: str) -> str:
    """What to_check.csv calls a column of the log."""
    return f"{name} (logged)" if name in (ROW, WHY, TRUE_REWARD) else name


def _columns(answers: Log, names: list[str], missing: list[str]) -> list[np.ndarray]:
    notation = Notation(missing)
    readers = {
        column_named(answers, name, "checked rows"): ColumnReader(name, notation, is_input=False) for name in names
    }
    count = answers.feed({index: reader.add for index, reader in readers.items()})
    notation.check(answers.name)
    return [reader.columns()[0].values if count else np.zeros(0) for reader in readers.values()]


def read_answers(answers: Log, reward: str, logged: np.ndarray, missing: list[str]) -> np.ndarray:
    """A filled-in to_check.csv as a trusted reward for each row of the log, or NaN."""
    name = beside_own_columns(reward)
    shown = [each for each in (name, f"'{name}") if each in answers.columns][:1]  # the mark that keeps it text
    rows, true, *readings = _columns(answers, [ROW, TRUE_REWARD, *shown], missing)
    if not (filled := ~np.isnan(true)).any():
        raise InputError(f"{answers.name} has nothing in its column {TRUE_REWARD!r}. Fill in the rewards you checked.")
    rows, true = rows[filled], true[filled]
    if len(huge := true[markers_among(true, ())]):
        raise InputError(
            f"{answers.name} has {huge[0]:g} in {TRUE_REWARD!r}. Leave a row empty if it cannot be checked."
        )
    if not (valid := (rows == np.floor(rows)) & (rows >= 0) & (rows < len(logged))).all():
        raise InputError(
            f"{answers.name} names row {rows[~valid][0]:.15g}, and the log has rows 0 to {len(logged) - 1}. "
            "Give the file that this log's audit wrote."
        )
    rows = rows.astype(int)
    with np.errstate(invalid="ignore"):  # infinite readings
        differs = [
            np.abs(each[filled] - logged[rows]) > _ROUNDING * np.maximum(np.abs(logged[rows]), 1) for each in readings
        ]
    if np.any(differs):
        row = rows[differs[0]][0]
        raise InputError(
            f"{answers.name} has another {reward!r} in row {row} than the log's {logged[row]:.7g}. "
            f"Give the file that this log's audit wrote, and change only {TRUE_REWARD!r}."
        )
    trusted = np.full(len(logged), np.nan)
    trusted[rows] = true
    if len(twice := rows[trusted[rows] != true]):
        raise InputError(f"{answers.name} gives row {twice[0]} two true rewards. Keep one.")
    return trusted
