"""Perturbations that read more than the reward, and recorded errors."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from robust_rllib import PerturbedEnv
from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Context, apply
from robust_rllib.rewards.building import build_perturbation
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import RewardSettings

FLIP = [{"type": "sign_flip", "rate": 1}]


def built(**section):
    return build_perturbation(parse(RewardSettings, {"perturbation": section, "reward_range": [0, 4]}), 0)


def context(ends):
    """Step t has the observation (t, -t) and the action t mod 2."""
    steps, ends = np.arange(len(ends)), np.array(ends, bool)
    rows = np.stack([steps, -steps], 1)
    return Context(rows, steps[:, None] % 2, rows + 1, ends, ends & False, steps, np.append(True, ends[:-1]))


def observe(rewards, ends=None, **section):
    return apply(built(**section), np.array(rewards, float), context(ends or [0] * len(rewards)))


def test_delay_by_hand():
    assert list(observe([1, 2, 3, 4, 5, 6, 7], [0, 0, 0, 1, 0, 0, 0], type="delay", lag=2)) == [0, 0, 1, 9, 0, 0, 5]


@given(st.lists(st.tuples(st.integers(-9, 9), st.booleans()), min_size=1, max_size=30), st.integers(1, 40), st.data())
def test_delay_keeps_each_return_however_the_steps_are_split(steps, lag, data):
    rewards, ends = map(np.array, zip(*steps, (1, True), strict=True))
    whole, cut = context(ends), data.draw(st.integers(1, len(steps)))
    first, second, paid = built(type="delay", lag=lag), built(type="delay", lag=lag), []
    for delay, rows in ((first, slice(cut)), (second, slice(cut, None))):
        delay.set_state(first.get_state())
        paid += list(apply(delay, rewards[rows], Context(*(column[rows] for column in vars(whole).values()))))
    assert paid == list(observe(rewards, list(ends), type="delay", lag=lag))
    assert_array_equal(np.cumsum(paid)[ends], np.cumsum(rewards)[ends])


def test_the_detector_errs_at_its_rates_and_keeps_the_rest_of_the_reward():
    clean = np.tile([-0.1, 4.9], 20_000)
    errors = observe(clean, type="detector", false_positives=0.1, false_negatives=0.3, bonus=5) - clean
    assert set(errors.round(9)) == {-5, 0, 5}
    assert (errors[::2].mean(), errors[1::2].mean()) == pytest.approx((0.5, -1.5), rel=0.05)


def test_flips_and_gaps_come_at_their_rate_and_gaps_pass_through_a_chain():
    assert observe([2] * 20_000, type="sign_flip", rate=0.25).mean() == pytest.approx(1, abs=0.05)
    steps = [{"type": "missing", "rate": 0.25}, {"type": "gcm", "bins": 4, "rate": 0.5}]
    assert np.isnan(observe([2] * 20_000, type="chain", steps=steps)).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("where", "flipped"),
    [
        ({"observations": {0: [2, 4]}}, [2, 3, 4]),
        ({"observations": {"1": [-np.inf, -4]}}, [4, 5]),
        ({"actions": {0: 1}}, [1, 3, 5]),
        ({"env_steps": [1, 3]}, [1, 2]),
        ({"env_steps": [3, None], "actions": {0: 0}}, [4]),
    ],
)
def test_confined_by_hand(where, flipped):
    assert list(np.flatnonzero(observe([1] * 6, type="confined", steps=FLIP, **where) < 0)) == flipped


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({}, "needs a region or a span"),
        ({"actions": {0: [2, 1]}}, "reversed"),
        ({"actions": {0: [1, 2, 3]}}, "not an interval"),
        ({"env_steps": 5}, "empty span"),
        ({"observations": {2: 0}}, "column 2 of the observations, which have 2"),
    ],
)
def test_a_region_that_makes_no_sense_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        observe([1], type="confined", steps=FLIP, **where)


def test_the_wrapper_gives_the_transition_and_forgets_an_abandoned_episode():
    confined = {"type": "confined", "observations": {24: 1}, "actions": {0: 3}, "steps": FLIP}
    env = PerturbedEnv(gym.make("CliffWalking-v1"), confined)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (3, 0, 3, 1, 3)] == [-1, -1, 1, -1, -1]
    env = PerturbedEnv(gym.make("CliffWalking-v1"), {"type": "delay", "lag": 1})
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(action)[1] for action in (1, 3, 1)] == [0, -100, -1]


@pytest.mark.parametrize(
    "text",
    [b"raw,true\n3,1\n5,9\n7,-99\n,1\n2,2\n", b'\xef\xbb\xbf"raw", true\r\n3, 1\r\n5,9\r\n7,\r\n-99,1\r\n2,2\r\n\r\n'],
)
def test_a_trace_is_replayed_in_order_and_again(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_bytes(text)
    keys = {"type": "trace", "file": "log.csv", "column": "raw", "minus": "true", "missing": -99}
    assert_array_equal(observe([10] * 5, **keys, scale=2, start=1), [2, np.nan, 10, 14, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot find"),
        (b"", "cannot be read"),
        (b'error,note\n1,"a ""b"" c"\n2,5" pipe\n3,"door open\n4,fine\n', "line 4 of log.csv has a quote"),
        (b'error,note\r\n1,"open\r\n2,fine\r\n3,shut"\r\n', "line 2 of log.csv has a quote"),
        (b"error\n", "must have numbers"),
        (b"errors\n1\n", "Did you mean 'errors'"),
        (b"error,error\n1,2\n", "needs one column"),
        (b"error\n0,5\n1,5\n", "decimal points"),
        (b"error\n1\nlost\n", "lost"),
        (b"error\ntrue\nfalse\n", "decimal points"),
        (b"error\n1\ninf\n", "finite"),
    ],
)
def test_a_trace_that_cannot_be_read_is_refused(text, message, tmp_path):
    if text is not None:
        (tmp_path / "log.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        built(type="trace", file=str(tmp_path / "log.csv"), column="error")
