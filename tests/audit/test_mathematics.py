import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import rng

from robust_rllib.audit.analysis.cross_fitting import MAX_TRAINING_ROWS, Folds
from robust_rllib.audit.analysis.faults import Faults
from robust_rllib.audit.analysis.shift import realigned
from robust_rllib.audit.analysis.trusted_rewards import Checks, TrustedRewards
from robust_rllib.audit.logs.features import Inputs, LoggedSteps
from robust_rllib.audit.to_check import random_rows, random_sample

NAN = np.nan


def steps_of(values, ends=None, levels=0):
    observations = Inputs(np.float32(values)[:, None], np.array([levels]))
    ends = np.arange(len(values)) == len(values) - 1 if ends is None else np.array(ends, bool)
    return LoggedSteps(observations, Inputs(np.zeros((len(values), 0), np.float32), np.zeros(0, int)), None, ends)


def test_the_next_observation_is_never_another_episodes():
    features = steps_of([1, 3, 10, 14], [0, 1, 0, 1]).features(np.arange(4))
    assert features.tolist() == [[1, 0, 3, 2], [3, 1, 3, 0], [10, 0, 14, 4], [14, 1, 14, 0]]
    assert steps_of([2, 0], levels=3).features(np.array([0])).tolist() == [[0, 0, 1, 0, 1, 0, 0, 1, 0, -1]]
    assert steps_of([1, NAN, 2, 3], [0, 0, 0, 1]).complete.tolist() == [False, False, True, True]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(500, 100_000), st.integers(0, 99))
def test_every_row_is_judged_by_a_model_that_did_not_train_on_it(count, seed):
    usable = rng(seed).random(count) < 0.8

    def fit(rows, features, _):
        assert usable[rows].all() and len(rows) <= MAX_TRAINING_ROWS and np.array_equal(features[:, 0], rows)
        return lambda others, _: [np.isin(others, rows)]

    assert (Folds(steps_of(np.arange(count)), seed).predict(fit, usable)[0] == 0).all()


@pytest.mark.parametrize(
    ("logged", "shift", "own"),
    [
        ([9, 1, 2, 3, 4, 5], 1, [1, 2, 3, 4, 5, NAN]),
        ([0, 1, 2, 0, 4, 5], 1, [1, 2, NAN, 4, 5, NAN]),
        ([2, 3, 4, 5, 6, 9], -1, [NAN, 2, 3, 4, 5, 6]),
        ([2, 3, NAN, 5, 6, NAN], -1, [NAN, 2, 3, NAN, 5, 6]),
    ],
)
def test_realigning(logged, shift, own):
    np.testing.assert_array_equal(realigned(np.array(logged, float), np.arange(6) % 3 == 2, shift), own)


def test_only_rows_drawn_at_random_count_as_the_sample():
    trusted = np.full(5000, NAN)
    drawn = random_rows(trusted, 0)
    trusted[np.setdiff1d(np.arange(50), drawn)] = 1
    assert len(random_sample(trusted, 0)) == 0
    trusted[np.delete(drawn[:40], 20)] = 1
    assert random_sample(trusted, 0).tolist() == drawn[:40].tolist()
    assert random_rows(trusted, 0)[:2].tolist() == [drawn[20], drawn[40]]


def test_a_picked_row_just_beyond_the_random_ones_does_not_join_them():
    for gap in 1, 5, 10:
        trusted = np.full(1000, NAN)
        trusted[drawn := random_rows(trusted, 0)] = 1
        trusted[random_rows(trusted, 0)[gap]] = 1
        assert random_sample(trusted, 0).tolist() == drawn.tolist()


def test_the_intervals_cover_errors_that_are_rare_and_large(monkeypatch):
    monkeypatch.setattr(TrustedRewards, "_learn", lambda self, known, wanted: (None, self.faults.corrected[wanted]))
    draw, count = rng(), 3000
    true = draw.normal(size=count)
    corrected = true + draw.normal(0, 0.05, count) + 4 * (draw.random(count) < 0.01)
    logged = np.where(draw.random(count) < 0.05, true + 50, corrected)
    faults, covered = Faults(*[None] * 4, corrected, *[None] * 3), []
    for _ in range(300):
        sample, trusted = draw.choice(count, 100, replace=False), np.full(count, NAN)
        trusted[sample] = true[sample]
        error = TrustedRewards(logged, faults, trusted, 0).measured(sample, logged, corrected)
        assert error.corrected.value == pytest.approx(np.abs(corrected - true)[sample].mean())
        pairs = (error.logged, logged), (error.corrected, corrected)
        covered.append([each.low <= np.abs(rewards - true).mean() <= each.high for each, rewards in pairs])
    assert np.mean(covered, 0).min() >= 0.95


def test_the_logged_error_does_not_depend_on_the_method_that_each_fold_chose(monkeypatch):
    monkeypatch.setattr(TrustedRewards, "_learn", lambda self, known, wanted: (None, np.zeros(len(wanted))))
    logged, sample = np.ones(1000), np.arange(100)
    trusted = np.append(np.repeat([0, 1], [40, 60]), np.full(900, NAN))
    error = TrustedRewards(logged, Faults(*[None] * 4, logged, *[None] * 3), trusted, 0).measured(
        sample, logged, logged
    )
    assert error.logged.value == pytest.approx(0.4)


def test_the_share_of_wrong_readings_and_its_interval():
    readings, trusted = np.zeros(100), np.append(np.full(20, 0.009), np.full(80, NAN))
    trusted[50:53] = 0.011, 5, 0
    checks = Checks.of(readings, trusted, np.arange(20), 1)
    assert (checks.random_rows, checks.random_wrong, checks.other_rows, checks.other_wrong) == (20, 0, 3, 2)
    assert checks.wrong_share == pytest.approx((0, 0, 1 - 0.025 ** (1 / 20)))  # 20 right in a row have that chance
    assert Checks.of(readings + NAN, trusted, np.arange(20), 1).wrong_share == pytest.approx((1, 0.025 ** (1 / 20), 1))
    assert Checks.of(readings, trusted, np.arange(19), 1).wrong_share is None
    high = Checks.of(readings, trusted, np.arange(21), 1).wrong_share.high  # the skipped row may be wrong
    assert (1 - high) ** 21 + 21 * high * (1 - high) ** 20 == pytest.approx(0.025)
