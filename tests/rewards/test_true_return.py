import numpy as np
import pytest
from streams import rng

from robust_rllib.rewards.checks.true_return import Tally, estimate_return, extremes, tallies


def interval(observed, guessed, trusted, episodes):
    columns = [np.array(each, float) for each in (observed, guessed, trusted)]
    return estimate_return(Tally(*tallies(*columns, 0.01).sum(0)), episodes, [extremes(*columns)])


def test_by_hand():
    """Errors 1, 0 and -4 have mean -1 and squares 14 about it. The rewards span 5, which adds 2 x 25."""
    guessed, nan = [1, 2, 3, 4, 5, 6], np.nan
    reach = 4.302653 * np.sqrt((14 + 50) / 2 / 3 * (1 - 3 / 6)) * 6 / 2  # Student's t at 2 degrees of freedom
    assert interval(guessed, guessed, [2, nan, 3, nan, nan, 2], 2) == pytest.approx((7.5, 7.5 - reach, 7.5 + reach))


def test_it_is_exact_when_every_step_is_trusted_and_absent_with_one():
    assert interval([0, 0, 0], [5, 5, 5], [1, 2, 3], 2) == (3, 3, 3)
    assert interval([0, 0, 0], [5, 5, 5], [1, np.nan, np.nan], 2) is None


@pytest.mark.parametrize("situation", ["biased", "erased", "overpaid"])
def test_the_interval_covers(situation):
    draw, covered = rng(), []
    for _ in range(300):
        true = 1.0 * (draw.random(5000) < 0.01)
        observed = {"biased": true + draw.normal(0.5, 1, 5000), "overpaid": true + (draw.random(5000) < 0.02)}
        observed = observed.get(situation, true)
        trusted = np.where(draw.random(5000) < 0.02, true, np.nan)
        _, low, high = interval(observed, observed * (situation != "erased"), trusted, 10)
        covered.append(low <= true.sum() / 10 <= high)
    assert np.mean(covered) >= 0.9
