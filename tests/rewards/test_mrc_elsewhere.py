"""MRC on tasks unlike the paper's: discrete, random, sparse, wide and wild."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streams import corrected, discrete, observed, rng, share_left, smooth
from trials import environment

from robust_rllib import MRC, AutoCorrector, Transitions
from robust_rllib.environments.actions import action_features
from robust_rllib.rewards.perturbations.noise import Uniform
from robust_rllib.rewards.perturbations.sensor_faults import Dropout, SignFlip, Stuck

pytestmark = pytest.mark.slow


def played(name, rows=6000):
    with environment(name) as env:
        env.action_space.seed(0)
        observation, steps = env.reset(seed=0)[0], []
        for _ in range(rows):
            action = env.action_space.sample()
            following, reward, *ends, _ = env.step(action)
            steps.append((observation, action, following, reward))
            observation = env.reset()[0] if any(ends) else following
        states, actions, following, rewards = map(np.array, zip(*steps, strict=True))
        return Transitions(states, action_features(env.action_space, actions), following, rewards)


@pytest.mark.parametrize("name", ["Taxi-v3", "Blackjack-v1"])
def test_clean_discrete_rewards_come_back_exactly(name):
    clean = played(name, 4000)
    assert_array_equal(corrected(MRC(), clean), clean.rewards)


def test_restores_replaced_rewards_on_the_cliff():
    clean = played("CliffWalking-v1")
    batch = observed(clean, Uniform(0.4, -100, -1, rng=rng()).perturb(clean.rewards))
    assert share_left(corrected(MRC(), batch), batch, clean) < 0.05


def test_learns_a_step_where_an_episode_ends():
    clean = smooth(8000)
    ends = clean.next_observations[:, 1] > 1.8
    clean = observed(clean, clean.rewards - 10 * ends)
    batch = observed(clean, Uniform(0.4, -12, 2, rng=rng()).perturb(clean.rewards))
    assert np.median(np.abs(corrected(MRC(), batch) - clean.rewards)[ends & (batch.rewards != clean.rewards)]) < 0.3


def test_keeps_a_goal_that_reads_like_a_dropout():
    clean, corrector, restored = smooth(8000), MRC(), MRC()
    height = clean.next_observations[:, :2].sum(1)
    goal = height > np.quantile(height, 0.99)
    batch = observed(clean, Dropout(0.2, rng=rng()).perturb(goal - 1.0))
    rewards = corrected(corrector, batch)
    assert np.mean(rewards[goal] > -0.1) > 0.5
    assert np.mean(rewards[~goal] > -0.9) < 0.02
    restored.set_state(corrector.get_state())
    assert_array_equal(restored.correct(batch), rewards)


@pytest.mark.parametrize(("wild", "rows"), [(-9999, [5]), (1e30, [5]), (-9999, slice(0, 4000, 50))])
def test_wild_observations_leave_clean_rewards_alone(wild, rows):
    clean = smooth()
    clean.observations[rows, 0] = wild
    assert_allclose(corrected(MRC(), clean), clean.rewards, atol=0.01)


def test_hundreds_of_inputs_leave_most_clean_rewards_alone():
    """Rounding decides which seeds change a few rewards, and which one in thirty smooths them all."""
    clean = smooth(3000, width=300)
    errors = np.abs([corrected(MRC(seed=seed), clean) - clean.rewards for seed in range(3)])
    assert np.median((errors > 0).mean(1)) < 0.05
    assert errors.mean(1).max() < 0.1 * clean.rewards.std()
    assert_array_equal(corrected(AutoCorrector(), clean), clean.rewards)


@pytest.mark.parametrize("size", [50, 50_000])
def test_spikes_do_not_hide_dropouts(size):
    clean = smooth(6000)
    clean = observed(clean, clean.rewards - 4)
    draw = rng().random(len(clean))
    batch = observed(clean, np.where(draw < 0.1, 0, clean.rewards + (draw > 0.95) * size * rng(2).uniform(1, 9, 6000)))
    errors = np.abs(corrected(MRC(), batch) - clean.rewards)
    assert errors[draw < 0.1].mean() < 0.1
    assert errors[draw > 0.95].mean() < 0.1


@pytest.mark.parametrize("overflow", [2.0**32, -(2.0**31), 1.7e308])
@pytest.mark.parametrize("rows", [200, 2000])
def test_a_lone_overflow_is_filled_and_the_rest_kept(overflow, rows):
    clean = smooth(rows)
    rewards = corrected(MRC(), observed(clean, np.where(np.arange(rows) == 9, overflow, clean.rewards)))
    assert abs(rewards[9] - clean.rewards[9]) < (0.1 if rows > 1000 else 2)
    assert_array_equal(np.delete(rewards, 9), np.delete(clean.rewards, 9))


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (-1, 100), (1e10, 3e10), (0, 1e12)])
@pytest.mark.parametrize("share", [0.005, 0.04])
def test_rare_rewards_that_nothing_predicts_survive(usual, rare, share):
    clean = observed(smooth(3000), np.where(rng().random(3000) < share, rare, usual) * 1.0)
    assert_array_equal(corrected(MRC(), clean), clean.rewards)


@pytest.mark.parametrize("corrector", [MRC, AutoCorrector])
@pytest.mark.parametrize("rows", [50, 4000])
def test_missing_readings_are_filled(corrector, rows):
    clean = smooth(rows)
    missing = rng().random(rows) < 0.3
    rewards = corrected(corrector(), observed(clean, np.where(missing, np.nan, clean.rewards)))
    assert_array_equal(rewards[~missing], clean.rewards[~missing])
    expected = clean.rewards[missing] if rows > 1000 else np.median(clean.rewards[~missing])
    assert np.abs(rewards[missing] - expected).mean() < 0.03


def test_a_batch_without_one_reading_is_filled_with_zeros():
    assert_array_equal(corrected(MRC(), observed(smooth(5), np.full(5, np.nan))), np.zeros(5))


@pytest.mark.parametrize(
    ("noise", "found"),
    [
        (Dropout(0.2, rng=rng()), "dropouts"),
        (SignFlip(0.2, rng=rng()), "sign flips"),
        (Stuck(0.2, 5, rng=rng()), "stuck runs"),
        (Uniform(0.2, -9, 9, rng=rng()), "spikes"),
    ],
)
def test_says_what_it_found(noise, found):
    clean, corrector = smooth(), MRC()
    corrector.update(observed(clean, noise.perturb(clean.rewards)))
    assert corrector.diagnosis().noise.startswith(f"The corrector found {found}:")
    assert corrector.diagnosis().noise_rate == pytest.approx(0.2, abs=0.07)


def test_a_state_of_the_first_revision_opens_and_goes_on():
    clean, corrector, restored = smooth(2000), MRC(), MRC()
    batch = observed(clean, Dropout(0.2, rng=rng()).perturb(clean.rewards))
    corrector.update(batch)
    state = corrector.get_state()
    model = state["model"]
    del state["next_tree"], model["tree"], model["nearby_misses"], model["regressor"]["columns"]
    restored.set_state(state)
    assert share_left(restored.correct(batch), batch, clean) < 0.3
    assert share_left(corrected(restored, dataclasses.replace(batch)), batch, clean) < 0.3


def test_a_tree_restored_from_its_state_corrects_alike():
    clean = discrete(lambda state, action, _: state % 3 - 2 * action)
    batch, corrector, restored = observed(clean, Uniform(0.3, -9, 9, rng=rng()).perturb(clean.rewards)), MRC(), MRC()
    rewards = corrected(corrector, batch)
    restored.set_state(corrector.get_state())
    assert_array_equal(restored.correct(batch), rewards)
    assert share_left(rewards, batch, clean) < 0.05


@pytest.mark.parametrize("rate", [0, 0.1])
def test_a_staircase_keeps_its_steps_and_loses_its_spikes(rate):
    clean, corrector, spiked = smooth(), MRC(), rng().random(4000) < rate
    clean = observed(clean, np.round(2 * clean.observations[:, 0] + clean.actions[:, 0]))
    errors = corrected(corrector, observed(clean, clean.rewards + 5 * spiked)) - clean.rewards
    assert np.mean(errors[~spiked] != 0) < 0.01
    assert np.abs(errors).mean() <= 5 * rate / 4
    assert (corrector.diagnosis().noise_rate or 0) == pytest.approx(rate, abs=0.04)


def test_a_clean_staircase_with_one_broad_stair_is_left_alone():
    clean = played("HalfCheetah-v5", 4000)
    clean = observed(clean, clean.rewards.round())
    assert_array_equal(corrected(MRC(), clean), clean.rewards)


def test_a_missing_click_is_filled_with_its_chance():
    clicks, missing = rng().random(4000) < 0.3, rng(2).random(4000) < 0.3
    rewards = corrected(MRC(), observed(smooth(), np.where(missing, np.nan, clicks)))
    assert rewards[missing].mean() == pytest.approx(0.3, abs=0.05)


def test_large_spikes_are_removed_where_the_model_is_unsure_too():
    clean = smooth(12_000)
    unsure, spiked = clean.observations[:, 1] > 1.5, rng(2).random(len(clean)) < 0.05
    true = clean.rewards + unsure * rng(3).uniform(-1, 1, len(clean))
    rewards = corrected(MRC(), observed(clean, true - spiked * rng(4).uniform(50, 500, len(clean))))
    assert np.abs(rewards - true)[spiked & unsure].max() < 3
    assert np.mean((rewards == true)[unsure & ~spiked]) > 0.9
