import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp
from streams import rng

from robust_rllib.rewards.checks.draws import Draw, draw
from robust_rllib.rewards.checks.true_return import Tally, estimate, estimate_mean, estimate_return, extremes, tallies


def of_episodes(readings, true, count, seed=0):
    readings, true = np.array(readings, float), np.array(true, float)
    drawn = draw(np.arange(len(true)), readings, readings, count, rng(seed))
    return estimate(drawn, true[drawn.picked])


def first_of(readings, answers):
    """As if the first episodes had been drawn."""
    readings, count = np.array(readings, float), len(answers)
    chances = np.full(len(readings), count / len(readings))
    return estimate(Draw(np.arange(len(readings)), readings, readings, chances, np.arange(count)), np.array(answers))


@pytest.mark.parametrize(("true", "expected"), [(1, (1, 1 - 3.3 / 25, 1)), (0, (0, 0, 3.3 / 25))])
def test_checks_that_all_agree_leave_room_for_the_errors_they_could_miss(true, expected):
    assert of_episodes(np.ones(300), np.full(300, true), 25) == pytest.approx(expected)


@pytest.mark.parametrize("successes", [10, 50, 85])
def test_without_useful_readings_a_success_rate_has_the_width_of_wilsons_interval(successes):
    value, low, high = first_of(np.ones(300), 1.0 * (np.arange(100) < successes))
    wilson = binomtest(successes, 100).proportion_ci(method="wilson")
    assert (value, high - low) == pytest.approx((successes / 100, wilson.high - wilson.low))
    assert (low + high) / 2 - value == pytest.approx(0.8 * ((wilson.low + wilson.high) / 2 - value))


def test_without_useful_readings_even_returns_get_students_interval():
    answers = np.arange(30.0)
    expected = ttest_1samp(answers, 0).confidence_interval()
    assert first_of(np.ones(300), answers) == pytest.approx((14.5, *expected))


def test_each_kind_of_reading_counts_by_its_share_of_all_episodes():
    """Three quarters of the episodes are paid, and 4 of 5 of those succeed. No other does."""
    readings = [1] * 5 + [0] * 5 + [1] * 70 + [0] * 20
    assert first_of(readings, [1.0] * 4 + [0.0] * 6).value == pytest.approx(0.75 * 0.8)


def test_right_readings_leave_the_error_of_the_episodes_themselves():
    true = np.arange(300) % 2
    assert of_episodes(true, true, 100)[1:] == pytest.approx(binomtest(150, 300).proportion_ci(method="wilson"))


@pytest.mark.parametrize("binary", [True, False])
def test_the_readings_units_do_not_matter(binary):
    true = rng().normal(size=300)
    readings, true = true + rng(1).normal(0, 0.5, 300), 1.0 * (true > 0) if binary else true
    assert of_episodes(100 * readings + 7, true, 25) == pytest.approx(of_episodes(readings, true, 25))


def test_a_bonus_that_no_check_has_earned_may_be_what_a_success_is_worth():
    assert of_episodes(np.full(300, 10), np.zeros(300), 25) == pytest.approx((0, 0, 10 * 3.3 / 25))


def test_answers_that_lie_close_together_do_not_rule_out_a_failure():
    """Every episode is paid about 0.94. Thirteen checks of 300 could well miss that a quarter of them earn nothing."""
    readings = np.resize([0.93, 0.94, 0.95], 300)
    value, low, high = first_of(readings, readings[:13])
    assert (value, low, high) == pytest.approx((0.94, 0.94 * (1 - 3.3 / 13), 0.94), abs=0.005)


@pytest.mark.parametrize(
    ("earlier", "reach"),
    [
        ((-30, -10), 20),  # a failure that was paid as a success
        ((-300, -280), 21),  # an error of that size, in a far worse episode
        ((-30, 5000), 20),  # a spike is no reason to expect less than any answer
        ((-300, -300), 1),  # a bad episode that read as one
    ],
)
def test_an_error_that_earlier_checks_found_may_have_been_missed(earlier, reach):
    readings = np.resize([-11.0, -10, -9], 300)
    drawn = Draw(np.arange(300), readings, readings, np.full(300, 0.05), np.arange(15))
    value, low, _ = estimate(drawn, readings[:15], earlier=[earlier])
    assert value - low == pytest.approx(3.3 / 15 * reach, abs=0.2)


@pytest.mark.parametrize("failing", [0.02, 0.08, 0.2])
def test_a_return_with_failures_that_the_readings_hide_is_covered(failing):
    chance, covered = rng(), []
    for seed in range(100):
        readings = 1 - 0.01 * chance.integers(4, 9, 300)
        _, low, high = of_episodes(readings, readings - (chance.random(300) < failing), 13, seed)
        covered.append(low <= 0.94 - failing <= high)
    assert np.mean(covered) >= 0.92


def test_a_large_reading_that_was_not_checked_may_be_right():
    readings = np.append(rng().normal(size=299), 3000)
    value, _, high = first_of(readings, readings[:25])
    assert abs(value) < 1 and high > 10


def test_each_end_assumes_the_worst_of_missing_answers():
    answers = np.array([1.0] * 15 + [0.0] * 5)
    worst, best = (first_of(np.ones(300), np.append(answers, [each] * 5)) for each in (0, 1))
    assert first_of(np.ones(300), np.append(answers, [np.nan] * 5)) == pytest.approx((0.75, worst.low, best.high))


def test_skipped_episodes_may_have_earned_nothing():
    readings = rng().normal(100, 1, 300)
    assert first_of(readings, np.append(readings[:20], [np.nan] * 5)).low < 80


@pytest.mark.parametrize("answers", [[1.0], [1.0, np.nan], [1.0, 0.0, np.nan, np.nan, np.nan], []])
def test_too_few_answers_give_no_estimate(answers):
    assert first_of(np.ones(50), answers) is None


def test_steps_of_one_episode_give_no_estimate():
    rewards = np.arange(50.0)
    drawn = draw(np.zeros(50, int), rewards, rewards, 20, rng())
    assert estimate(drawn, rewards[drawn.picked]) is None


def test_when_every_step_is_checked_the_episodes_give_students_interval():
    episodes, true = np.array([0, 1, 1, 2, 2, 2]), np.array([10.0, 9, 11, 9, 10, 11])
    drawn = draw(episodes, true, true, 6, rng())
    expected = ttest_1samp([10, 20, 30], 0).confidence_interval()
    assert estimate(drawn, true[drawn.picked]) == pytest.approx((20, *expected))


@pytest.mark.parametrize("steps", [1, 20])
@pytest.mark.parametrize("skips_failures", [False, True])
def test_a_success_rate_is_covered(steps, skips_failures):
    chance, found = rng(), []
    for _ in range(400):
        true, readings = np.zeros((2, 200, steps))
        true[:, -1] = chance.random(200) < 0.6
        readings[:, -1] = np.maximum(true[:, -1], chance.random(200) < 0.5)
        drawn = draw(np.repeat(np.arange(200), steps), readings.ravel(), readings.ravel(), 25, chance)
        answers = true.ravel()[drawn.picked]
        answers[(answers < readings.ravel()[drawn.picked]) & skips_failures] = np.nan
        found.append(estimate(drawn, answers))
    values, lows, highs = np.array(found).T
    assert np.mean((lows <= 0.6) & (highs >= 0.6)) >= 0.92 and lows.min() >= 0 and highs.max() <= 1
    assert lows.mean() > 0.3 and (skips_failures or values.mean() == pytest.approx(0.6, abs=0.02))


NUMBERS = st.sampled_from([0.0, 1.0, -1.0, 0.1, 0.5, 1e6])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS | st.just(np.nan)), min_size=1, max_size=40), st.data())
def test_any_draw_gives_an_interval_around_its_value_or_none(units, data):
    readings, guesses, true = np.array(units).T
    episodes = np.arange(len(units)) // data.draw(st.integers(1, 3))
    drawn = draw(episodes, readings, guesses, data.draw(st.integers(0, 40)), rng())
    found = estimate(drawn, true[drawn.picked])
    assert found is None or (np.isfinite(found).all() and found.low <= found.value <= found.high)


def interval(observed, guessed, trusted, episodes):
    columns = [np.array(each, float) for each in (observed, guessed, trusted)]
    return estimate_return(Tally(*tallies(*columns, 0.01).sum(0)), episodes, [extremes(*columns)])


def test_a_random_share_of_steps_by_hand():
    """Errors 1, 0 and -4 have mean -1, and about it squares of 14 and cubes of -18. Half of the steps are checked."""
    guessed, trusted = np.arange(1.0, 7), np.array([2, np.nan, 3, np.nan, np.nan, 2])
    square, variance, third = 4.302653**2, 14 / 2 / 3 / 2, -18 / 3**3 / 4  # Student's t at 2 degrees of freedom
    shift = square * third / variance / 2
    half, centre = np.sqrt(square * variance + shift**2), 2.5 + 0.8 * shift
    found = estimate_mean(Tally(*tallies(guessed, guessed, trusted, 0.01).sum(0)), 2, span=5)
    assert found == pytest.approx(3 * np.array([2.5, centre - half, centre + half]))


def test_twenty_trusted_rewards_say_something_of_a_dense_return():
    true = -rng().exponential(2, 20_000)
    guessed, trusted = true + rng(1).normal(0.3, 0.2, 20_000), np.where(np.arange(20_000) < 20, true, np.nan)
    _, low, high = interval(guessed, guessed, trusted, 100)
    assert low < true.sum() / 100 < high < low + 500


def test_an_erased_jackpot_that_no_check_met_may_have_been_true():
    guessed, steps = rng().normal(size=20_000), np.arange(20_000)
    observed = guessed + 100 * (steps >= 19_960)
    assert interval(observed, guessed, np.where(steps < 200, observed, np.nan), 100).high > observed.sum() / 100


def test_it_is_exact_when_every_step_is_trusted_and_absent_with_one():
    assert interval([0, 0, 0], [5, 5, 5], [1, 2, 3], 2) == (3, 3, 3)
    assert interval([0, 0, 0], [5, 5, 5], [1, np.nan, np.nan], 2) is None


@pytest.mark.parametrize("situation", ["biased", "erased", "overpaid"])
def test_the_interval_covers(situation):
    draw, covered = rng(), []
    for _ in range(300):
        true = 1.0 * (draw.random(5000) < 0.01)
        observed = {"biased": true + draw.normal(0.5, 1, 5000), "overpaid": true + (draw.random(5000) < 0.02)}
        observed = observed.get(situation, true)
        trusted = np.where(draw.random(5000) < 0.02, true, np.nan)
        _, low, high = interval(observed, observed * (situation != "erased"), trusted, 10)
        covered.append(low <= true.sum() / 10 <= high)
    assert np.mean(covered) >= 0.9
