"""How much each feature counts in the distance between two steps."""

import numpy as np

_EVEN_SHARE = 0.2  # that all features have together, however little they tell


def scales_of(features: np.ndarray, importances: np.ndarray) -> np.ndarray:
    """A factor for each column, which undoes its spread and then weighs it by its importance."""
    spreads = features.std(0, dtype=float)
    return np.sqrt(importances + _EVEN_SHARE / len(importances)) / np.where(spreads > 0, spreads, np.inf)
