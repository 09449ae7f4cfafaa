"""What the answers make of a corrector's rewards, for a learner and for a wrapper alike."""

import numpy as np

from robust_rllib.rewards.checks.offsets import Offsets
from robust_rllib.rewards.transitions import Transitions


def with_answers(offsets: Offsets | None, steps: Transitions, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimates of the true rewards, and the charges for false endings. A policy is trained on their sum."""
    if offsets is None:
        return rewards, np.zeros(len(rewards))
    corrected = offsets(steps, rewards)
    return corrected, np.where(offsets.false_endings(steps, rewards, corrected), offsets.charge, 0.0)
