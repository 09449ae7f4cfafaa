import numpy as np
import pytest

from robust_rllib.algorithms.metrics import LearnerReport, RewardMetrics
from robust_rllib.spec.trial import RewardSettings

#: As format 5 saved it, 60 steps into an episode, after nine of 100. A reading is 1, and a tenth were checked to be 2.
RELEASED = {
    "env_steps": 960,
    "_open": {0: np.array([60, 60, 60, 60, 60, 60, 6, 6, 6, 0.0])},
    "_tallies": [(960, 9, np.array([900, 900, 90, 90, 90, 0.0]), (1.0, 2.0, 1.0, 1.0))],
}


def test_the_tallies_of_an_earlier_release_resume():
    metrics = RewardMetrics(RewardSettings(trusted={"rate": 0.1}), True, 0, 1)
    metrics.set_state(RELEASED)
    for first, count in ((60, 40), (0, 1000)):
        steps, rewards = (first + np.arange(count)) % 100, np.ones(count)
        batch = {"rewards": rewards, "t": steps, "environment": 0 * steps, "trusted": np.where(steps % 10, np.nan, 2)}
        metrics.record(rewards)
        batch |= {"terminateds": steps == 99, "truncateds": steps < 0}
        assert metrics.measure(batch, rewards, LearnerReport({}, rewards, guessed=rewards))["estimated_return"] == 200
    reach = 100 * 3.3 / 200 * 0.9  # of errors as large as the range, 1, that 200 checks of 2,000 steps could miss
    assert metrics.estimated_return(after=0) == pytest.approx((200, 200 - reach, 200 + reach))
    assert metrics.estimated_return(after=1000) == pytest.approx((200, 200 - 100 * 2 * 3.3 / 100 * 0.9, 200))
