"""Trusted rewards that do not fall on the steps at random."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from streams import observed, rng, smooth

from robust_rllib import AutoCorrector
from robust_rllib.rewards.checks.randomness import unevenness, why_not_random

STEPS = np.arange(20_000) % 50


def found(chosen, readings):
    return why_not_random(np.where(chosen, 0, np.nan), readings, STEPS == 49)


def test_by_hand():
    """Four of four on one step in 50 has the odds 1.6e-7, and three of three 8e-6."""
    assert unevenness("last steps", 4, 4 / 50, 4) == "100% of them fell on last steps, where 2% would by chance"
    assert not unevenness("last steps", 3, 3 / 50, 3)


@pytest.mark.parametrize(
    ("where", "kind"),
    [
        (lambda readings, draws: (STEPS == 49) & (draws < 0.2), "last steps"),
        (lambda readings, draws: (STEPS < 49) & (draws < 0.1), "0% of them fell on episodes' last steps"),
        (lambda readings, draws: (STEPS == 0) & (draws < 0.2), "first steps"),
        (lambda readings, draws: (STEPS == 20) & (draws < 0.1), "steps 17 to 32"),
        (lambda readings, draws: (readings > 0) & (draws < 0.01), "a high reading"),
        (lambda readings, draws: (np.abs(readings) > 2.5) & (draws < 0.2), "an unusual or missing reading"),
        (lambda readings, draws: np.repeat(draws[::50] < 0.02, 50), "follow a trusted one"),
        (lambda readings, draws: (np.arange(len(STEPS)) < 9000) & (draws < 0.01), "crowd into a part of the log"),
    ],
)
def test_an_uneven_sample_is_noticed(where, kind):
    draw = rng()
    readings = draw.normal(size=len(STEPS))
    assert kind in found(where(readings, draw.random(len(STEPS))), readings)


def test_a_random_or_regular_sample_is_not():
    draw = rng()
    readings = draw.normal(size=len(STEPS))
    samples = [draw.random(len(STEPS)) < rate for rate in (0, 0.0002, 0.01, 0.5, 1) for _ in range(20)]
    assert not any(found(chosen, readings) for chosen in [*samples, np.arange(len(STEPS)) % 7 == 0])


def test_auto_judges_only_last_steps_by_trusted_rewards_that_fall_there():
    """The sensor is right, except that it misses a payout of 5 at the end."""
    clean, auto = smooth(), AutoCorrector()
    rows = np.arange(len(clean))
    ends = rows % 20 == 19
    true = clean.rewards + 5 * ends
    trusted = np.where(rows % 40 == 19, true, np.nan)
    batch = dataclasses.replace(observed(clean, clean.rewards), trusted=trusted, truncated=ends)
    auto.update(batch)
    assert_allclose(auto.correct(batch), true, atol=1e-6)
    assert "last steps alone" in auto.diagnosis().method
