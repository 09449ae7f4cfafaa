"""What every corrector makes of lists, DataFrames and bad numbers."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from streams import corrected, observed, smooth

from robust_rllib import DRC, MRC, RE, SR, SRW, Transitions
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.rewards.building import build_corrector
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.trial import RewardSettings


def built(name):
    quick = {"gdrc": {"candidates": [2, 4], "steps": 3}, "sr": {"state_cells": 2, "warmup_steps": 100}}.get(name, {})
    noise = {"type": "gcm", "bins": 4, "rate": 0.2}
    return build_corrector(
        RewardSettings(reward_range=(-2, 2), perturbation=noise, corrector={"type": name} | quick), 0
    )


@pytest.mark.parametrize("name", CORRECTORS)
def test_lists_and_dataframes_give_what_arrays_do(name):
    batch = observed(smooth(300), smooth(300).rewards, 0.2)
    columns, index = dataclasses.astuple(batch)[:5], np.arange(300)[::-1] + 7
    frames = [(pd.DataFrame if each.ndim > 1 else pd.Series)(each, index).convert_dtypes() for each in columns]
    expected = corrected(built(name), batch)
    for given in ([each.tolist() for each in columns], frames):
        rewards = corrected(built(name), Transitions(*given))
        assert isinstance(rewards, np.ndarray)
        assert_allclose(rewards, expected, atol=1e-6)


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_refusal_leaves_the_state_as_it_was(name):
    batch, corrector = smooth(300), built(name)
    rewards, before = corrected(corrector, batch), corrector.get_state()
    faults = [("rewards", np.inf)] + [("rewards", np.nan)] * (not corrector.fills_missing)
    faults += [("observations", np.nan)] * (name not in ("sr", "sr_w", "clip", "checks"))
    assert corrector.fills_missing == CORRECTORS[name].fills_missing
    for column, value in faults:
        spoilt = getattr(batch, column).copy()
        spoilt[3] = value
        for method in (corrector.update, corrector.correct):
            with pytest.raises(NonFiniteError):
                method(dataclasses.replace(batch, **{column: spoilt}))
    assert_equal(corrector.get_state(), before)
    assert_array_equal(corrector.correct(batch), rewards)


@pytest.mark.parametrize("rewards", [[1, None, 3], pd.Series([1, pd.NA, 3], dtype="Int64")])
def test_none_is_a_missing_reading(rewards):
    assert list(corrected(MRC(), Transitions([0, 1, 2], [0, 0, 0], [1, 2, 3], rewards))) == [1, 2, 3]


@pytest.mark.parametrize("states", [[[0], [1, 2]], pd.DataFrame({"site": ["north", "south"]})])
def test_what_is_not_numbers_is_refused(states):
    with pytest.raises(InputError, match="observations must be numbers"):
        MRC().update(Transitions(states, [0, 0], [0, 0], [1, 2]))


def test_columns_in_another_order_are_refused_and_rewards_may_be_one_column():
    states, corrector = pd.DataFrame({"x": [0, 1], "y": [2, 3]}), MRC()
    assert list(corrected(corrector, Transitions(states, [0, 0], states, states[["y"]]))) == [2, 3]
    with pytest.raises(InputError, match="another order"):
        corrector.correct(Transitions(states[["y", "x"]], [0, 0], states, [1, 2]))


@pytest.mark.parametrize("trusted", [[1], [True, False]])
def test_trusted_needs_a_number_for_every_row(trusted):
    with pytest.raises(InputError, match="NaN where no true reward is known"):
        Transitions([0, 1], [0, 0], [0, 0], [1, 2], trusted=trusted)


def test_a_column_that_is_not_read_may_hold_anything():
    batch = smooth(100)
    unread = dataclasses.replace(batch, next_observations=np.full(100, np.nan))
    assert_array_equal(corrected(RE(inputs="sa"), unread), corrected(RE(inputs="sa"), batch))


@pytest.mark.parametrize("bins", [10, (-2, 2, 10)])
@pytest.mark.parametrize("make", [DRC, SR, lambda bins: SRW(bins, np.eye(10))])
def test_a_count_in_place_of_bins_is_refused_with_the_remedy(make, bins):
    with pytest.raises(InputError, match=r"Give Bins\(low, high, count\)"):
        make(bins)
