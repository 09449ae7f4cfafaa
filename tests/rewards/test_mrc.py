import dataclasses

import numpy as np
import pytest
import torch

from robust_rllib.errors import NonFiniteError
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.correctors.mrc.memory import OLDER_ROWS, RECENT_ROWS, Memory
from robust_rllib.rewards.correctors.mrc.regressor import Regressor
from robust_rllib.rewards.correctors.mrc.residuals import _true_tooth, median_score
from robust_rllib.rewards.correctors.mrc.units import Units
from robust_rllib.rewards.perturbations.combinations import Chain
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, Uniform
from robust_rllib.rewards.perturbations.sensor_faults import Dropout
from robust_rllib.rewards.transitions import Rows, Transitions

CLEAN = Chain([])
RARE = 2.576  # 0.5% of a standard normal lies above it


def rng(seed=1):
    return np.random.default_rng(seed)


def epochs(count, rows=4000, bonus=0.0, scale=1.0, climb=0.0):
    """Clean transitions. With `climb` the reward's mean rises by that much each epoch, as a policy's would."""
    draw = rng(0)
    for epoch in range(count):
        states, actions = draw.normal(size=(rows, 4)), draw.uniform(-1, 1, (rows, 2))
        states[:, 0] += climb * epoch
        following = states + 0.1 * draw.normal(size=states.shape)
        rewards = following[:, 0] + 0.3 * np.sin(2 * states[:, 1]) - 0.5 * (actions**2).sum(1)
        yield Transitions(states, actions, following, scale * (rewards + bonus * (states[:, 2] > RARE)))


def perturbed(clean, noise):
    return dataclasses.replace(clean, rewards=noise.perturb(clean.rewards))


def replay(stream, noise, corrector=None):
    """The last epoch, its errors after correction, and its metrics."""
    corrector = corrector or MRC()
    for clean in stream:
        observed = perturbed(clean, noise)
        metrics = corrector.update(observed)
    return clean, corrector.correct(observed) - clean.rewards, metrics


def misleading_gcm():
    """Six bins at rate 0.7. In the bin that most rewards start in, a wrong label is the most frequent."""
    matrix = np.full((6, 6), 0.14) + 0.16 * np.eye(6)
    matrix[2] = [0.08, 0.08, 0.3, 0.08, 0.38, 0.08]
    return GCM(Bins(-5.5, 6.5, 6), matrix, rng=rng())


@pytest.mark.parametrize(
    ("noise", "limit"),
    [(misleading_gcm(), 0.1), (Dropout(0.3, rng=rng()), 0.05), (Gaussian(2, rng=rng()), 0.25)],
    ids=["gcm", "dropout", "gaussian"],
)
def test_removes_noise(noise, limit):
    assert np.abs(replay(epochs(3), noise)[1]).mean() < limit


def test_stays_on_the_true_tooth_as_rewards_climb():
    assert np.abs(replay(epochs(7, climb=0.7), misleading_gcm())[1]).mean() < 0.05


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_is_indifferent_to_the_rewards_scale(scale):
    _, errors, metrics = replay(epochs(2, scale=scale), Uniform(0.4, -5 * scale, 5 * scale, rng=rng()))
    assert np.abs(errors).mean() < 0.04 * scale
    assert metrics["noise_rate"] == pytest.approx(0.4, abs=0.08)


@pytest.mark.parametrize("bonus", [10, -10])
def test_leaves_clean_rewards_and_their_rare_bonus(bonus):
    clean, errors, _ = replay(epochs(2, bonus=bonus), CLEAN)
    assert np.abs(errors).mean() < 0.01 * clean.rewards.std()
    assert 1 + errors[clean.observations[:, 2] > RARE].mean() / bonus > 0.9


@pytest.mark.parametrize("bonus", [10, -10])
def test_keeps_a_rare_bonus_inside_the_noises_range(bonus):
    clean, errors, _ = replay(epochs(5, bonus=bonus), Uniform(0.3, -13, 13, rng=rng()))
    assert 1 + errors[clean.observations[:, 2] > RARE].mean() / bonus > 0.5
    assert np.abs(errors).mean() < 0.1


def test_removes_rare_spikes_that_nothing_predicts():
    """The error was 0.6. What is left averages 0.15 over MRC's seeds, and at this seed rounding moves it fivefold."""
    assert np.abs(replay(epochs(3), Uniform(0.02, 20, 40, rng=rng()))[1]).mean() < 0.2


def constant(stream):
    return (dataclasses.replace(epoch, rewards=np.ones(len(epoch))) for epoch in stream)


def test_leaves_a_constant_reward():
    _, errors, metrics = replay(constant(epochs(2)), CLEAN)
    assert not errors.any()
    assert metrics == {"loss": 0}


def test_restores_a_flipped_constant_from_small_updates():
    flip = GCM(Bins(-2, 2, 2), np.array([[0.7, 0.3], [0.3, 0.7]]), rng=rng())
    assert np.abs(replay(constant(epochs(12, rows=256)), flip)[1]).mean() < 0.02


@pytest.fixture(scope="module")
def trained():
    """A corrector, and observed transitions that it has not seen."""
    noise, corrector = misleading_gcm(), MRC()
    first, *rest = epochs(4, rows=2500)
    corrector.update(perturbed(first, noise))
    return corrector, [perturbed(epoch, noise) for epoch in rest]


def rows_of(batch, rows):
    return batch.take(rows)


def test_passes_rewards_through_until_it_has_enough_rows():
    corrector, batch = MRC(), next(epochs(1, rows=3))
    np.testing.assert_array_equal(corrector.correct(batch), batch.rewards)
    assert "loss" in corrector.update(batch)
    np.testing.assert_array_equal(corrector.correct(batch), batch.rewards)


def test_correct_changes_nothing_and_is_row_wise(trained):
    corrector, (batch, *_) = trained
    before, rewards = corrector.get_state(), batch.rewards.copy()
    whole = corrector.correct(batch)
    for rows in ([7], rng().permutation(len(batch))[:256]):
        np.testing.assert_allclose(corrector.correct(rows_of(batch, rows)), whole[rows], atol=1e-4)
    np.testing.assert_equal(corrector.get_state(), before)
    np.testing.assert_array_equal(batch.rewards, rewards)


def is_plain(value):
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str | np.ndarray)


def test_a_restored_copy_continues_bit_for_bit_without_global_randomness(trained):
    corrector, batches = trained
    global_states = np.random.get_state(), torch.get_rng_state().numpy()
    original = MRC()
    original.set_state(corrector.get_state())
    np.testing.assert_array_equal(original.correct(batches[0]), corrector.correct(batches[0]))
    original.update(batches[0])
    original.update(rows_of(batches[1], slice(300)))  # too few to learn from yet
    state, restored = original.get_state(), MRC(seed=5)
    assert is_plain(state)
    restored.set_state(state)
    assert restored.update(batches[2]) == original.update(batches[2])
    np.testing.assert_equal(restored.get_state(), original.get_state())
    np.testing.assert_equal((np.random.get_state(), torch.get_rng_state().numpy()), global_states)


def test_refuses_an_infinite_reward():
    batch = next(epochs(1, rows=10))
    batch.rewards[3] = np.inf
    with pytest.raises(NonFiniteError, match="reward"):
        MRC().update(batch)


def test_memory_keeps_the_latest_rows_and_an_even_sample_of_the_rest():
    memory, draw, total = Memory.empty(1), rng(), 200_000
    for arrivals in np.arange(total).reshape(-1, 4000):
        memory.add(Rows.bare(arrivals[:, None], arrivals), draw)
    rows = memory.in_order()
    np.testing.assert_array_equal(rows.rewards[OLDER_ROWS:], np.arange(total - RECENT_ROWS, total))
    np.testing.assert_array_equal(rows.features[:, 0], rows.rewards)
    counts, _ = np.histogram(rows.rewards[:OLDER_ROWS], 4, (0, total - RECENT_ROWS))
    np.testing.assert_allclose(counts, OLDER_ROWS / 4, rtol=0.05)


def test_a_change_of_units_leaves_the_fitted_function_as_it_was():
    batch = next(epochs(1, rows=1000))
    features = batch.features()
    old, new = Units.of(features, batch.rewards), Units.of(1.5 * features + 0.1, 3 * batch.rewards + 1)
    regressor = Regressor(features.shape[1], rng())
    regressor.fit_round(
        old.inputs(features), old.targets(batch.rewards), rng().integers(1000, size=(50, 250)), median_score
    )
    before = regressor.predict(old.inputs(features)) * old.reward_scale + old.reward_mean
    regressor.absorb(new.change_from(old))
    after = regressor.predict(new.inputs(features)) * new.reward_scale + new.reward_mean
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_a_level_where_the_fit_has_strayed_has_no_say_in_the_true_tooth():
    """As the newest and highest rewards of an improving policy are. Their readings lie on a short tooth, or on none."""
    predictions, draws = np.linspace(0, 1, 16_000), rng().random(16_000)
    teeth = np.where(predictions > 0.85, 2 + (draws > 0.5), np.digitize(draws, [0.35, 0.95]))
    assert _true_tooth(teeth == np.arange(3)[:, None], predictions) == 1
