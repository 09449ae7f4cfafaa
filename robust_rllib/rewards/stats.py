"""Small statistics that MRC, the detectors and the audit share."""

import numpy as np
from scipy.stats import rankdata

_CONSTANT = 1e-6  # the variance of a standardised column that does not vary in these rows
_LIMIT = 5  # standard deviations
_FEWEST_ENDS = 10
_DOUBT = 3.5  # standard errors


def standardised(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(0, float)
    centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred)), 1e-30)
    return centred.astype(np.float32).clip(-_LIMIT, _LIMIT)


def telling_columns(inputs: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """The `count` standardised columns that, as they are or squared, correlate most with the targets' ranks."""
    ranks = rankdata(targets)
    ranks = ((ranks - ranks.mean()) / (ranks.std() or 1)).astype(np.float32)

    def correlations(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(0, np.float64).astype(np.float32)
        return np.abs(ranks @ centred) / len(ranks) / np.sqrt(np.maximum(centred.var(0), _CONSTANT))

    strengths = np.maximum(correlations(inputs), correlations(inputs**2))
    return np.sort(np.argsort(-strengths, kind="stable")[:count])


def last_steps_differ(measure: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the measure's mean may be higher on episodes' last steps than on the others.

    A last step often pays differently, as with a payout or a crash, and nothing else may foretell that.
    """
    if ends.mean() >= 0.5:  # they are then the usual steps
        return False
    if ends.sum() < _FEWEST_ENDS:
        return True
    return bool(measure[ends].mean() - measure[~ends].mean() > _DOUBT * measure.std() / np.sqrt(ends.sum()))


def ends_early(ends: np.ndarray, terminated: np.ndarray | None = None) -> bool:
    """Whether an episode can end before its time limit, which shows as one being shorter than another.

    The rows up to the first of the `ends`, and those after the last, may be parts of episodes. If it is known which
    rows `terminated`, one must have: that is taken for an early end until two episodes show a fixed horizon.
    """
    lengths = np.diff(np.flatnonzero(ends), prepend=-1, append=len(ends) - 1)
    whole = lengths[1:-1]
    differ = bool(len(whole) and whole.min() < lengths.max())
    return differ if terminated is None else bool(terminated.any()) and (differ or len(whole) < 2)
