import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from robust_rllib.reporting.curves import band_of, late_means
from robust_rllib.reporting.figures.correction import bin_statistics
from robust_rllib.reporting.figures.training import project
from robust_rllib.reporting.intervals import Bootstrap, Estimate, mean_difference, wins_or_ties
from robust_rllib.reporting.text import mean_and_error, significant, with_interval

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/intervals/report_coverage.py"))
SCORES = st.lists(st.integers(-1000, 1000).map(lambda tenths: tenths / 10), min_size=1, max_size=30)


def bootstrap(scores, seed=0, resamples=200):
    """`scores` has a level each for tasks, settings and seeds."""
    return Bootstrap(
        [[dict(enumerate(cell)) for cell in task] for task in scores], np.random.default_rng(seed), resamples
    )


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([1, 2, 3], "2.00 ± 0.58"),
        ([2600, 2800], "2700 ± 100"),
        ([499.7, 500.3], "500.0 ± 0.3"),
        ([500, 500], "500 ± 0"),
        ([-0.01234], "-0.0123"),
        ([1, None], "-"),
        ([], "-"),
        ([5e-5, 5e-5], "5×10⁻⁵ ± 0"),
        ([5e-5, 5e-5 + 2e-12], "5×10⁻⁵ ± 1×10⁻¹²"),
        ([3e-10, 4e-10], "3.5×10⁻¹⁰ ± 5×10⁻¹¹"),
        ([-12.26, -12.2600002], "-12.26 ± 1×10⁻⁷"),
        ([-10.002, 10], "0.0 ± 10.0"),
    ],
)
def test_a_mean_keeps_the_digits_that_its_error_needs(values, text):
    assert mean_and_error(values) == text


def test_a_difference_has_welchs_interval():
    first, second = [3.1, 4.7, 2.2, 5.9], [0.4, 1.9, 0.8]
    ours, theirs = mean_difference(first, second), stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (ours.value, ours.low, ours.high) == pytest.approx((3.975 - 3.1 / 3, theirs.low, theirs.high))


def test_one_seed_or_no_spread_gives_no_interval():
    assert mean_difference([5], [1, 3]) == mean_difference([5, 5], [2, 2]) == Estimate(3)
    assert bootstrap([[[1, 2, 3], [4]]]).mean().estimate() == Estimate(pytest.approx(3))
    assert bootstrap([[[0.1] * 5]]).interquartile_mean().estimate().low is None
    assert bootstrap([[[4, 5, 6]]]).improvement_on(bootstrap([[[1]]], 1)).estimate() == Estimate(1)
    assert bootstrap([[[1, 2]], [[4]]]).profile(np.array([3]))[0].estimate() == Estimate(0.5)


def test_seeds_that_all_agree_do_not_make_a_share_certain():
    # Three wins in a row have a chance of 5% where one has 0.368.
    ours, expected = bootstrap([[[4, 5, 6]]]), Estimate(1, pytest.approx(0.05 ** (1 / 3)), 1)
    assert ours.improvement_on(bootstrap([[[1, 2, 3]]], 1)).estimate() == expected
    assert ours.profile(np.array([0]))[0].estimate() == expected


@pytest.mark.parametrize("scores", [[1, 2], [1, 2, 9], [3, -1, 4, 1, 5], list(range(30))])
def test_the_mean_of_one_cell_has_students_interval(scores):
    ours, student = bootstrap([[scores]]).mean().estimate(), stats.ttest_1samp(scores, 0).confidence_interval()
    assert (ours.low, ours.high) == pytest.approx(tuple(student))


@pytest.mark.parametrize("scores", [[1, 2], [1, 2, 9]])
def test_an_interquartile_mean_that_trims_nothing_is_no_surer_than_the_mean(scores):
    ours = bootstrap([[scores]]).interquartile_mean().estimate()
    student = stats.ttest_1samp(scores, 0).confidence_interval()
    assert 1 - 1e-9 < (ours.high - ours.low) / (student.high - student.low) < 1.1


def test_tasks_without_spread_lend_no_freedom():
    ours = bootstrap([[[0, 4]], [[7, 7]], [[1, 1]], [[2, 2]]]).mean().estimate()
    assert ours.high - ours.value == pytest.approx(stats.t.ppf(0.975, 1) * 2 / 4)


def test_tasks_with_like_spreads_lend_each_other_freedom():
    # The standard error is 1 / 4, and each share 1 / 16, so the freedom is 1 / (16 / 16^1.5).
    ours = bootstrap([[[0, 2]]] * 16).mean().estimate()
    assert ours.high - ours.value == pytest.approx(stats.t.ppf(0.975, 4) / 4)


@pytest.mark.parametrize(("few", "many"), [(2, 2), (2, 5), (2, 20), (3, 3), (3, 20)])
def test_a_difference_covers_when_the_side_with_fewer_seeds_is_the_wider(few, many):
    rng = np.random.default_rng(0)
    found = [mean_difference(rng.normal(0, 3, few), rng.normal(0, 1, many)) for _ in range(4000)]
    assert np.mean([each.low <= 0 <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize(("seeds", "ratio"), [(2, 10), (3, 10)])
def test_the_mean_covers_when_one_task_is_wider_than_the_rest(seeds, ratio):
    studies = np.random.default_rng(0).normal(size=(3000, 4, 1, seeds)) * np.reshape([ratio, 1, 1, 1], (4, 1, 1))
    found = [bootstrap(scores, resamples=100).mean().estimate() for scores in studies]
    assert np.mean([each.low <= 0 <= each.high for each in found]) >= 0.93


def test_a_tie_is_within_five_percent_of_the_best_whatever_its_sign():
    assert wins_or_ties([100, 95, 94.9]) == [True, True, False]
    assert wins_or_ties([-10, -10.5, -10.6]) == [True, True, False]


@given(SCORES, st.integers(1, 3), st.integers(1, 3))
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds, tasks, settings):
    scores = np.array(seeds) * np.arange(1, tasks * settings + 1).reshape(tasks, settings, 1)
    expected = stats.trim_mean(scores.ravel(), 0.25)
    assert bootstrap(scores, resamples=1).interquartile_mean().value == pytest.approx(expected, abs=1e-9)


def test_a_setting_with_more_finished_seeds_weighs_no_more():
    uneven = bootstrap([[[0, 0], [10] * 6]])
    assert uneven.mean().value == pytest.approx(5)
    assert uneven.interquartile_mean().value == pytest.approx(5)
    assert [share.value for share in uneven.profile(np.array([-1, 0, 10]))] == pytest.approx([1, 0.5, 0])


@given(SCORES, SCORES)
def test_the_probability_of_improvement_is_mann_whitneys(ours, theirs):
    chance = bootstrap([[ours]]).improvement_on(bootstrap([[theirs]], 1)).value
    assert chance == pytest.approx(
        stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic / len(ours) / len(theirs)
    )


def test_improvement_is_judged_within_each_setting():
    ours, theirs = bootstrap([[[2, 3], [100, 101]]]), bootstrap([[[0, 1], [101, 102]]], 1)
    assert ours.improvement_on(theirs).value == pytest.approx((1 + 0.5 / 4) / 2)


@pytest.mark.parametrize(
    "keys",
    [
        {"tasks": 1, "settings": 4, "seeds": 2, "method_ratio": 3},
        {"tasks": 4, "settings": 1, "seeds": 2, "task_ratio": 10},
        {"tasks": 8, "settings": 1, "seeds": 5, "method_ratio": 10, "normalised": True},
    ],
)
def test_every_interval_of_a_comparison_covers(keys, monkeypatch):
    """So few studies measure a coverage to about one point, so the bar is two points under the target of 93%."""
    monkeypatch.setattr("robust_rllib.reporting.comparisons.Bootstrap", partial(Bootstrap, resamples=200))
    found = SIMULATION["coverage"](SIMULATION["Design"](**keys), 400, np.random.default_rng(7))
    assert all(row["covered"] >= 0.91 and not row["absent"] for row in found.values()), found


def test_with_many_seeds_an_interval_is_no_wider_than_the_true_spread_needs():
    spreads = np.reshape([3, 1, 1, 1], (4, 1, 1))
    scores = stats.norm.ppf((np.arange(50) + 0.5) / 50) * spreads
    ours = bootstrap(scores).mean().estimate()
    assert ours.high - ours.value == pytest.approx(1.96 * np.sqrt(12 / 50) / 4, rel=0.03)
    share = bootstrap(scores).profile(np.array([0]))[0].estimate()
    assert share.high - share.value == pytest.approx(1.96 * np.sqrt(0.25 / 200), rel=0.04)


def curve(steps, **columns):
    return {name: np.array(values, float) for name, values in {"env_steps": steps, **columns}.items()}


def test_every_point_of_a_band_rests_on_all_seeds():
    steps = [250, 500, 750, 1000]
    band = band_of([curve(steps, x=[1, 2, np.nan, 4]), curve(steps, x=[np.nan, 4, 6, 8])], "x", 1000)
    assert band.steps.tolist() == [500, 750, 1000]
    assert band.mean.tolist() == [3, 4, 6]
    assert band.error == pytest.approx([1, 2, 2])


def test_a_long_curve_is_averaged_into_a_hundred_points():
    steps = np.arange(1, 501) * 4000
    band = band_of([curve(steps, x=steps / 4000)], "x", 2_000_000)
    assert band.mean.tolist() == list(range(3, 501, 5))
    assert band.steps == pytest.approx(band.mean * 4000)
    assert np.isnan(band.error).all()
    assert band_of([curve(steps, x=steps * np.nan)], "x", 2_000_000) is None


def test_late_values_are_of_the_last_fifth():
    late = curve(
        [80, 90, 100],
        loss=[9, 1, 2],
        bin_frequency_0=[0, 0.9, 0.1],
        bin_accuracy_0=[np.nan, 1, 0],
        bin_frequency_1=[0, 0.1, 0.9],
        bin_accuracy_1=[np.nan, 0.5, 0.5],
        bin_frequency_2=[1, 0, 0],
    )
    assert late_means([late], "loss").tolist() == [1.5]
    frequency, accuracy = bin_statistics([late], 3)
    assert frequency == pytest.approx([0.5, 0.5, 0])
    assert accuracy == pytest.approx([0.9, 0.5, np.nan], nan_ok=True)


def test_methods_share_one_projection():
    wide, tall = np.array([[3.0, 0, 5], [-3, 0, 5]]), np.array([[0, 1.0, 5], [0, -1, 5]])
    (first, second), shares = project([wide, tall])
    assert np.abs(first).tolist() == [[3, 0], [3, 0]]
    assert np.abs(second).tolist() == [[0, 1], [0, 1]]
    assert shares == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((13.9, -0.04, 27.8), "13.90 [-0.04, 27.80]"),
        ((13.9, 0.004, 27.8), "13.900 [0.004, 27.800]"),
        ((13.9, -1e-12, 27.8), "13.9 [0.0, 27.8]"),
        ((13.9, 0, 27.8), "13.9 [0.0, 27.8]"),
    ],
)
def test_an_interval_shows_on_which_side_of_zero_it_ends(numbers, text):
    assert with_interval(*numbers) == text


@pytest.mark.parametrize(("value", "text"), [(1234.5, "1230"), (-1.2345e9, "-1.23×10⁹"), (-0.0, "0"), (0.5, "0.5")])
def test_significant_digits(value, text):
    assert significant(value, 3) == text
