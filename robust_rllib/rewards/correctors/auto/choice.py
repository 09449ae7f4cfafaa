"""Choosing a method by its errors on the trusted rewards."""

import numpy as np

from robust_rllib.rewards.correctors.auto.methods import AS_READ, REPAIRED, Method, Starts, candidates

_SIGNIFICANCE = 2.5  # standard errors
_CLEAR_WIN = 0.25  # of the error: MRC or its mode then needs no significance, as rare faults give none
_GOOD_ENOUGH = 0.005  # of the trusted rewards' standard deviation
_EXPLAINED = 0.2  # of the trusted rewards' variance


def _beats(errors: np.ndarray, incumbent: np.ndarray) -> bool:
    gains = np.abs(incumbent) - np.abs(errors)
    gains = np.minimum(gains, np.quantile(np.abs(gains), 0.99, method="higher"))
    return bool(gains.mean() > _SIGNIFICANCE * gains.std() / np.sqrt(len(gains)))


def _erases(errors: np.ndarray, true: np.ndarray) -> bool:
    return bool(np.mean(errors**2) > (1 - _EXPLAINED) * true.var() > 0)


def choose(trusted: Starts, true: np.ndarray, seed: int, last: Method | None) -> Method:
    """`last` is the previous choice."""
    best, errors = Method(REPAIRED), trusted.starts[REPAIRED] - true
    as_read = trusted.starts[AS_READ] - true
    # On a tie the repairs stand: checks that met no fault say nothing against them.
    if np.abs(as_read).sum() < np.abs(errors).sum() or as_read @ as_read < errors @ errors:
        best, errors = Method(AS_READ), as_read
    for method, rewards in candidates(trusted, true, seed):
        if np.abs(errors).mean() <= _GOOD_ENOUGH * true.std():
            break
        rival = rewards - true
        # The absolute error alone would favour erasing a gamble, or a sparse reward that comes late.
        if rival @ rival > errors @ errors:
            continue
        if method.overrules_gate and _erases(rival, true):
            # With one or two goals among them, new trees fail by chance. The last ones stay while they keep the goals.
            if not (last and last.forest and last.name == method.name):
                continue
            if _erases(last(trusted, trusted, true) - true, true):
                continue
            method = last
        learns_nothing = not (method.window or method.forest)
        if _beats(rival, errors) or (learns_nothing and np.abs(rival).sum() < _CLEAR_WIN * np.abs(errors).sum()):
            best, errors = method, rival
    return best
