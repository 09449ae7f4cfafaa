"""A schedule is a value like any other: in grids, options, labels, searches, MLflow and the report."""

import csv
import json

import pytest
from trials import train

from robust_rllib.runner.winner import store_winner
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store
from robust_rllib.tracking.run_data import parameters

BASE = "seeds: 2\nbase:\n  env: CartPole-v1\n  env_steps: 800\n  algorithm: {type: ppo, train_batch_size: 400}\n"
FALLING, LABEL = "[[0, 3e-4], [400, 0]]", "[[0, 0.0003], [400, 0]]"
VALUES = f"{{grid: [1e-3, {FALLING}]}}"


def test_a_files_schedule_reaches_the_learner(write, tmp_path, ray_session):
    """It is at 0 by the second batch, so that one leaves the policy as it is."""
    store, path = Store(str(tmp_path)), write(BASE.replace("400}", f"400, lr: {FALLING}}}"))
    one, two = (load_experiment(path, sets=[f"env_steps={steps}"]).cells[0].trials([0])[0] for steps in (400, 800))
    first, second = (store.arrays("networks", train(trial, store).id) for trial in (one, two))
    assert (first["actor.0.weight"] == second["actor.0.weight"]).all()
    assert (first["value.0.weight"] != second["value.0.weight"]).any()


def test_it_has_one_id_however_it_is_typed(write):
    typed = [FALLING, "[[0,3e-4],[400,0]]", "[[0, 0.0003], [4e2, 0.0]]"]
    cells = [load_experiment(write(BASE), sets=[f"algorithm.lr={text}"]).cells[0] for text in typed]
    cells += load_experiment(write(BASE), sets=[f"algorithm.lr={VALUES}"], only=[f"lr={LABEL}"]).cells
    assert len(cells) == 4 and len({cell.setting.identity for cell in cells}) == 1


def test_a_sweep_labels_it_in_the_report_and_in_mlflow(write, fill, command, tmp_path):
    path = write(BASE.replace("400}", f"400, lr: {VALUES}}}"))
    plan = fill(tmp_path / "store", path, lambda trial: 10 + trial.seed)
    assert command("report", path, "--storage", tmp_path / "store")[0] == 0
    rows = csv.DictReader((tmp_path / "store/reports/study/trials.csv").read_text().splitlines())
    assert {row["algorithm.lr"] for row in rows} == {"0.001", LABEL}
    assert json.loads(parameters(plan.store.members("study")[-1])["algorithm.lr"]) == [[0, 3e-4], [400, 0]]


@pytest.mark.parametrize(("more", "figure"), [("", "search"), (", algorithm.gamma: {grid: [0.9, 1]}", "heat-map")])
def test_a_search_draws_it_and_confirms_it(write, fill, command, tmp_path, more, figure):
    path = write(BASE + f"search: {{space: {{algorithm.lr: {VALUES}{more}}}}}")
    plan = fill(tmp_path / "store", path, lambda trial: 20 if isinstance(trial.setting.algorithm.lr, tuple) else 10)
    assert command("report", path, "--storage", tmp_path / "store")[0] == 0
    assert (tmp_path / f"store/reports/study/figures/{figure}.png").exists()
    assert store_winner(plan).cells[0].setting.algorithm.lr == ((0, 3e-4), (400, 0))
