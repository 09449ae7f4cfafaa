import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robust_rllib import Bins
from robust_rllib.rewards.building import build_perturbation
from robust_rllib.rewards.perturbations.noise import GCM, random_confusion_matrix
from robust_rllib.spec.perturbations import PERTURBATIONS
from robust_rllib.spec.trial import RewardSettings

NOISES = [
    {"type": "gcm", "bins": 5, "rate": 0.5},
    {"type": "confusion", "matrix": [[0.9, 0.1], [0.4, 0.6]]},
    {"type": "gaussian", "sigma": 1},
    {"type": "uniform", "rate": 0.5},
    {"type": "range_uniform", "rate": 0.5},
    {"type": "heavy_tail", "scale": 1},
    {"type": "dropout", "rate": 0.5},
    {"type": "stuck", "rate": 0.5, "length": 5},
    {"type": "drift", "sigma": 1},
    {"type": "chain", "steps": [{"type": "stuck", "rate": 0.3}, {"type": "gaussian", "sigma": 1}]},
    {"type": "sign_flip", "rate": 0.3},
    {"type": "missing", "rate": 0.3},
    {"type": "detector", "false_positives": 0.3, "false_negatives": 0.3},
]
RAMP = np.linspace(2, 11.9, 100_000)


def noise(section, seed=0, environment=0):
    return build_perturbation(RewardSettings(perturbation=section, reward_range=(2, 12)), seed, environment)


def test_labels_by_hand():
    bins = Bins(-12, 0, 10)
    assert_array_equal(bins.label(np.array([-99, -12, -10.81, -10.8, -0.1, 0, 1e300])), [0, 0, 0, 1, 9, 9, 9])
    assert_allclose(Bins(-2, 2, 2).points(0.5), [-1, 1])


def test_gcm_keeps_the_offset_and_shifts_outsiders_from_the_nearest_bin():
    always_next = np.roll(np.eye(3), 1, 1)
    rewards, rng = np.array([0.25, 2.5, 7.25, -1.5]), np.random.default_rng(0)
    assert_allclose(GCM(Bins(0, 3, 3), always_next, rng=rng).perturb(rewards), [1.25, 0.5, 5.25, -0.5])
    assert_allclose(GCM(Bins(0, 3, 3), always_next, rng=rng, fold=True).perturb(rewards), [1.25, 0.5, 0.25, 1.5])


@given(st.integers(2, 40), st.floats(0, 1))
def test_a_random_matrix_has_the_rate_off_its_diagonal(count, rate):
    matrix = random_confusion_matrix(count, rate, np.random.default_rng(count))
    assert_allclose(matrix.sum(1), 1)
    assert_allclose(np.diag(matrix), 1 - rate)
    assert matrix.min() >= 0


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.sampled_from(["uniform", "range_uniform", "dropout", "stuck"]))
def test_rate_zero_changes_nothing(rewards, kind):
    assert_array_equal(noise({"type": kind, "rate": 0}).perturb(np.array(rewards)), rewards)
    assert_array_equal(noise({"type": "gcm", "bins": 7, "rate": 0}).perturb(np.array(rewards)), rewards)


def test_flips_follow_an_explicit_matrix():
    observed = noise(NOISES[1]).perturb(RAMP)
    assert np.mean(observed[RAMP < 7] >= 7) == pytest.approx(0.1, abs=0.01)
    assert np.mean(observed[RAMP >= 7] < 7) == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(("kind", "low", "high"), [("uniform", -1, 1), ("range_uniform", 2, 12), ("dropout", 0, 0)])
def test_replacements_have_their_rate_and_range(kind, low, high):
    observed = noise({"type": kind, "rate": 0.3}).perturb(RAMP)
    replaced = observed[observed != RAMP]
    assert len(replaced) / len(RAMP) == pytest.approx(0.3, abs=0.01)
    assert_allclose([replaced.min(), replaced.mean(), replaced.max()], [low, (low + high) / 2, high], atol=0.05)


def test_additive_noises_have_their_spread():
    assert np.std(noise({"type": "gaussian", "sigma": 2}).perturb(RAMP) - RAMP) == pytest.approx(2, rel=0.02)
    cauchy = noise({"type": "heavy_tail", "scale": 3, "degrees": 1}).perturb(RAMP) - RAMP
    assert np.median(np.abs(cauchy)) == pytest.approx(3, rel=0.03)
    drift = noise({"type": "drift", "sigma": 2, "timescale": 20}).perturb(RAMP) - RAMP
    assert drift.std() == pytest.approx(2, rel=0.05)
    assert np.corrcoef(drift[20:], drift[:-20])[0, 1] == pytest.approx(1 / np.e, abs=0.05)


def test_stuck_readings_come_in_bursts_of_the_stated_share_and_length():
    observed = noise({"type": "stuck", "rate": 0.3, "length": 10}).perturb(RAMP)
    stuck = observed != RAMP
    assert stuck.mean() == pytest.approx(0.3, abs=0.02)
    assert stuck.sum() / (np.diff(stuck.astype(int)) == 1).sum() == pytest.approx(10, rel=0.07)
    assert_array_equal(observed[1:][stuck[1:]], observed[:-1][stuck[1:]])


@pytest.mark.parametrize("section", NOISES, ids=lambda section: section["type"])
def test_noise_is_the_same_across_a_checkpoint_and_differs_between_streams(section):
    rewards = RAMP[::250]
    whole = noise(section).perturb(rewards)
    first, restored = noise(section), noise(section)
    start = first.perturb(rewards[:133])
    restored.set_state(first.get_state())
    assert_array_equal(np.append(start, restored.perturb(rewards[133:])), whole)
    others = [noise(section, 1, 0).perturb(rewards), noise(section, 0, 1).perturb(rewards), whole]
    assert len({observed.tobytes() for observed in others}) == 3


def test_every_built_in_noise_is_covered_above():
    assert {section["type"] for section in NOISES} == PERTURBATIONS.keys() - {
        "clean",
        "delay",
        "confined",
        "trace",
    }  # in test_contextual_noise.py
