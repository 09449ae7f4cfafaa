"""An episode's last step often pays differently, as with a payout or a crash, and nothing else may foretell that."""

import numpy as np

_FEWEST_ENDS = 10
_DOUBT = 3.5  # standard errors


def last_steps_differ(measure: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the measure's mean may be higher on episodes' last steps than on the others."""
    if ends.mean() >= 0.5:  # they are then the usual steps
        return False
    if ends.sum() < _FEWEST_ENDS:
        return True
    return bool(measure[ends].mean() - measure[~ends].mean() > _DOUBT * measure.std() / np.sqrt(ends.sum()))
