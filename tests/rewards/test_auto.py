import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from streams import corrected, discrete, observed, rng, share_left, smooth

from robust_rllib import MRC, AutoCorrector, Transitions
from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.sample import MAX_ROWS, TrustedSample
from robust_rllib.rewards.checks.selection import AS_READ, MODE, NOTHING, REPAIRED, Method, Starts, choose
from robust_rllib.rewards.perturbations.noise import Gaussian, Uniform
from robust_rllib.rewards.perturbations.sensor_faults import Drift
from robust_rllib.rewards.trees import Trees, extra_trees


def gamble(state, action, draw):
    return np.where(action == 0, 10 * (draw.random(len(state)) < 0.2), action)


@pytest.mark.parametrize(
    ("noise", "name"), [(Uniform(0.4, -3, 3, rng=rng()), "spikes"), (Gaussian(1, rng=rng()), "plain noise")]
)
def test_it_removes_plain_noise_as_well_as_mrc_does(noise, name):
    clean, auto = smooth(), AutoCorrector()
    batch = observed(clean, noise.perturb(clean.rewards))
    assert auto.update(batch)["corrects"] == 1
    left = share_left(auto.correct(batch), batch, clean)
    assert left < min(0.3, share_left(corrected(MRC(), batch), batch, clean) + 0.02)
    assert auto.diagnosis().method == f"It repairs {name}."


def drifting():
    clean = smooth()
    return observed(clean, Drift(1, 1000, rng=rng()).perturb(clean.rewards))


def scattered_where_fast():
    clean = smooth()
    return observed(clean, clean.rewards + rng().normal(0, 0.1 + np.abs(clean.observations[:, 1])))


@pytest.mark.parametrize(
    ("batch", "reason"),
    [
        (lambda: discrete(gamble), "depend on the state or the action"),
        (
            lambda: discrete(lambda state, _, draw: draw.random(len(state)) < 0.1 + state / 25),
            "successes that come by chance",
        ),
        (drifting, "may have changed"),
        (scattered_where_fast, "depend on the state or the action"),
        (lambda: smooth(100), "has learnt nothing"),
    ],
)
def test_without_evidence_it_changes_nothing_and_says_why(batch, reason):
    batch, auto = batch(), AutoCorrector()
    assert auto.update(batch)["corrects"] == 0
    assert_array_equal(auto.correct(batch), batch.rewards)
    assert reason in str(auto.diagnosis())


def test_trusted_rewards_tell_a_false_bonus_from_a_gamble():
    clean, auto = discrete(gamble, 8000), AutoCorrector()
    overpaid = (clean.actions[:, 1] == 1) & (rng().random(len(clean)) < 0.3)
    rewards = corrected(auto, observed(clean, clean.rewards + 9 * overpaid, 0.02))
    assert np.abs(rewards - clean.rewards)[overpaid].mean() < 0.5
    assert rewards[clean.actions[:, 0] == 1].mean() == pytest.approx(2, abs=0.3)
    assert auto.diagnosis().method.endswith("since that fits the trusted rewards best.")


def test_trusted_rewards_restore_a_gamble_that_looks_like_noise():
    clean = smooth()
    clean = observed(clean, clean.rewards + 10 * (rng().random(len(clean)) < 0.2))
    assert corrected(AutoCorrector(), clean).max() < 5
    assert_array_equal(corrected(AutoCorrector(), observed(clean, clean.rewards, 0.01)), clean.rewards)


def test_a_rare_reward_that_no_trusted_row_shows_survives():
    clean = discrete(lambda state, action, _: (state == 3) & (action == 1), 8000)
    goal, overpaid = clean.rewards == 1, (clean.actions[:, 2] == 1) & (rng().random(8000) < 0.3)
    batch = observed(clean, clean.rewards + overpaid, 0.02)
    rewards = corrected(AutoCorrector(), dataclasses.replace(batch, trusted=np.where(goal, np.nan, batch.trusted)))
    assert_allclose(rewards[goal], 1)
    assert rewards[overpaid].mean() < 0.05


def goal_among_false_bonuses(goal_reading):
    """Trusted rows that pay -1, of which every third reads 2. The last is a goal, which pays 0."""
    true, read = np.append(np.full(300, -1.0), 0), np.append(np.tile([-1.0, -1, 2], 100), goal_reading)
    modes, features = np.full(301, -1.0), rng().normal(size=(301, 2)).astype("float32")
    starts = {AS_READ: read, REPAIRED: read, "MRC": read, MODE: modes, NOTHING: np.zeros(301)}
    return Starts(features, np.arange(301.0), starts, modes, read != -1), true


def test_a_lone_trusted_goal_does_not_switch_the_correction_off_by_chance():
    rows, true = goal_among_false_bonuses(0)
    afresh = [choose(rows, true, seed, None) for seed in range(20)]
    assert Method(REPAIRED) in afresh
    last = next(method for method in afresh if method.forest)
    for seed in range(20):
        last = choose(rows, true, seed, last)
        assert_allclose(last(rows, rows, true), true)


def test_trees_in_use_are_dropped_once_a_trusted_goal_shows_that_they_erase_it():
    rows, true = goal_among_false_bonuses(2)
    forest, _ = extra_trees(rows.for_trees(AS_READ)[:-1], (true - rows.starts[AS_READ])[:-1], 0)
    assert choose(rows, true, 0, Method(AS_READ, forest=forest)) == Method(REPAIRED)


def test_mrc_is_overruled_only_where_trusted_rewards_have_checked_its_verdict():
    def rows(readings, is_signal):
        readings, modes = np.array(readings, float), np.full(len(readings), -1.0)
        starts = {AS_READ: readings, REPAIRED: np.where(is_signal, readings, modes), MODE: modes}
        return Starts(None, None, starts, modes, np.array(is_signal, bool))

    new, noise = rows([-1, 1, 0, 1], [0, 0, 1, 1]), [-1, -1, 1, 1]
    assert_array_equal(Method(MODE)(new, rows(noise, [0] * 4), None), [-1, -1, 0, 1])
    assert_array_equal(Method(MODE)(new, rows(noise + [1] * 2, [0] * 4 + [1] * 2), None), [-1, -1, 0, 1])
    assert_array_equal(Method(MODE)(new, rows(noise + [1] * 3, [0] * 4 + [1] * 3), None), [-1, -1, 0, -1])


@pytest.fixture(scope="module")
def drifted():
    """A reward that no model could predict, a batch of it under drift, and a corrector that has learnt from that."""
    clean, auto = observed(smooth(8000), rng().normal(size=8000)), AutoCorrector()
    batch = observed(clean, clean.rewards + 2 * np.sin(np.arange(8000) / 1000), 0.02)
    auto.update(batch)
    return clean, batch, auto


def test_an_offset_in_time_removes_drift(drifted):
    clean, batch, auto = drifted
    rewards, known = auto.correct(batch), ~np.isnan(batch.trusted)
    assert share_left(rewards, batch, clean) < 0.05
    assert_array_equal(rewards[known], clean.rewards[known])


def test_rows_in_any_order_are_placed_by_their_times(drifted):
    clean, batch, auto = drifted
    rows = rng().permutation(8000)[:300]
    shuffled = Transitions(*dataclasses.astuple(batch.take(rows))[:4], times=rows)
    assert np.abs(auto.correct(shuffled) - clean.rewards[rows]).mean() < 0.05


@pytest.mark.parametrize("rows", [slice(None, None, 2), slice(None, None, -1), [3, 4, 6]])
def test_without_times_any_other_rows_are_refused(drifted, rows):
    _, batch, auto = drifted
    with pytest.raises(InputError, match="Give `times` to every Transitions"):
        auto.correct(batch.take(rows))


def test_without_times_consecutive_rows_have_the_numbers_that_update_gave_them(drifted):
    (clean, batch, _), auto, restored = drifted, AutoCorrector(), AutoCorrector()
    for rows in slice(4000), slice(4000, None):
        auto.update(batch.take(rows))
        restored.set_state(auto.get_state())
        rewards = restored.correct(Transitions(*dataclasses.astuple(batch.take(rows))[:4]))
        assert np.abs(rewards - clean.rewards[rows]).mean() < 0.06
    for rows in slice(None), slice(4000), slice(3000, 5000):
        dated = dataclasses.replace(batch, times=np.arange(len(batch))).take(rows)
        assert_allclose(auto.correct(batch.take(rows)), auto.correct(dated))
    auto.update(batch.take(slice(4000, None)))
    with pytest.raises(InputError, match="must know when these rows happened"):
        auto.correct(batch.take(slice(4000, 4500)))  # it has now had those twice


def test_rows_without_times_come_after_those_that_had_them(drifted):
    """As when a corrector learns from a dated log, and then in a CorrectedEnv."""
    (clean, batch, _), auto = drifted, AutoCorrector()
    log = batch.take(slice(4000))
    auto.update(dataclasses.replace(log, times=1.7e9 + 60 * np.arange(4000)))
    with pytest.raises(InputError, match="for `update` and for `correct`"):
        auto.correct(log)
    auto.update(batch.take(slice(4000, None)))
    now = dataclasses.replace(batch.take([-1]), times=[1e300], trusted=None)
    assert auto.correct(now) == pytest.approx(clean.rewards[-1], abs=0.05)


def test_a_constant_offset_needs_no_times():
    clean, auto = observed(smooth(2000), rng().normal(size=2000)), AutoCorrector()
    batch = observed(clean, clean.rewards + 3, 0.02)
    auto.update(batch)
    assert_allclose(auto.correct(batch.take([7, 3])), clean.rewards[[7, 3]])


def test_a_restored_copy_continues_bit_for_bit_and_holds_no_estimator():
    clean, auto, restored = discrete(gamble), AutoCorrector(), AutoCorrector(seed=5)
    batch = observed(clean, clean.rewards + 3 * clean.actions[:, 1], 0.05)
    rewards = corrected(auto, batch)
    saved = pickle.dumps(auto.get_state())
    assert b"sklearn" not in saved and b"robust_rllib" not in saved
    restored.set_state(pickle.loads(saved))
    assert_array_equal(restored.correct(batch), rewards)
    assert_array_equal(corrected(restored, batch), corrected(auto, batch))
    np.testing.assert_equal(restored.get_state(), auto.get_state())


def test_a_state_of_format_5_is_examined_when_it_is_loaded():
    clean, auto, restored = smooth(), AutoCorrector(), AutoCorrector()
    batch = observed(clean, Uniform(0.2, -9, 9, rng=rng()).perturb(clean.rewards))
    auto.update(batch)
    state = auto.get_state()
    del state["findings"], state["next_examination"], state["least_loss"], state["model"]["keeps_ends"]
    del state["action_columns"]
    state["memory"] = {name: state["memory"][name] for name in ("features", "rewards", "seen")}
    restored.set_state(state)
    assert share_left(restored.correct(batch), batch, clean) < 0.02


def test_trees_as_arrays_predict_as_scikit_learn_does():
    batch = smooth(200)
    features = batch.features()
    forest = ExtraTreesRegressor(5, random_state=0).fit(features[:100], batch.rewards[:100])
    expected = np.median([tree.predict(features) for tree in forest.estimators_], 0)
    assert_array_equal(Trees.of(*forest.estimators_).predict(features), expected)


def test_the_trusted_sample_keeps_the_newest_rows_and_some_older():
    sample, clean = TrustedSample(), smooth(1500)
    for start in (0, 1500):
        sample.add(observed(clean, clean.rewards, 1), start + np.arange(1500))
    assert (len(sample), sample.seen) == (MAX_ROWS, 3000)
    assert_array_equal(sample.times[-1000:], np.arange(2000, 3000))
    assert sample.times[0] < 20 and (np.diff(sample.times) > 0).all()
