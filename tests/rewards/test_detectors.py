"""The detectors' mathematics, on readings whose modes are given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from streams import rng

from robust_rllib.rewards.faults.dependence import (
    centred_among_alike,
    chance_allowed,
    come_in_stretches,
    depends,
    is_significant,
    scores,
)
from robust_rllib.rewards.faults.detector import Kind, Task
from robust_rllib.rewards.faults.findings import Findings
from robust_rllib.rewards.faults.harmless import DEPENDS, ONLY_REWARD, SHIFTS, SIZES, TOO_FEW, size_classes
from robust_rllib.rewards.faults.readings import Opinion, Readings
from robust_rllib.rewards.faults.sensor_faults import markers_among
from robust_rllib.rewards.stats import ends_early, last_steps_differ

ROWS, RADIUS = 4000, 0.02
FEATURES, CHANCE = rng(0).uniform(-1, 1, (ROWS, 3)).astype("float32"), rng(1).random(ROWS)
ACTION = FEATURES[:, 2]
TRUE = 3 + 1.5 * FEATURES[:, 0].astype(float) + 0.5 * ACTION
STRUCK, SPIKES = CHANCE < 0.1, rng(2).uniform(20, 200, ROWS)


def readings(values, modes=TRUE):
    no, ones = np.zeros(ROWS, bool), np.ones(ROWS)
    inlier = np.abs(values - modes) < RADIUS
    opinion = Opinion(values, modes, no, np.isnan(values), inlier, no, 0 * ones, RADIUS * ones, ~no, ones)
    return Readings(FEATURES, values, np.append(np.nan, values[:-1]), no, opinion)


def task(spread=1, ends_early=False):
    return Task(spread, ends_early, slice(2, 3))


def test_a_score_is_a_correlation_in_standard_errors():
    inputs, targets = np.array([[1.0], [-1], [1], [-1]]), np.array([[2.0, 1], [-2, 1], [0, -1], [0, -1]])
    assert_allclose(scores(inputs, targets), [[4 / np.sqrt(8), 0]])


def test_the_threshold_allows_for_the_number_of_scores():
    # Two-sided normal quantiles: 1.960 at 5%, and 2.807 at 0.5%.
    assert [is_significant(np.array([score]), 0.05) for score in (1.95, -1.97)] == [False, True]
    assert [is_significant(np.full(10, score), 0.05) for score in (2.80, 2.82)] == [False, True]
    assert [chance_allowed(events) for events in (10, 200, 10**6)] == [0.02, 0.001, 1e-5]


def test_centring_within_groups_and_classing_by_size():
    assert centred_among_alike(np.array([[1.0], [3], [10]]), np.array([0, 0, 2])).tolist() == [[-1], [1], [0]]
    assert (size_classes(np.array([0, 2, 3.9, 4, -4]), 2) - SIZES).tolist() == [0, 7, 7, 8, -8]


def test_chance_alone_seldom_passes_for_dependence():
    assert sum(depends(readings(TRUE), [rng(seed).random(ROWS) < 0.05], task()) for seed in range(10, 50)) == 0


@pytest.mark.parametrize(
    "rate",
    [0.1 + 0.05 * ACTION, 0.3 * FEATURES[:, 1] ** 2, 0.3 * (FEATURES[:, 1] * ACTION > 0)],
    ids=["a line", "a square", "two inputs at once"],
)
def test_a_rate_that_depends_on_the_transition_is_seen(rate):
    assert depends(readings(TRUE), [rate > CHANCE], task())


def test_stretches_are_of_one_kind():
    kinds = rng(3).integers(-2, 3, ROWS)
    assert not come_in_stretches(kinds) and come_in_stretches(np.repeat(kinds, 2))


def test_zeros_are_no_dropouts_where_most_readings_are_zero():
    modes = np.where(FEATURES[:, 0] > 0.5, TRUE, 0)
    assert Findings.of(readings(modes * (CHANCE < 0.6), modes), task()).faults == []


def frozen(values, rows):
    return values[np.maximum.accumulate(np.where(rows, 0, np.arange(ROWS)))]


FAULTS = {
    Kind.MISSING: lambda struck: np.where(struck, -9999, TRUE),
    Kind.DROPOUT: lambda struck: np.where(struck, 0, TRUE),
    Kind.STUCK: lambda struck: frozen(TRUE, struck),
    Kind.FLIP: lambda struck: np.where(struck, -TRUE, TRUE),
    Kind.SPIKE: lambda struck: TRUE + struck * SPIKES,
}


@pytest.mark.parametrize("kind", FAULTS, ids=lambda kind: kind.name)
def test_a_fault_that_strikes_at_random_is_named_and_repaired(kind):
    read = readings(FAULTS[kind](STRUCK))
    findings = Findings.of(read, task())
    assert [(each.kind, each.doubt) for each in findings.found] == [(kind, None)]
    assert_allclose(findings.repair(read).rewards, TRUE, atol=RADIUS)
    restored = Findings.from_state(findings.get_state())
    assert_array_equal(restored.repair(read).rewards, findings.repair(read).rewards)


@pytest.mark.parametrize("kind", FAULTS, ids=lambda kind: kind.name)
def test_the_same_readings_are_left_if_the_action_brings_them(kind):
    read = readings(FAULTS[kind](0.1 + 0.1 * ACTION > CHANCE))
    findings = Findings.of(read, task())
    assert [(each.kind, each.doubt) for each in findings.found] == [(kind, DEPENDS)]
    assert_array_equal(findings.repair(read).rewards, read.values)


@pytest.mark.parametrize(
    ("values", "modes", "ends_early", "doubt"),
    [
        (TRUE + (CHANCE < 0.004) * SPIKES, TRUE, False, TOO_FEW),
        (TRUE + (CHANCE < 0.02) * 50, TRUE, False, TOO_FEW),
        (TRUE + STRUCK * SPIKES, TRUE, True, SHIFTS),
        (TRUE + STRUCK * SPIKES * np.sign(rng(3).normal(size=ROWS)), TRUE, True, None),
        (STRUCK * SPIKES, 0 * TRUE, False, ONLY_REWARD),
    ],
    ids=["a handful", "a prize", "one-sided", "two-sided", "clicks"],
)
def test_spikes_stay_if_their_removal_could_matter(values, modes, ends_early, doubt):
    found = Findings.of(readings(values, modes), task(ends_early=ends_early)).found
    assert {each.doubt for each in found} == {doubt}


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.sampled_from([Kind.DROPOUT, Kind.FLIP, Kind.SPIKE]), st.integers(10, 99), st.floats(0.05, 0.3))
def test_a_sound_reading_is_never_changed(kind, seed, rate):
    struck = rng(seed).random(ROWS) < rate
    read = readings(np.where(struck, FAULTS[kind](struck), TRUE + rng(seed).uniform(-0.01, 0.01, ROWS)))
    repair = Findings.of(read, task()).repair(read)
    assert_array_equal(repair.repaired, struck)
    assert_array_equal(repair.rewards[~struck], read.values[~struck])


def test_the_tail_of_errors_that_depend_on_the_transition_stays_with_them():
    errors = (FEATURES[:, 1] > 0.5) * rng(3).exponential(0.02, ROWS) + (CHANCE < 0.009) * rng(4).uniform(0.1, 0.5, ROWS)
    assert Findings.of(readings(TRUE + errors), task()).faults == []


def test_a_gap_is_filled_with_the_mean_of_the_luck_too():
    lucky = TRUE + 10 * (0.2 + 0.2 * ACTION > CHANCE)
    read = readings(np.where(missing := rng(3).random(ROWS) < 0.1, np.nan, lucky))
    filled = Findings.of(read, task()).repair(read).rewards
    assert np.mean((filled - TRUE)[missing]) == pytest.approx(2, abs=0.3)


def test_a_wild_mode_that_seldom_hits_is_no_filling():
    wild = np.arange(ROWS) < 20
    read = readings(np.where(STRUCK, np.nan, TRUE), np.where(wild, 500, TRUE))
    read.opinion.reliability[wild] = 0.1
    assert (wild & STRUCK).any() and Findings.of(read, task()).repair(read).rewards.max() <= TRUE.max()


@pytest.mark.parametrize(
    ("others", "value", "is_marker"),
    [(1, -9999, True), (1, float(np.float32(-999.9)), True), (1, np.inf, True), (1, 999, False), (9000, 9999, False)],
)
def test_a_marker_must_stand_apart(others, value, is_marker):
    values = np.append(others * rng().normal(size=1000), value)
    assert markers_among(values).tolist() == [False] * 1000 + [is_marker]


def test_last_steps_differ_if_they_miss_more_or_are_too_few_to_tell():
    ends = np.arange(ROWS) % 100 == 99
    assert not last_steps_differ(STRUCK, ends)
    assert last_steps_differ(STRUCK | ends, ends)
    assert last_steps_differ(STRUCK, np.arange(ROWS) == ROWS - 1)


@pytest.mark.parametrize(
    ("last_rows", "terminates", "early"),
    [
        ([2, 7, 12, 17], None, False),  # the first and the last episode are cut
        ([2, 7, 11, 16], None, True),
        ([7, 12, 17], None, True),  # even a part of the first is longer than the others
        ([2, 7, 12, 17], True, False),  # a fixed horizon
        ([2, 7, 11, 16], True, True),
        ([2, 7, 11, 16], False, False),
        ([9], True, True),
        ([9], None, False),
    ],
)
def test_episodes_end_early_if_they_differ_in_length(last_rows, terminates, early):
    ends = np.isin(np.arange(20), last_rows)
    assert ends_early(ends, None if terminates is None else ends & terminates) is early
