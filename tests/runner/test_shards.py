"""Dividing a grid with --shard. tests/cluster/test_slurm.py runs the shards."""

import threading

import pytest
from command import in_this_process
from hypothesis import given
from hypothesis import strategies as st

from robust_rllib.runner.cost import guessed_seconds
from robust_rllib.runner.shards import Shard
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.files import Files
from robust_rllib.store.turns import do_for_all, turn

STUDY = "seeds: 2\nbase: {env: CartPole-v1, env_steps: 1000, algorithm: {type: ppo}}\n"


def trials_of(budgets, seeds=1, **keys):
    settings = (
        Setting(env="CartPole-v1", env_steps=1000 * each, algorithm={"type": "ppo"}, **keys) for each in budgets
    )
    return [Trial(setting, seed, {}) for setting in settings for seed in range(seeds)]


def test_the_dearest_go_first_to_the_shard_that_has_least():
    trials = trials_of([100, 200, 300, 400, 500])
    shards = [Shard(index, 2).ids(trials) for index in range(2)]
    assert [[each.setting.env_steps // 1000 for each in trials if each.id in ids] for ids in shards] == [
        [100, 200, 500],
        [300, 400],
    ]


@given(st.sets(st.integers(1, 500), min_size=1, max_size=6), st.integers(1, 4), st.integers(1, 7), st.randoms())
def test_shards_are_disjoint_cover_the_grid_and_cost_about_the_same(budgets, seeds, count, random):
    trials = trials_of(budgets, seeds)
    shards = [Shard(index, count).ids(random.sample(trials, len(trials))) for index in range(count)]
    assert sorted(key for ids in shards for key in ids) == sorted(trial.id for trial in trials)
    costs = {trial.id: guessed_seconds(trial.setting) for trial in trials}
    loads = [sum(map(costs.get, ids)) for ids in shards]
    assert max(loads) - min(loads) <= max(costs.values()) + 1e-9


def test_a_redo_keeps_a_trial_with_its_source():
    [source] = trials_of([1])
    trials = [source, *trials_of([2], start_from=source.id[:8])]
    assert [len(Shard(index, 2).ids(trials, with_sources=True)) for index in range(2)] == [2, 0]


@pytest.mark.parametrize(
    ("shard", "more", "message"),
    [
        ("2/2", "", "shards count from 0. Give 0/2 to 1/2"),
        ("/4", "", "Give I/N"),
        ("0/0", "", "Give I/N"),
        ("0/2", "search: {method: optuna, candidates: 2, space: {algorithm.lr: {grid: [0.1]}}}", "cannot divide"),
    ],
)
def test_what_cannot_be_divided_is_refused(write, capsys, tmp_path, shard, more, message):
    status, output = in_this_process(capsys, "run", write(STUDY + more), "--shard", shard, "--storage", tmp_path / "s")
    assert status == 2 and message in output


def test_one_process_has_the_turn_and_publishes_for_those_that_wait(tmp_path):
    files, done = Files(str(tmp_path)), []
    waiting = [
        threading.Thread(target=do_for_all, args=(files, "task", lambda: not done.append(1), bool)) for _ in range(3)
    ]
    with turn(files, "publishing", bool) as first:
        assert first
        for thread in waiting:
            thread.start()
        while len(files.names("running", r"task-\w+")) < 3:
            assert not done
    for thread in waiting:
        thread.join()
    assert done == [1] and not files.names("running")
