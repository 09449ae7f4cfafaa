"""Searches, end to end, each interrupted once."""

import signal

import pytest
from command import cli, interrupt, trial_runs

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.store import Store

BASE = """\
seeds: 2
base:
  env: "toys:Aim-v0"
  env_steps: 4000
  evaluation: {episodes: 5}
  algorithm: {type: ader, gamma: 0, hidden: [16], warmup_steps: 100, train_every: 100, gradient_steps: 10}
"""
GRID = "search: {space: {algorithm.lr: {grid: [1e-7, 1e-2, 1e-6]}}, confirm_seeds: 2}"
OPTUNA = """\
search:
  method: optuna
  candidates: 8
  confirm_seeds: 2
  space: {algorithm.lr: {log_uniform: [1e-5, 1e-1]}, algorithm.kappa: {integer: [1, 3]}}
  early_stopping: {grace_steps: 1000}
"""


@pytest.mark.parametrize("search", [GRID, OPTUNA], ids=["grid", "optuna"])
@pytest.mark.slow
def test_a_search_runs_to_a_confirmed_winner(write, tmp_path, search):
    path, store = write(BASE + search), Store(str(tmp_path))
    experiment, run = load_experiment(path), ["run", path, "--storage", tmp_path]
    status, _ = interrupt(run, store.finished_ids, signal.SIGTERM)
    assert status == 1
    assert not store.files.names("winners")
    early = Plan(experiment, store)

    result = cli(*run)
    assert (result.returncode, result.stderr) == (0, "")
    plan = Plan(experiment, store)
    assert early.records.items() <= plan.records.items()
    assert early.ids <= plan.ids
    assert not plan.missing

    [ranking] = plan.rankings()
    assert ranking[0].mean == max(sum(r.score for r in plan.records_of(entry.candidate)) / 2 for entry in ranking)
    confirmation = Plan(load_experiment(store.files.path("winners/study-winner.yaml")), store)
    assert confirmation.cells[0].setting == ranking[0].candidate.setting
    assert sorted(record.seed for record in confirmation.records.values()) == [2, 3]
    assert [run.info.status for run in trial_runs(tmp_path, "study-winner")[1]] == ["FINISHED"] * 2

    statuses = sorted((run.data.tags["trial_id"], run.info.status) for run in trial_runs(tmp_path, "study")[1])
    assert statuses == sorted((key, "KILLED" if key in plan.stopped else "FINISHED") for key in plan.ids)
    if search == GRID:
        assert ranking[0].candidate.labels == {"algorithm.lr": 1e-2}
    else:
        assert len(store.candidates(search_id(experiment, experiment.cells[0]))) == len(plan.cells) == 8
        assert plan.stopped
        assert plan.stopped.isdisjoint(store.finished_ids())
        assert len(ranking) == 8 - len(plan.stopped) // 2


@pytest.mark.slow
def test_redo_judges_a_searchs_candidates_again(write, tmp_path):
    """The edit reverses the ranking, so a candidate that was stopped early must now win."""
    corrector = """\
import numpy, toys
class Constant(toys.Zeros):
    def __init__(self, level):
        self.level = {sign}level
    def correct(self, batch):
        return numpy.full(len(batch), self.level)
"""
    path = write("""\
seeds: 2
resources: {max_concurrent_trials: 1}
base:
  env: "toys:Aim-v0"
  env_steps: 80
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 40, policy_steps: 1, value_steps: 1}
  corrector: {type: "constant:Constant"}
search:
  method: optuna
  objective: corrected_return
  candidates: 4
  confirm_seeds: 2
  space: {corrector.level: {uniform: [0, 1]}}
  early_stopping: {grace_steps: 40}
""")
    store, run = Store(str(tmp_path / "results")), ["run", path, "--storage", tmp_path / "results"]
    write(corrector.format(sign=""), "constant.py")
    assert cli(*run).returncode == 0
    before = Plan(load_experiment(path), store)
    lowest = min(before.cells, key=lambda cell: cell.labels["corrector.level"])
    assert not before.records_of(lowest)

    write(corrector.format(sign="-"), "constant.py")
    assert "Outdated: " in cli("report", *run[1:]).stdout
    result = cli(*run, "--redo", "outdated")
    assert result.returncode == 0, result.stdout
    after = Plan(load_experiment(path), store)
    assert (after.ids, after.outdated) == (before.ids, {})
    assert after.rankings()[0][0].candidate.labels == lowest.labels
    assert "utdated" not in cli("report", *run[1:]).stdout
