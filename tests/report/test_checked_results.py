"""How the answers to a budget of checks are counted, pooled over seeds and ranked."""

from pathlib import Path

import numpy as np
import pytest

from robust_rllib.api.trained_trial import find_trial
from robust_rllib.reporting import checks, diagnoses
from robust_rllib.reporting.text import mean_of_estimates
from robust_rllib.reporting.writer import write_report
from robust_rllib.rewards.checks.questions import NEW, Episode, Question, Round
from robust_rllib.store.answered import use_of
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Checks, Diagnosis, TrustedUse

STUDY = """\
seeds: 2
base: {env: CartPole-v1, env_steps: 1000, algorithm: {type: ppo}, trusted: {budget: 100, per: episode}}
axes:
  method:
    measured: {}
    corrected: {corrector: {type: auto}}
"""


def question(number, readings, step=None, terminated=True):
    count = len(readings)
    episode = Episode(np.zeros((count + 1, 1)), np.zeros((count, 1)), np.array(readings), np.arange(count), terminated)
    return Question(f"1-{number}", episode, step, NEW)


def test_what_the_answers_show_is_counted_by_hand():
    questions = (
        question(1, [0, 1.0]),  # a false ending
        question(2, [1.0, 0], step=0),  # too high, and not the ending
        question(3, [0, 1.0], terminated=False),  # too high, and cut by a time limit
        question(4, [0, 0.0]),  # too low
        question(5, [0.1, 0.2]),  # right, but for rounding
        question(6, [np.nan, 0]),  # it has no reading to differ from
        question(7, [1.0]),
        question(8, [1.0]),
        question(9, [1.0, 1.0]),  # too high, but its ending was paid like any other step
    )
    answers = {"1-1": 0, "1-2": 0, "1-3": 0, "1-4": 1, "1-5": 0.3, "1-6": 1, "1-7": None, "1-9": 1, "2-1": 5}
    trained = Checks(corrects=True, learnt={"1-1": 0, "1-2": 1, "1-8": 1}, answers={})
    use = use_of(trained, [Round("1", 10, questions, None)], answers)
    shown = use.checks
    assert (use.count, use.differing, shown.overpaid, shown.overpaid_endings) == (3, 5, 4, 1)
    assert (shown.answered, shown.unanswered, shown.changed, shown.late) == (7, 1, 2, 5)
    assert not (shown.is_rate or shown.estimate or use.estimate) and "2-1" not in shown.answers


def test_the_seeds_intervals_are_pooled_side_by_side():
    assert mean_of_estimates([(1, 0.7, 1), (0.8, 0.4, 0.9)]) == pytest.approx((0.9, 0.9 - 0.25, 0.9 + 0.05))


def spent(rate, **keys):
    estimate = None if rate is None else (rate, rate / 2, (1 + rate) / 2)
    keys = {"answered": 100, "final_asked": 25, "final_answered": 25, "overpaid": 40, "is_rate": True} | keys
    return TrustedUse(count=100, differing=40, checks=Checks(corrects=True, estimate=estimate, **keys))


@pytest.fixture
def checked(fill, write, tmp_path):
    """The policy that only measures has the higher return by the readings."""

    def with_uses(measured, corrected, study=STUDY):
        plan = fill(tmp_path / "results", write(study), lambda trial: 1 if trial.setting.corrector else 9)
        for record in plan.records.values():
            plan.store.finish(record.model_copy(update={"trusted": corrected if record.score == 1 else measured}))
        return Plan(plan.experiment, plan.store)

    return with_uses


def test_checks_that_contradict_the_readings_rank_by_the_final_policy(checked):
    plan = checked(spent(0, alarm="The <b>readings</b> rose."), spent(0.9))
    page, report = write_report(plan)
    assert report.findings[0].verdict.startswith("corrected scores highest") and "final true return" in report.setup
    assert "last fifth" not in report.setup and "estimated true return" not in Path(page).read_text()
    assert "corrected has a success rate of 90% [58%, 94%], from 50 checks." in report.findings[1].details
    assert len(report.alarms) == 2 and "The &lt;b&gt;readings" in Path(page).read_text()
    chosen = find_trial(str(plan.experiment.source.path), plan.store, None, (), ())
    assert chosen.record.score == 1 and "The final policy has a success rate of 90% [45%, 95%]" in chosen.description


@pytest.mark.parametrize(
    ("other", "obstacle"),
    [
        (spent(None, final_answered=3, unanswered=22), "answer them with `robust-rllib review`"),
        (spent(None, final_answered=3, final_skipped=22), "too few checks"),
        (TrustedUse(count=9, differing=0, estimate=(5, 4, 6)), "others of the last fifth of training"),
    ],
)
def test_nothing_is_ranked_without_estimates_of_one_kind(checked, other, obstacle):
    verdict = write_report(checked(other, spent(0.9)))[1].findings[0].verdict
    assert verdict.startswith("There is no verdict") and obstacle in verdict


def test_a_search_for_the_estimated_return_takes_the_final_policy_s(checked):
    search = "search: {objective: estimated_return, space: {corrector: {grid: [null, {type: auto}]}}}\n"
    agreeing = [spent(rate).model_copy(update={"differing": 0}) for rate in (0.2, 0.9)]
    plan = checked(*agreeing, STUDY.partition("axes")[0] + search)
    assert [entry.mean for entry in plan.rankings()[0]] == [0.9, 0.2]
    assert "by its final true return" in " ".join(write_report(plan)[1].findings[0].details)


def test_an_estimate_says_which_seeds_it_lacks(checked):
    records = list(checked(spent(None, final_answered=0), spent(0.9)).records.values())
    assert checks.final_words(records).endswith("(2 of 4 seeds), from 50 checks; 50 questions about it are still open")


def test_seeds_that_differ_by_more_than_the_interval_show_their_range(checked):
    records = list(checked(spent(0), spent(1)).records.values())
    assert checks.final_figures(records) == "50% [32%, 68%] (seeds range from 0% to 100%)"


def test_checks_that_corrected_nothing_say_what_would(checked):
    records = list(checked(*[spent(0, is_rate=False)] * 2).records.values())
    assert checks.checks_found(records).endswith("true rewards with trusted.info or trusted.rate.")


def test_seeds_that_chose_differently_are_each_counted(checked):
    found = [Diagnosis(noise="Spikes.", method="MRC is used.", noise_rate=rate) for rate in (0.1, 0.2, 0.3)]
    found.append(Diagnosis(noise="None.", method="Nothing is.", noise_rate=0.9))
    records = checked(None, None).records.values()
    records = [record.model_copy(update={"diagnosis": each}) for record, each in zip(records, found, strict=True)]
    assert diagnoses.noise_found(records) == "In 3 of the 4 seeds: Spikes. About 20.0% of the readings are off."
    assert diagnoses.methods_used(records) == ("In 3 of the 4 seeds: MRC is used. In 1 of the 4 seeds: Nothing is.")


@pytest.mark.parametrize(("scatter", "text"), [(6.25e-5, "6.25×10⁻⁵"), (1234, "1234")])
def test_a_scatter_is_written_as_a_journal_prints_it(checked, scatter, text):
    record, *_ = checked(None, None).records.values()
    record = record.model_copy(update={"diagnosis": Diagnosis(noise="Noise.", method="None.", scatter=scatter)})
    assert diagnoses.noise_found([record]).endswith(f"about {text}.")
