"""`run` and `plan` with a budget of checks that a simulated person answers."""

import json
import re
import shlex

import pytest
from command import cli, in_this_process, trial_runs
from lure import answer_open_questions, truth
from trials import advance

from robust_rllib import load_results
from robust_rllib.errors import InputError
from robust_rllib.runner.actors import TrialUpdate
from robust_rllib.runner.scheduler import Scheduler
from robust_rllib.runner.study import RunCommand
from robust_rllib.runner.trainer import Trainer
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.checks import CheckStore
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror

STUDY = """\
seeds: 1
base:
  env: lure:Lure-v0
  env_steps: 4000
  algorithm: {type: ppo, hidden: [16], train_batch_size: 400, policy_steps: 10, value_steps: 10, lr: 0.01, gamma: 0.9}
  corrector: {type: "checks"}
  trusted: {budget: 40, per: episode, rounds: 2}
"""
SEARCH = "search: {space: {algorithm.lr: {grid: [0.01, 0.02]}}, confirm_seeds: 2}\n"


class Study:
    """Its commands run in this process, and so do its trials, which the real scheduler hands out."""

    def __init__(self, path, storage, capsys):
        self.path, self.storage, self._capsys = path, storage, capsys
        self.store, self.after_a_pass, self.rays = Store(str(storage)), lambda: None, 0

    def __call__(self, verb, *options):
        return in_this_process(self._capsys, verb, self.path, "--storage", self.storage, *options)

    @property
    def plan(self):
        return Plan(load_experiment(self.path), self.store)

    def answer(self):
        return sum(answer_open_questions(self.store, each) for each in self.store.files.folders("checks"))


@pytest.fixture
def study(write, tmp_path, capsys, monkeypatch, ray_session):
    def make(text):
        made = Study(write(text), tmp_path / "my results", capsys)

        def start_ray(_):
            made.rays += 1

        def fit(scheduler, actor, space, callback, given):
            for trial in given["trials"]:
                outcome = advance(trial, scheduler.store, redo=scheduler.redo)
                kind = "record" if isinstance(outcome, Record) else "waiting"
                scheduler.pass_on(trial, TrialUpdate(trial.id, outcome.env_steps, **{kind: outcome}))
            made.after_a_pass()

        monkeypatch.setattr(Trainer, "_start_ray", start_ray)
        monkeypatch.setattr(Scheduler, "fit", fit)
        return made

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(RunCommand, "_publish", lambda *_: None)
    monkeypatch.setattr(BackgroundMirror, "_pass", lambda *_: None)
    return make


def test_run_says_what_waits_for_what_and_starts_no_ray_to_find_that_out(study):
    own = study(STUDY)
    status, output = own("run", "--seeds", 2)
    assert status == 3 and "FAILED" not in output and "not finished" not in output
    plan = Plan(load_experiment(own.path, seeds=2), own.store)
    for trial in plan.trials:
        step, count = own.store.checkpoints(trial.id).steps()[-1], plan.open_questions[trial.id]
        assert f"{trial.title} waits at step {step:,} for {count} answers." in output
    command = f"To answer: robust-rllib review {shlex.quote(own.path)} --seeds 2 --storage 'my results'"
    assert command in output

    status, output = own("run", "--seeds", 2)
    assert (status, own.rays) == (3, 1) and "2 waiting for answers, 0 to run" in output and command in output
    assert command in own("plan", "--seeds", 2)[1] and command in own("report", "--seeds", 2)[1]
    counts = json.loads(own("plan", "--json")[1])
    assert (counts["remaining"], counts["waiting"], counts["failed"]) == (1, 1, 0)
    assert counts["open_questions"] == plan.open_questions[plan.trials[0].id] > 0


def test_answers_that_come_while_other_trials_train_are_taken_up(study):
    own = study(STUDY)
    own("run")
    own.after_a_pass = own.answer
    status, output = own("run", "--seeds", 2)
    assert status == 0 and "1 waiting for answers, 1 to run" in output and "[2/2]" in output
    final = int(re.search(r"is trained, and waits for (\d+) answers about its final policy", output)[1])
    assert "final success rate" in output and f"from {2 * final} checks" in output and "To answer" not in output


def test_a_redo_waits_too_and_asks_nothing_twice(study):
    own = study(STUDY)
    own.after_a_pass = own.answer
    own("run")
    own.after_a_pass, (before,) = lambda: None, own.plan.records.values()
    checks = CheckStore(own.store.files, before.id)
    question = checks.round("1").questions[0]
    checks.reopen(question.id)
    assert "an answer that its training used has been changed" in own("run")[1]
    for _ in range(2):
        status, output = own("run", "--redo", "outdated")
        assert (status, own.rays) == (3, 2) and " for 1 answer." in output
    checks.answer(question.id, truth(question), "day")
    assert own("run", "--redo", "outdated")[0] == 0
    (after,) = own.plan.records.values()
    assert after.finished_at > before.finished_at and after.checks == before.checks


def test_without_rounds_a_trial_finishes_and_later_answers_show_everywhere(study):
    own = study(STUDY.replace(", rounds: 2", "").replace('  corrector: {type: "checks"}\n', ""))
    status, output = own("run")
    assert status == 0 and "40 questions are open" in output and "no estimate yet" in output
    assert "will only measure" in output and "provisional, since 1 trial is awaiting answers" in output
    own.answer()
    status, output = own("run")
    assert (status, own.rays) == (0, 1) and "ALARM for seed=0" in output and "add `corrector: {type: auto}`" in output
    assert "The final policy has a success rate of 0% [0%, " in output
    assert own("report")[1].startswith("ALARM") and "ALARM" in own("export")[1]
    page = (own.storage / "reports/study/index.html").read_text()
    assert page.index('role="alert">ALARM') < page.index("a success rate of 0%") < page.index("<main>")
    with pytest.warns(UserWarning):
        row = load_results(own.path, own.storage).trials.iloc[0]
    assert (row["trusted.count"], row["trusted.final_return"], row["return"]) == (40, 0, 1)
    assert "trusted.estimated_return" not in row


def test_a_grid_search_names_no_winner_while_questions_are_open(study):
    own = study(STUDY.replace("seeds: 1", "seeds: 2").replace(", rounds: 2", "").replace("4000", "1200") + SEARCH)
    status, output = own("run")
    assert status == 3 and "chooses its winner once" in output and not (own.storage / "winners").exists()
    own.answer()
    status, output = own("run")
    assert status == 0 and "best candidates by final true return" in output
    assert "robust-rllib review " in output.partition("Winner:")[2]


@pytest.mark.parametrize(
    ("search", "keys", "problem"),
    [
        ("method: optuna, candidates: 4", "", "cannot wait for a person"),
        (
            "method: optuna, candidates: 4, objective: estimated_return, early_stopping: {grace_steps: 800}",
            "  true_reward: success\n",
            "cannot be judged sooner",
        ),
    ],
)
def test_searches_that_cannot_work_are_refused(write, search, keys, problem):
    text = STUDY.replace("seeds: 1", "seeds: 2") + keys + SEARCH.replace("confirm_seeds: 2", search)
    with pytest.raises(InputError, match=f"line .*{problem}"):
        load_experiment(write(text))


@pytest.mark.slow
def test_the_real_run_waits_resumes_and_keeps_mlflow_up_to_date(write, tmp_path):
    path, storage = write(STUDY.replace("rounds: 2", "rounds: 1")), tmp_path / "results"
    store = Store(str(storage))
    (trial,) = Plan(load_experiment(path), store).trials
    waited = cli("run", path, "--storage", storage)
    assert waited.returncode == 3 and not store.failure(trial.id), waited.stdout + waited.stderr
    answer_open_questions(store, trial.id)
    assert cli("run", path, "--storage", storage).returncode == 0
    (run,) = trial_runs(storage, "study")[1]
    assert "awaiting answers" in run.data.tags["marks"] and "final_true_return" not in run.data.metrics

    checks = f"from {answer_open_questions(store, trial.id)} checks"
    assert checks in cli("run", path, "--storage", storage).stdout
    assert checks in (storage / "reports/study/index.html").read_text()
    (run,) = trial_runs(storage, "study")[1]
    assert run.data.metrics["final_true_return"] == store.record(trial.id).final_true_return
    assert "40 trusted rewards" in run.data.tags["marks"] and "awaiting" not in run.data.tags["marks"]
