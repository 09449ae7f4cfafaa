"""Operations that serve both a batch and a lone row, so that a correction is written once for the two.

A wrapper corrects one step at a time, and NumPy's arithmetic is ten times as quick on its scalars as on arrays of one
entry. So a lone row is held without its first axis: its reward is a scalar, and its features are a vector. Operators
and `abs` take either form, and these functions stand in for those of NumPy's that would be slow on a scalar.

A scalar must be NumPy's own, since `~` turns Python's True into -2.
"""

from typing import Any

import numpy as np

_SCALARS: dict[type, Any] = {float: np.float64, int: np.int64, bool: np.bool_}


def _scalar(value: Any) -> Any:
    return _SCALARS[type(value)](value) if type(value) in _SCALARS else value


def some(marked: np.ndarray) -> bool:
    """Whether any row is marked."""
    return bool(np.count_nonzero(marked) if isinstance(marked, np.ndarray) else marked)


def where(marked: np.ndarray, then: Any, otherwise: Any) -> np.ndarray:
    if isinstance(marked, np.ndarray):
        return np.where(marked, then, otherwise)
    return _scalar(then if marked else otherwise)


def clip(values: np.ndarray, low: float, high: float) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values.clip(low, high)
    return _scalar(low) if values < low else _scalar(high) if values > high else values


def is_nan(values: np.ndarray) -> np.ndarray:
    return values != values


def for_each(rows: np.ndarray, value: Any) -> np.ndarray:
    """The same value for each entry of `rows`."""
    return np.full(len(rows), value) if isinstance(rows, np.ndarray) else _scalar(value)


def chosen(table: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Each row's entry, from a table of shape (choices, rows)."""
    return table[choices, np.arange(len(choices))] if isinstance(choices, np.ndarray) else table[choices]
