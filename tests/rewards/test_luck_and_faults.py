"""`auto` and `audit` on the same rows: true rewards stay, and faults go."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from streams import rng

from benchmarks.correctors import regret
from robust_rllib import MRC, AutoCorrector, Transitions

pytestmark = pytest.mark.slow

ROWS = 8000
STATES, ACTIONS, CHANCE = rng(0).uniform(-1, 1, (ROWS + 1, 3)), rng(1).random(ROWS), rng(2).random(ROWS)
SMOOTH = 2 + np.sin(2 * STATES[:-1, 0]) + STATES[:-1, 1] * ACTIONS
ENDS = np.arange(ROWS) % 50 == 49


def steps(rewards, actions=ACTIONS):
    return Transitions(STATES[:-1], actions[:, None], STATES[1:], rewards, terminated=ENDS & False, truncated=ENDS)


def by_auto(log):
    corrector = AutoCorrector()
    corrector.update(log)
    return corrector.correct(log)


@pytest.fixture(params=[by_auto, lambda log: regret.audited(log, 0)], ids=["auto", "audit"])
def correct(request):
    return request.param


@pytest.mark.parametrize(
    "task", ["breakdown", "accident", "bidding", "sale", "jackpot", "bad_days", "payout", "bands", "demand", "stakes"]
)
def test_luck_is_left_exactly_as_it_was(correct, task):
    log = regret.drawn(task, "none", 0)[0].take(slice(ROWS))
    assert_array_equal(correct(log), log.rewards)


def test_two_actions_with_fines_of_their_own_are_not_confused_bins(correct):
    fast = (ACTIONS > 0.5) * 1.0
    rewards = 1 + fast + 0.1 * STATES[:-1, 0] - (10 + 30 * fast) * (CHANCE < 0.05)
    assert_array_equal(correct(steps(rewards, fast)), rewards)


def test_a_fine_that_is_likelier_in_one_region_stays_everywhere(correct):
    rewards = SMOOTH - 20 * (np.where(STATES[:-1, 2] > 0.6, 0.15, 0.05) > CHANCE)
    assert_array_equal(correct(steps(rewards)), rewards)


def test_a_bonus_on_half_of_one_actions_steps_is_not_spread_to_the_rest(correct):
    idle = (ACTIONS > 0.2) * 1.0
    rewards = 3 * idle * (CHANCE < 0.52) - 1
    assert_array_equal(correct(steps(rewards, idle)), rewards)


def test_a_prize_on_any_step_stays_where_episodes_end_early():
    log = regret.drawn("survival", "none", 0)[0]
    assert_array_equal(by_auto(log), log.rewards)


def test_a_count_of_coins_stays_where_episodes_end_early():
    log = dataclasses.replace(steps(SMOOTH + 5 * rng(3).poisson(1.5, ROWS)), terminated=CHANCE < 0.02)
    assert_array_equal(by_auto(log), log.rewards)


def test_a_fixed_horizon_is_no_early_end_even_if_it_terminates():
    spiked = steps(SMOOTH + (CHANCE < 0.04) * rng(3).uniform(20, 200, ROWS))
    assert np.abs(by_auto(dataclasses.replace(spiked, terminated=ENDS, truncated=ENDS & False)) - SMOOTH).max() < 1


@pytest.mark.parametrize("task", ["breakdown", "sale", "jackpot"])
def test_spikes_go_and_the_luck_under_them_stays(correct, task):
    log, clean, _ = regret.drawn(task, "spikes", 0)
    rewards, spiked = correct(log), log.rewards != clean
    assert_array_equal(rewards[~spiked], clean[~spiked])
    assert np.abs(rewards - clean).mean() < np.abs(log.rewards - clean).mean() / 20


@pytest.mark.parametrize("draw", range(3))
def test_plain_spikes_go_under_every_draw(correct, draw):
    noise = rng(10 + draw)
    spikes = (noise.random(ROWS) < 0.04) * noise.uniform(20, 200, ROWS)
    assert np.abs(correct(steps(SMOOTH + spikes)) - SMOOTH).max() < 1


def test_dropouts_are_filled_and_a_payout_on_the_last_step_stays(correct):
    true, dropped = SMOOTH + ENDS * rng(3).uniform(10, 30, ROWS), CHANCE < 0.05
    rewards = correct(steps(true * ~dropped))
    assert_array_equal(rewards[~dropped], true[~dropped])
    assert np.abs(rewards - true)[dropped & ~ENDS].mean() < 0.1


def test_replaced_readings_stay_if_the_payouts_among_them_cannot_be_restored(correct):
    log = regret.drawn("payout", "replaced", 0)[0].take(slice(ROWS))
    assert_array_equal(correct(log), log.rewards)


def test_a_reward_in_bands_of_something_unobserved_is_not_stuck(correct):
    offsets = np.cumsum(rng(3).normal(0, 0.03, ROWS)) % 1 + 0.05 * STATES[:-1, 0]
    rewards = np.array([1, 0.5, 0.1])[np.digitize(offsets, [0.3, 0.6])]
    assert_array_equal(correct(steps(rewards)), rewards)


def test_a_penalty_of_nines_stays_and_a_sensors_marker_goes(correct):
    penalised = np.where(STATES[:-1, 2] > 0.98, -999, SMOOTH)
    assert_array_equal(correct(steps(penalised)), penalised)
    assert np.abs(correct(steps(np.where(CHANCE < 0.002, -9999, SMOOTH))) - SMOOTH).max() < 0.5


@pytest.mark.parametrize("corrector", [AutoCorrector, MRC])
@pytest.mark.parametrize("dropouts", [0, 0.1])
def test_a_reward_that_changes_is_followed(corrector, dropouts):
    corrector, changed = corrector(), 2 + np.sin(2 * STATES[:-1, 0]) - STATES[:-1, 1] * ACTIONS
    corrector.update(steps(SMOOTH * (dropouts <= CHANCE)))
    log = steps(changed * (dropouts <= CHANCE))
    for start in range(0, 4000, 1000):
        corrector.update(log.take(slice(start, start + 1000)))
    assert np.abs(corrector.correct(log) - changed)[4000:].mean() < 0.03


def test_regret_is_the_return_lost_by_the_policy_that_looks_best():
    # Without its breakdowns the lone machine pays its speed. With them it pays a - 1.5 a^2, which peaks at a third.
    log, clean, policies = regret.drawn("lone_machine", "none", 0)
    erased = dataclasses.replace(log, rewards=log.actions[:, 0])
    regrets = regret.regrets("lone_machine")
    assert regrets[regret.returns(erased.rewards, log, policies).argmax()] == 1
    assert regrets[regret.returns(clean, log, policies).argmax()] < 0.05
