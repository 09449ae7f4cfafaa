"""Optuna's points when there are many cores."""

import math

import optuna
import pytest
from ray import tune

from robust_rllib.runner.optuna_search import PacedOptuna


def search(candidates, cores, objective, earlier=()):
    """Asks whenever a core is free, as Tune does. Returns the points, and the most that ran at once."""
    searcher = PacedOptuna(candidates, list(earlier))
    searcher.set_search_properties("objective", "max", {"x": tune.uniform(0, 1)})
    points, running, most = [], [], 0
    while len(points) < candidates or running:
        while len(points) < candidates and len(running) < cores and (point := searcher.suggest(str(len(points)))):
            running.append(len(points))
            points.append(point["x"])
        most, ended = max(most, len(running)), running.pop(0)
        searcher.on_trial_complete(str(ended), {"objective": objective(points[ended])})
    return points, most


@pytest.mark.parametrize(("candidates", "cores", "random"), [(20, 1, 10), (20, 10, 10), (60, 500, 10), (8, 10, 4)])
def test_more_cores_bring_no_more_random_points(monkeypatch, candidates, cores, random):
    drawn, sample = [], optuna.samplers.RandomSampler.sample_independent
    monkeypatch.setattr(
        optuna.samplers.RandomSampler, "sample_independent", lambda *given: drawn.append(1) or sample(*given)
    )
    points, most = search(candidates, cores, lambda x: -abs(x - 0.3))
    assert len(drawn) == random
    assert len(set(points)) == candidates
    assert most >= min(cores, random)


def test_candidates_that_fail_do_not_hold_the_search_up():
    assert len(search(20, 10, lambda x: math.nan)[0]) == 20


def test_earlier_points_are_not_held_back():
    earlier = [{"x": index / 20} for index in range(15)]
    points, most = search(20, 100, lambda x: x, earlier)
    assert (points[:15], most) == ([each["x"] for each in earlier], 15)
