"""Scoring a trial by the mean of its last few evaluations."""

import io

import pytest
from rich.console import Console

import robust_rllib
from robust_rllib.errors import InputError
from robust_rllib.reporting.writer import build_report
from robust_rllib.runner.tables import print_results
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan

STUDY = """
seeds: 2
base: {env: CartPole-v1, env_steps: 4000, algorithm: {type: dqn}, evaluation: {every: 1000}}
axes: {method: {lucky: {}, steady: {corrector: {type: re}}}}
report: {last_evaluations: 3}
"""
#: At each 1,000 steps. The last is also the final evaluation, and seed 1 adds 6 to each.
EVALUATIONS = {"lucky": [999, 10, 20, 300], "steady": [0, 200, 200, 200]}


def evaluations(trial):
    return [value + 6 * trial.seed for value in EVALUATIONS[trial.labels["method"]]]


@pytest.fixture
def plan(fill, write, tmp_path):
    plan = fill(tmp_path, write(STUDY), lambda trial: evaluations(trial)[-1], curves=False)
    for trial in plan.trials:
        rows = [{"env_steps": 1000 * at, "evaluation_return": each} for at, each in enumerate(evaluations(trial), 1)]
        plan.store.write_curve(trial.id, [*rows[:3], {"env_steps": 3500}, rows[3]])
    return plan


def test_the_report_ranks_by_the_mean_and_says_so_wherever_it_shows_one(plan):
    report = build_report(plan)
    assert report.findings[0].verdict == "steady is ahead."
    assert report.tables[0].rows == [["lucky", "113 ± 3 (2)"], ["steady", "203 ± 3 (2)"]]  # (10 + 20 + 300) / 3 + 3
    (aggregates,) = (table for table in report.tables if table.name == "aggregates")
    assert [row["mean"] for row in aggregates.data] == [113, 203]
    for text in (report.setup, aggregates.caption, aggregates.data[0]["report.setup"], report.tables[0].caption):
        assert "the mean of the last 3 evaluations" in text
    assert report.best_trials[0].endswith("seed 1 of steady, whose last policy scored 206.")
    assert not [note for note in report.caveats if "evaluations" in note]


def test_the_terminal_and_the_data_frame_agree_with_it(plan, write, tmp_path):
    print_results(Console(file=(printed := io.StringIO()), width=200), plan)
    assert all(text in printed.getvalue() for text in ("113 ± 3", "The return is the mean of the last 3 evaluations"))
    first = robust_rllib.load_results(write(STUDY), tmp_path).trials.iloc[0]
    assert first[["return", "return.evaluations", "return.last_policy"]].tolist() == [110, 3, 300]


def test_the_same_trials_give_their_last_policys_score_without_it(plan, write):
    last = Plan(load_experiment(str(write(STUDY)), sets=["report.last_evaluations=1"]), plan.store)
    assert [last.value_of(last.records[trial.id], "return") for trial in last.trials] == [300, 306, 200, 206]


def test_a_trial_with_too_few_is_declared(plan, write, tmp_path):
    plan.store.files.write(f"curves/{plan.trials[0].id}.parquet", b"cut short")
    with pytest.warns(UserWarning, match="1 of 4 finished trials had fewer than 3 evaluations"):
        trials = robust_rllib.load_results(write(STUDY), tmp_path).trials
    assert trials["return.evaluations"].tolist() == [1, 3, 3, 3]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("{every: 1000}", "{}", "at most 1 of them. Set evaluation.every to 1,333 or less"),
        ("{every: 1000}", "{every: 2000}", "at most 2 of them"),
        ("evaluations: 3", "evaluations: 0", "greater than or equal to 1"),
        ("seeds: 2", "seeds: 2\nsearch: {space: {algorithm.lr: {grid: [0.1, 0.2]}}}", "search.objective"),
    ],
)
def test_it_is_refused_where_it_could_not_take_effect(write, old, new, problem):
    with pytest.raises(InputError, match=rf"line \d: report.last_evaluations: .*{problem}"):
        load_experiment(str(write(STUDY.replace(old, new))))
