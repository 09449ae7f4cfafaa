"""Rows that a corrector is shown again."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from robust_rllib import GDRC, Transitions


def steps(rewards, **marks):
    states = np.asarray(rewards, float)[:, None] / 4
    return Transitions(states, np.zeros_like(states), states, np.asarray(rewards, float), **marks)


def test_the_range_moves_on_and_old_rewards_beyond_it_are_left_alone():
    rng, gdrc = np.random.default_rng(0), GDRC(candidates=[4], window=3, hidden=[16], lr=1e-2)
    old = rng.uniform(-16, -2, 500)
    gdrc.update(steps(old))
    for _ in range(6):
        new = rng.uniform(-1, 0, 100)
        metrics = gdrc.update(steps([*new, *old], rehearsed=np.arange(600) >= 100))
    assert [metrics["range_low"], metrics["range_high"]] == pytest.approx([-1, 0], abs=0.05)
    assert_array_equal(gdrc.correct(steps(old)), old)

    misread = dataclasses.replace(steps(new), rewards=rng.uniform(-1, 0, 100))
    assert np.abs(gdrc.correct(misread) - new).mean() < np.abs(misread.rewards - new).mean() / 2


def test_rehearsed_rows_alone_do_not_move_the_range():
    gdrc, again = GDRC(candidates=[2], window=1, steps=1), steps([5, 9], rehearsed=np.ones(2, bool))
    assert gdrc.update(again) == {"range_low": 0, "range_high": 0}
    gdrc.update(steps([0, 1]))
    assert gdrc.update(again)["range_high"] == pytest.approx(0.99)


def test_wrappers_can_still_take_marked_transitions_apart():
    batch = steps([1, 2, 3], rehearsed=np.array([False, False, True]))
    assert dataclasses.replace(batch, rewards=batch.rewards * 2).new_rewards().tolist() == [2, 4]
    assert batch.take(slice(1, None)).new_rewards().tolist() == [2]
    assert Transitions(*dataclasses.astuple(batch)).new_rewards().tolist() == [1, 2]
