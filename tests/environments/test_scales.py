import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robust_rllib import DRC, GDRC, RE, Bins, Transitions
from robust_rllib.environments.observations import has_wide_bounds
from robust_rllib.environments.scales import (
    FeatureScale,
    Reservoir,
    RewardScale,
    Standard,
    moments,
    reward_size,
    why_raw,
)

NORMAL = np.random.default_rng(0).standard_normal((1000, 3))


def test_moments_by_hand():
    # The ends are clipped to 2 and 4. The second column never varies.
    rows = np.array([[1, 7], [2, 7], [3, 7], [4, 7], [500, 7]])
    assert_allclose(moments(rows), [[3, 7], [0.8**0.5, 0]])
    assert_allclose(Standard.of(rows)(np.array([[3 + 0.8**0.5, 8], [1e30, -1e30]])), [[1, 1], [10, -10]], rtol=1e-6)


def test_reward_size_by_hand():
    assert reward_size(np.array([1e-3, 100, 400, 1e30])) == pytest.approx(200)
    assert reward_size(np.array([1e-6] * 99 + [1e9])) == pytest.approx(1e-6)
    assert reward_size(np.array([1e-6] * 98 + [5, 5])) == 0.5  # a goal's reward is not blown up with the rest


@given(st.floats(-1e38, 1e38), st.integers(1, 40), st.sampled_from([(294, 3), (0, 1e-5), (1e6, 1e5)]))
def test_wild_readings_leave_the_statistics_alone(wild, count, unit):
    rows = unit[0] + unit[1] * NORMAL
    rows[:count] = wild if abs(wild - unit[0]) > 50 * unit[1] else -1e9
    mean, deviation = moments(rows)
    assert mean == pytest.approx([unit[0]] * 3, abs=0.15 * unit[1])
    assert deviation == pytest.approx([unit[1]] * 3, rel=0.1)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (NORMAL * [1, 5, 0.1], None),
        (np.vstack([NORMAL, [1e30, -9999, 0]]), None),
        (np.eye(500)[[0] * 500 + [1] * 3], None),
        (NORMAL * [1, 1, 1e-17], None),
        (NORMAL * [1, 1, 0] + [0, 0, 1e-5], None),
        (NORMAL * [1, 1000, 1], "feature 1 is typically"),
        (NORMAL + np.array([0, 0, 21]), "feature 2 stays"),
        (NORMAL * [1e-5, 1, 1], "feature 0 stays below"),
        (NORMAL / 500 + 7, "no feature varies"),
    ],
)
def test_auto_tells_raw_units(rows, cause):
    scale = FeatureScale("auto")
    scale.update(rows)
    assert (scale.standard is None) == (cause is None)
    assert str(why_raw(rows)).startswith(str(cause))


def test_a_percentage_is_raw_where_its_bounds_say_so():
    rows = np.column_stack([NORMAL, np.linspace(0, 100, 1000)])
    assert why_raw(rows) is None
    assert why_raw(rows, has_wide_bounds(Box(-100, 100, (4,)))) == "feature 3 is typically 50 in size"
    assert why_raw(NORMAL, wide_bounds=True) is None
    assert not has_wide_bounds(Box(-8, 8, (4,)), Box(-3e38, np.inf, (4,)), Discrete(500))


def test_a_sparse_reward_is_judged_when_it_has_been_seen_and_one_reading_decides_nothing():
    scale = RewardScale("auto")
    for rewards, size in (([0, 0], None), ([0, 1e9], None), ([500, 0, 500], None), ([500], 500)):
        scale.judge(np.array(rewards))
        scale.update(np.array(rewards))
        assert scale.size == (size and pytest.approx(size))
    calm = RewardScale("auto")
    calm.judge(np.array([1e9, 1, -1]))
    assert calm.switch is False


def test_the_reservoir_is_uniform_and_bounded():
    sample = Reservoir()
    for start in range(0, 100_000, 1000):
        sample.add(np.arange(start, start + 1000.0))
    assert len(np.unique(sample.rows)) == len(sample.rows) == 4096
    assert np.percentile(sample.rows, [10, 50, 90]) == pytest.approx([10_000, 50_000, 90_000], abs=2500)


def errors(corrector, shown, pay):
    """Before and after correction, as shares of `pay`, with 30% of rewards replaced."""
    rng = np.random.default_rng(0)
    for _ in range(8):
        targets, actions = rng.uniform(-1, 1, (2, 1000, 1))
        clean = pay * (targets + actions / 2)[:, 0]
        observed = np.where(rng.random(1000) < 0.3, pay * rng.uniform(-1.5, 1.5, 1000), clean)
        states = shown[0] + shown[1] * targets
        batch = Transitions(states, shown[1] * actions, states, observed)
        metrics = corrector.update(batch)
    return np.abs(observed - clean).mean() / pay, np.abs(corrector.correct(batch) - clean).mean() / pay, metrics, batch


@pytest.mark.parametrize(("shown", "pay"), [((0, 1), 1000), ((3e5, 2500), 1000), ((0, 1e-5), 1e-4)])
@pytest.mark.parametrize(
    "make",
    [lambda pay: RE(), lambda pay: DRC(Bins(-1.5 * pay, 1.5 * pay, 10)), lambda pay: GDRC(candidates=[10])],
    ids=["RE", "DRC", "GDRC"],
)
def test_reward_critics_do_as_well_in_raw_units(make, shown, pay):
    corrector = make(pay)
    before, after, metrics, batch = errors(corrector, shown, pay)
    _, well_scaled, their_metrics, _ = errors(make(1), (0, 1), 1)
    assert after < min(0.7 * before, 1.2 * well_scaled)
    if isinstance(corrector, RE):
        assert metrics["loss"] == pytest.approx(their_metrics["loss"] * pay**2, rel=0.1)
    restored = make(pay)
    restored.set_state(corrector.get_state())
    assert restored.update(batch) == corrector.update(batch)
    assert_array_equal(restored.correct(batch), corrector.correct(batch))
