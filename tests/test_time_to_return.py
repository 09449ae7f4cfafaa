import math
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.time_to_return import tables
from benchmarks.time_to_return.stopwatch import Stopwatch
from benchmarks.time_to_return.tasks import TASKS
from benchmarks.time_to_return.times import CAP, OURS, SEEDS, Times, race


def scripted(seconds, ran):
    def train(learner, task, seed, start):
        ran.append((learner, seed))
        reached = seconds[learner][seed] <= start.args[2]
        return SimpleNamespace(seconds=seconds[learner][seed] if reached else None, steps=1, kept=None, least_kept=None)

    return train


def test_the_quickest_peer_is_found_a_failure_counts_at_the_cap_and_nothing_runs_twice(tmp_path):
    seconds = {"lucky": [1, 1, 1, 1, math.inf], "steady": [9] * 5, "slow": [50] * 5, OURS: [3] * 5}
    times, ran = Times(tmp_path / "times.csv"), []
    race(times, scripted(seconds, ran), "CartPole", ["lucky", "steady", "slow"])
    for seed in SEEDS:
        times.measure(scripted(seconds, ran), "CartPole", OURS, seed)
    assert times.mean("CartPole", "lucky") == (4 + CAP) / 5
    assert ("slow", 1) not in ran

    again, ran = Times(tmp_path / "times.csv"), []
    race(again, scripted(seconds, ran), "CartPole", ["lucky", "steady", "slow"])
    assert not ran
    assert tables.against_peers(again)[1][3:7] == ["3.0", "steady", "9.0", "0.33"]


def test_the_stopwatch_runs_on_to_twice_the_steps_and_notes_what_is_lost():
    def balance(rows):
        return (rows @ [0.1, 0.5, 10, 2] > 0).astype(int)

    def push(rows):
        return np.zeros(len(rows), int)

    watch = Stopwatch(TASKS["CartPole"], 0, math.inf, runs_on=True)
    for steps, act in (1000, push), (2000, balance), (3000, push), (4000, balance):
        assert not watch.is_over
        watch.look(steps, act)
    assert (watch.is_over, watch.steps, watch.kept) == (True, 2000, 1)
    assert watch.least_kept == pytest.approx((9.4 - 22) / (500 - 22), abs=0.003)
