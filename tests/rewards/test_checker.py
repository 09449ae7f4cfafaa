"""Choosing checks, and learning from their answers."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robust_rllib import MRC, Transitions
from robust_rllib.errors import InputError
from robust_rllib.rewards.checks import pool
from robust_rllib.rewards.checks.checker import Checker
from robust_rllib.rewards.checks.choosing import spread_out
from robust_rllib.rewards.checks.features import Pay
from robust_rllib.rewards.checks.forest import share_out
from robust_rllib.rewards.checks.offsets import with_answers
from robust_rllib.rewards.checks.questions import DRAWN
from robust_rllib.spec.trial import Trusted

GOAL, DECOY, FAR, NOWHERE = (1, 0), (-1, 0), (0, 3), (0, 0)
LENGTH = 4


def readings(steps):
    return steps.rewards


def walks(places, cost=0.0, bonus=1.0, terminated=True, start=0):
    """For each place an episode that ends near it. Its last step is paid, unless the place is NOWHERE."""
    rng, count = np.random.default_rng(start), LENGTH * len(places)
    reached, positions = rng.normal(0, 0.05, (count, 2)), np.arange(count) % LENGTH
    last = positions == LENGTH - 1
    reached[last] += places
    paid = np.abs(reached).max(1) > 0.5
    ends = {"terminated": paid & terminated, "truncated": last & ~(paid & terminated)}
    times = start + np.arange(count)
    steps = Transitions(np.roll(reached, 1, 0), np.zeros((count, 1)), reached, bonus * paid - cost, times=times, **ends)
    return steps, np.zeros(count, int), positions


def checker_after(places, per="episode", learns=True, **keys):
    checker = Checker(Trusted(budget=100, per=per), 0, learns=learns, gamma=0.9)
    checker.pool.add(*walks(places, **keys))
    return checker


def succeeded(question):
    return float(np.sum(question.episode.observations[1:, 0][question.rows] > 0.5))


def ask(checker, count, answer=succeeded):
    checker.add(asked := checker.choose(count, readings, 0))
    checker.take(checker.answers | {each.id: answer(each) for each in asked.questions}, readings)
    checker.take(checker.answers | {each.id: 0 for each in checker.open_questions}, readings)  # the follow-ups
    return asked


def last_steps(checker, places, **keys):
    steps = walks(places, start=1000, **keys)[0].take(slice(LENGTH - 1, None, LENGTH))
    return with_answers(checker.offsets, steps, steps.rewards)


def test_the_farthest_point_comes_next_by_its_weight():
    points = np.array([[0.0], [1], [4], [10]])
    assert spread_out(points, np.ones(4), 3, checked=np.array([[0.0]])).tolist() == [3, 2, 1]
    assert spread_out(points, np.array([0, 5, 1, 0]), 9, checked=np.array([[0.0]])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("rewards", "early", "pay"),
    [
        ([0, 0, 0, 1], [0], (0, 0)),
        ([0, 1, 1, 1], [1], (0, 0)),
        ([-1, -1, 0], [-1], (-1, -1)),
        ([2, 2], [2], (2, 2)),
        ([-0.01, -0.01, -0.01, -1], [-0.01], (-0.01, -0.01)),  # a crash, and no success so far
        ([0, 0.97, 0.98, 0.99, 1], [0], (0, 0)),  # a policy that sits in an exploit
        ([-3, -2, -2, -1, 0, 5], [-2], (-2, 0)),  # shaping, and a bonus
    ],
)
def test_the_usual_pay_is_neither_a_bonus_nor_a_crash(rewards, early, pay):
    assert Pay.of(np.array(rewards, float), np.array(early, float)) == pay


def test_a_smooth_reward_has_no_well_paid_steps_and_a_yes_or_no_leaves_it_alone():
    steps, *rest = walks([NOWHERE] * 100)
    steps = dataclasses.replace(steps, rewards=-np.random.default_rng(0).uniform(0, 16, len(steps)))
    (checker := Checker(Trusted(budget=100, per="episode"), 0, learns=True, gamma=0.9)).pool.add(steps, *rest)
    assert len(ask(checker, 30, lambda question: float(question.reading > -20)).questions) == 30
    corrected, charges = with_answers(checker.offsets, steps, steps.rewards)
    assert (corrected == steps.rewards).all() and not charges.any()


def test_a_no_is_heard_where_an_episodes_readings_happen_to_sum_to_zero():
    ask(checker := checker_after([GOAL, DECOY] * 20, cost=1.0, bonus=4.0), 20)
    assert_allclose(last_steps(checker, [GOAL, DECOY], cost=1.0, bonus=4.0)[0], [3, -1])


def test_a_true_ending_is_not_charged_for_a_noisy_reading():
    """Every step costs 1, and the sensor sometimes reads 0."""
    steps, *rest = walks([GOAL] * 100)
    steps = dataclasses.replace(steps, rewards=-1.0 * (np.random.default_rng(0).random(len(steps)) > 0.3))
    (checker := Checker(Trusted(budget=100), 0, learns=True, gamma=0.9)).pool.add(steps, *rest)
    ask(checker, 30, lambda question: -1.0)
    corrected, charges = with_answers(checker.offsets, steps, steps.rewards)
    assert (corrected == -1).mean() > 0.95 and not charges.any()


def checked_walks(errors):
    """Every step truly costs 1, and its reading is off by the `errors`."""
    steps, *rest = walks([NOWHERE] * 100)
    steps = dataclasses.replace(steps, rewards=errors(steps) - 1)
    (checker := Checker(Trusted(budget=100), 0, learns=True, gamma=0.9)).pool.add(steps, *rest)
    ask(checker, 60, lambda question: -1.0)
    return checker.offsets, steps


@pytest.mark.parametrize(
    "errors",
    [
        lambda steps: 3 * np.random.default_rng(0).standard_t(3, len(steps)),
        lambda steps: np.cumsum(np.random.default_rng(0).normal(0, 0.5, len(steps))),
    ],
    ids=["noise", "drift"],
)
def test_checks_of_noisy_readings_do_not_erase_a_fine_that_they_never_met(errors):
    offsets, steps = checked_walks(errors)
    assert (with_answers(offsets, steps, np.full(len(steps), -6.0))[0] == -6).all()


def test_an_error_that_follows_from_the_state_is_removed_from_steps_that_are_paid_as_usual():
    offsets, steps = checked_walks(lambda steps: -2.0 * (steps.next_observations[:, 0] > 0.02))
    assert (steps.rewards == -1).mean() < 0.7
    assert (with_answers(offsets, steps, steps.rewards)[0] == -1).mean() > 0.95


def test_an_episodes_error_falls_on_the_steps_that_are_in_doubt():
    owners, limits = np.zeros(3, int), np.ones(3)
    assert_allclose(share_out(np.array([-1.5]), owners, np.zeros(3), limits), [-0.5] * 3)
    assert_allclose(share_out(np.array([-1.5]), owners, np.array([-2.0, -1, 0]), limits), [-1, -0.5, 0], atol=1e-9)
    assert_allclose(share_out(np.array([-6.0]), owners, np.array([-2.0, -1, 0]), limits), [-2] * 3)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_shares_sum_to_their_errors(seed):
    rng = np.random.default_rng(seed)
    owners, errors = np.repeat(np.arange(5), rng.integers(1, 6, 5)), rng.normal(0, 3, 5)
    shares = share_out(errors, owners, rng.normal(size=len(owners)), rng.uniform(0, 2, len(owners)))
    assert_allclose(np.bincount(owners, shares), errors)


@pytest.mark.parametrize("per", ["step", "episode"])
def test_one_true_success_among_a_hundred_false_ones_is_found_and_kept(per):
    checker = checker_after([DECOY] * 50 + [GOAL] + [DECOY] * 50 + [NOWHERE] * 100, per)
    assert sum(map(succeeded, ask(checker, 10).questions)) == 1
    corrected, _ = last_steps(checker, [GOAL, DECOY, NOWHERE])
    assert corrected[0] > 0.75 and corrected[1] < 0.1 and corrected[2] == 0


@pytest.mark.parametrize("episodes", [10, 40])
def test_pay_that_is_unlike_any_check_stands_until_a_success_is_confirmed(episodes):
    ask(checker := checker_after([DECOY] * episodes), 10)
    assert last_steps(checker, [DECOY, GOAL])[0].tolist() == [0, 1]


def test_right_readings_are_left_exactly_as_they_are_though_an_answer_is_wrong():
    ask(checker := checker_after([GOAL, NOWHERE] * 40), 20)
    checker.take(checker.answers | {"1-1": 0.0}, readings)
    corrected, charges = last_steps(checker, [GOAL] * 30)
    assert (corrected == 1).all() and not charges.any()


@pytest.mark.parametrize("per", ["step", "episode"])
@pytest.mark.parametrize("in_units", [True, False])
def test_a_false_ending_is_worth_less_than_never_ending(per, in_units):
    """A person's yes or no does as well as the true rewards."""
    task = {"cost": 1.0, "bonus": 10.0}
    checker = checker_after([GOAL, DECOY, NOWHERE] * 20, per, **task)

    def answer(question):
        return 10 * succeeded(question) - len(question.episode.readings[question.rows])

    ask(checker, 30, answer if in_units else succeeded)
    corrected, charges = last_steps(checker, [GOAL, DECOY, NOWHERE], **task)
    assert_allclose(corrected, [9, -1, -1], atol=0.5)
    # Going on at a cost of 1 is worth -0.9 / (1 - 0.9), the worst ending costs 1, and 0.4 of the 9 deters.
    assert_allclose(charges, [0, -9 - 1 - 3.6, 0], atol=0.2)


def test_true_rewards_of_zero_are_not_taken_for_a_no():
    ask(checker := checker_after([GOAL] * 40, "step", cost=1.0), 3, lambda question: question.reading)
    assert set(checker.answers.values()) == {0} and last_steps(checker, [GOAL], cost=1.0)[0] == 0


def test_false_pay_on_the_way_is_charged_only_while_it_is_nearly_all_that_is_earned():
    def charge(allowed):
        checker.deter(readings, allowed)
        return last_steps(checker, [DECOY], terminated=False)[1]

    ask(checker := checker_after([DECOY] * 40, terminated=False), 10)
    assert (charge(True), charge(False)) == (-0.4, 0)
    checker.pool.add(*walks([GOAL] * 20, terminated=False, start=500))
    assert charge(True) == 0


def test_a_changed_answer_is_as_if_it_had_been_given_first():
    right, mistaken = (checker_after([GOAL, DECOY] * 20) for _ in range(2))
    ask(right, 12)
    ask(mistaken, 12, lambda question: 1 - succeeded(question))
    mistaken = pickle.loads(pickle.dumps(mistaken))
    mistaken.take(right.answers, readings)
    assert_array_equal(last_steps(mistaken, [GOAL, DECOY, FAR]), last_steps(right, [GOAL, DECOY, FAR]))


def test_one_that_does_not_learn_draws_every_question_and_changes_nothing():
    asked = ask(checker := checker_after([GOAL, DECOY] * 20, learns=False), 10)
    assert {each.why for each in asked.questions} == {DRAWN} and checker.offsets is None
    assert_allclose(asked.draw.chances, 10 / 40)


@pytest.mark.parametrize("per", ["step", "episode"])
def test_nothing_is_asked_twice_nor_beyond_the_budget(per):
    checker = checker_after([GOAL, DECOY] * 80, per)
    for _ in range(4):
        ask(checker, 40)
    assert len({int(each.episode.times[each.rows][0]) for each in checker.questions}) == 100 and not checker.left


def test_episodes_are_joined_across_fragments_and_an_abandoned_one_is_dropped():
    steps, environments, positions = walks([GOAL, DECOY, FAR])
    held = pool.EpisodePool(whole_episodes=True)
    for rows in (slice(0, 3), slice(3, 6), slice(8, 12)):
        held.add(steps.take(rows), environments[rows], positions[rows])
    assert [each.times.tolist() for each in held.episodes] == [[0, 1, 2, 3], [8, 9, 10, 11]]
    assert_allclose(held.episodes[0].observations[1:], steps.next_observations[:4], rtol=1e-6)


def test_a_full_pool_keeps_the_latest_episodes_and_a_rare_early_one(monkeypatch):
    monkeypatch.setattr(pool, "MAX_STEPS", 80)
    held = checker_after([DECOY, GOAL] + [DECOY] * 100).pool
    assert sum(map(len, held.episodes)) <= 80 and any(each.observations[-1, 0] > 0.5 for each in held.episodes)
    assert [each.times[0] for each in held.latest] == list(range(92 * LENGTH, 102 * LENGTH, LENGTH))


def test_an_episode_that_is_too_long_to_be_judged_whole_is_refused(monkeypatch):
    monkeypatch.setattr(pool, "MAX_EPISODE_VALUES", 7)
    with pytest.raises(InputError, match="per: step"):
        checker_after([GOAL])


@pytest.mark.parametrize("length", [4, 5, 8])
def test_mrc_takes_short_episodes_that_are_paid_only_at_their_ends(length):
    """The rows that it holds out may then all be unpaid."""
    states = np.random.default_rng(0).normal(size=(2000, 2))
    rewards = (np.arange(2000) % length == length - 1) * (states[:, 0] > 0) * 1.0
    (corrector := MRC()).update(batch := Transitions(states, states, states, rewards))
    assert np.isfinite(corrector.correct(batch)).all()
