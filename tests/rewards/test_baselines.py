import numpy as np
import pytest
from numpy.testing import assert_array_equal
from streams import corrected, observed, rng, smooth

from robust_rllib import RE, Transitions
from robust_rllib.rewards.correctors.baselines import Clip, TrustedOnly


def test_clip_by_hand():
    batch = observed(smooth(11), np.array([-90, 1, 2, 3, 4, 5, 6, 7, 8, 9, 500.0]))
    assert list(corrected(Clip((0.1, 0.85)), batch)) == pytest.approx([1, 1, 2, 3, 4, 5, 6, 7, 8, 8.5, 8.5])


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize(("loss", "centre"), [("squared", 1.8), ("huber", 1.25), ("median", 1)])
def test_re_finds_the_mean_the_median_or_hubers_centre(loss, centre, unit):
    """Four in five rewards are 1, and the rest 5. Huber's centre c solves 0.8 (c - 1) = 0.2 delta."""
    zeros, corrector = (
        np.zeros((100, 1)),
        RE(loss=loss, delta=unit if loss == "huber" else 1, hidden=[4], lr=0.01, steps=600),
    )
    rewards = corrected(corrector, Transitions(zeros, zeros, zeros, unit * np.repeat([1.0, 5.0], [80, 20])))
    assert rewards[0] / unit == pytest.approx(centre, abs=0.03)


def test_trusted_only_never_reads_an_observed_reward():
    clean = smooth()
    rewards = corrected(TrustedOnly(), observed(clean, clean.rewards, 0.1))
    assert_array_equal(corrected(TrustedOnly(), observed(clean, rng().normal(size=4000), 0.1)), rewards)
    assert np.abs(rewards - clean.rewards).mean() < 0.1
