"""Which of many inputs go with a target."""

import numpy as np
from scipy.stats import rankdata

_CONSTANT = 1e-6  # the variance of a standardised column that does not vary in these rows
_LIMIT = 5  # standard deviations


def standardised(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(0, float)
    return (centred / np.maximum(centred.std(0), 1e-30)).astype(np.float32).clip(-_LIMIT, _LIMIT)


def dependence(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How strongly each standardised column, or else its square, correlates with the targets' ranks."""
    ranks = rankdata(targets)
    ranks = ((ranks - ranks.mean()) / (ranks.std() or 1)).astype(np.float32)
    return np.maximum(
        *(np.abs(ranks @ each) / len(ranks) / np.sqrt(np.maximum(each.var(0), _CONSTANT)) for each in _centred(inputs))
    )


def _centred(inputs: np.ndarray) -> list[np.ndarray]:
    return [each - each.mean(0, np.float64).astype(np.float32) for each in (inputs, inputs**2)]


def telling_columns(inputs: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-dependence(inputs, targets), kind="stable")[:count])
