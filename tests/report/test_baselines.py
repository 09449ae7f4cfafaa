"""A search beside fixed baselines, and results that a search or a changed key would otherwise misrepresent."""

import pytest

from robust_rllib import InputError, load_results, plan, report
from robust_rllib.runner.winner import store_winner
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

OWN = """\
from robust_rllib import Corrector


class Own(Corrector):
    def __init__(self, k=15):
        self.k = k

    def update(self, fresh):
        return {}

    def correct(self, batch):
        return batch.rewards
"""
BASE = "base: {env: CartPole-v1, env_steps: 1000, reward_range: [0, 1], algorithm: {type: ppo}}\n"
METHODS = """\
axes:
  method:
    PPO: {}
    DRC: {corrector: {type: drc, bins: 2}}
    own: {corrector: {type: "tuned_part:Own"}}
report: {compare: method, baseline: PPO}
"""
SEARCH = "search: {space: {corrector.k: {grid: [5, 25]}}, confirm_seeds: 3}\n"
ONE_FILE = f"seeds: 2\n{BASE}{METHODS}{SEARCH}"
ALONE = f"seeds: 2\n{BASE.replace('algorithm', 'corrector: {type: tuned_part:Own}, algorithm')}{SEARCH}"


def score(trial):
    """The winner, 25, was lucky on the search's seeds."""
    k = getattr(trial.setting.corrector, "k", 0)
    return trial.seed + (100 if k == 25 and trial.seed < 2 else 10 + k / 5)


@pytest.fixture
def search(fill, write, tmp_path, monkeypatch):
    """As `run` would do it. Returns the file's path."""
    monkeypatch.chdir(tmp_path)
    write(OWN, "tuned_part.py")

    def run(text, name="study.yaml"):
        winner = store_winner(fill("results", path := write(text, name), score, curves=False))
        fill("results", f"results/winners/{winner.name}.yaml", score, curves=False)
        return path

    return run


def test_only_the_cells_that_have_a_key_are_tuned(write, tmp_path):
    write(OWN, "tuned_part.py")
    state = Plan(load_experiment(path := write(ONE_FILE)), Store(str(tmp_path / "results")))
    assert [cell.labels for cell in state.cells] == [{"method": "own", "corrector.k": k} for k in (5, 25)]
    assert [cell.labels["method"] for cell in state.baselines] == ["PPO", "DRC"]
    shown = repr(plan(path, tmp_path / "results"))
    assert "Fixed: PPO and DRC" in shown and "confirmation has 9 more trials" in shown


@pytest.mark.parametrize(
    ("space", "tuned"),
    [
        ("{algorithm.lr: {grid: [0.1, 0.01]}}", {"PPO", "DRC", "own"}),
        ("{algorithm.lr: {grid: [0.1, 0.01]}}, only: {method: own}", {"own"}),
        ("{corrector.bins: {grid: [2, 3], only: {method: DRC}}}", {"DRC"}),
    ],
)
def test_only_says_which_cells_to_tune(write, tmp_path, space, tuned):
    loaded = load_experiment(write(ONE_FILE.replace("{corrector.k: {grid: [5, 25]}}", space)))
    assert {cell.labels["method"] for cell in Plan(loaded, Store(str(tmp_path / "results"))).cells} == tuned


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("corrector.k", "algorithm.lrr", "search.space.algorithm.lrr: unknown key in every cell.*'lr'"),
        ("corrector.k", "perturbation.rate", "no cell has a perturbation"),
        ("confirm_seeds: 3", "only: {method: PPO}", "no cell that `only` allows has this key"),
        ("confirm_seeds: 3", "only: {method: owm}", "search.only.method: has no option 'owm'"),
    ],
)
def test_a_key_that_would_tune_nothing_is_refused(write, old, new, message):
    with pytest.raises(InputError, match=message):
        load_experiment(write(ONE_FILE.replace(old, new)))


def test_the_final_table_has_every_method_on_fresh_seeds_alone(search):
    results = load_results(path := search(ONE_FILE))
    assert set(results.trials["seed"]) == {2, 3, 4} and set(results.search.trials["seed"]) == {0, 1}
    assert results.trials.groupby("method")["return"].mean().to_dict() == {"PPO": 13, "DRC": 13, "own": 18}
    written = report(path)
    assert next(iter(written.tables)) == "returns" and "18.0" in written.tables["returns"].to_csv()
    assert "Tuned: own (corrector.k=25), the best of 2 candidates" in " ".join(repr(written).split())
    assert "The best candidate in CartPole-v1, own is k=25." in repr(written) and repr(results) == repr(results.trials)
    assert "Not tuned: PPO and DRC." in repr(written)


def test_a_searchs_own_seeds_are_marked_in_another_files_comparison(search, fill, write):
    search(ALONE, "tuning.yaml")
    final = write(BASE + METHODS.replace(':Own"', ':Own", k: 25'), "final.yaml")
    fill("results", final, score, curves=False, seeds=5)
    with pytest.warns(UserWarning, match="2 used in a search"):
        trials = load_results(final, seeds=5).trials
    marked = trials[trials["trial.marks"] == "used in a search"]
    assert marked[["method", "seed"]].values.tolist() == [["own", 0], ["own", 1]]
    assert "provisional, since own ran on seeds that a search chose by" in repr(report(final, seeds=5))
    assert "trial.marks" not in load_results(final, sets=["seeds=[2, 3, 4]"]).trials


def test_results_that_a_changed_key_leaves_behind_are_named_until_they_are_replaced(search, fill, write):
    fill("results", path := write(BASE + METHODS), score, curves=False)
    write(BASE + METHODS.replace(':Own"', ':Own", k: 15'))
    note = "Left out: 1 earlier result of this study (own), since their keys differ from today's: corrector.k"
    assert note in repr(plan(path)) and note in repr(report(path))
    fill("results", path, score, curves=False)
    assert "Left out" not in repr(plan(path))
