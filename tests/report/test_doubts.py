"""A verdict, and the choice of a trial, where a return is contradicted, filled in, or only one of several planned."""

import csv
import io
import json
import subprocess

import numpy as np
import pytest
from programs import program
from rich.console import Console

import robust_rllib
from robust_rllib.api.trained_trial import find_trial
from robust_rllib.errors import InputError
from robust_rllib.reporting import cell_tables
from robust_rllib.reporting.comparisons import comparisons_of
from robust_rllib.reporting.results import Results
from robust_rllib.reporting.verdict import findings_of
from robust_rllib.reporting.winners import winners_of
from robust_rllib.runner.tables import print_results
from robust_rllib.runner.winner import winner_file
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Failure, TrustedUse

BASE = "seeds: 3\nbase: {env: Pendulum-v1, env_steps: 8000, algorithm: {type: ader}%s}\n"
CHECKED = ", trusted: {info: label, random: true}"
METHODS = "axes:\n  method: {A: {}, B: {corrector: {type: re}}, C: {corrector: {type: mrc}}}\n"
SEARCH = "search: {space: {algorithm.alpha: {grid: [1, 2, 3]}}, confirm_seeds: 2}"
READ, TRUE = {"A": 40, "B": 30, "C": 20}, {"A": 5, "B": 25, "C": 15}


def name(trial):
    return trial.labels.get("method") or "ABC"[int(trial.labels.get("algorithm.alpha", 1)) - 1]


def checks(trial, uneven="", **changes):
    """The readings favour A and later seeds. The truth favours B and earlier seeds."""
    true = TRUE[name(trial)] - trial.seed
    use = {"count": 100, "differing": 50, "estimate": (true, true - 4, true + 4)} | changes
    return {"trusted": TrustedUse(**use), "trusted_uneven": uneven} if trial.setting.trusted else {}


@pytest.fixture
def study(fill, write, tmp_path):
    """`changes` gives a trial's record other fields, or a failure in its place."""

    def make(text, changes, curves=False):
        def score(trial):
            return None if isinstance(changes(trial), Failure) else READ[name(trial)] + trial.seed

        plan = fill(tmp_path / "s", write(text), score, curves=curves)
        for trial in plan.trials:
            if trial.id in plan.records:
                plan.store.finish(plan.records[trial.id].model_copy(update=changes(trial)))
            else:
                plan.store.fail(trial.id, changes(trial))
        return Plan(plan.experiment, plan.store)

    return make


def verdict(plan):
    results = Results(plan)
    return findings_of(results, comparisons_of(results), winners_of(results))[0].verdict


def choice(plan):
    return find_trial(str(plan.experiment.source.path), plan.store, None, (), ())


def chosen(plan):
    trial_id = choice(plan).trial.id
    return next((name(trial), trial.seed) for trial in plan.trials if trial.id == trial_id)


def terminal(plan):
    print_results(Console(file=(printed := io.StringIO()), width=400), plan)
    return " ".join(printed.getvalue().split())


def test_checks_that_contradict_the_readings_rank_in_their_place(study, command, tmp_path):
    plan = study(BASE % CHECKED + METHODS + "report: {compare: method, baseline: A}", checks, curves=True)
    printed = command("report", plan.experiment.source.path, "--storage", tmp_path / "s")[1]
    assert printed.startswith("B is ahead. That is by the trusted rewards, which contradict the readings.")
    assert "Its lead over A, the baseline, is +20.0 [17.7, 22.3]" in printed
    assert "seed 0 of B" in printed and "whose estimated true return is 25.0 [21.0, 29.0]" in printed
    assert chosen(plan) == ("B", 0)
    assert "estimated true return return" in terminal(plan) and "24.0 ± 0.6 31.0 ± 0.6" in terminal(plan)

    report = tmp_path / "s/reports/study"
    assert "| B | **24.0 ± 0.6" in (report / "tables/returns.md").read_text()
    assert "| A | 41.0 ± 0.6 (3, 3 contradicted by checks" in (report / "tables/contradicted.md").read_text()
    first = next(csv.DictReader((report / "tables/returns.csv").open()))
    assert (first["return.mean"], first["estimated_return.mean"]) == ("41.0", "4.0")
    for figure in ("returns", "learning-curves"):
        text = subprocess.check_output([program("pdftotext"), report / f"figures/{figure}.pdf", "-"], text=True)
        assert "estimated true return" in text.splitlines()


@pytest.mark.parametrize(
    ("keys", "changes"),
    [(CHECKED, {"differing": 0}), (", perturbation: {type: gaussian, sigma: 1}, trusted: {rate: 0.1}", {})],
)
def test_checks_that_agree_with_the_scored_reward_change_no_ranking(study, keys, changes):
    plan = study(BASE % keys + METHODS, lambda trial: checks(trial, **changes))
    assert verdict(plan).startswith("A is ahead. Trusted rewards in all")
    assert chosen(plan) == ("A", 2)


def test_only_the_task_whose_reward_is_contradicted_is_ranked_by_its_checks(study):
    tasks = f"  task: {{checked: {{{CHECKED[2:]}}}, plain: {{env: Hopper-v5}}}}\n"
    (comparison,) = comparisons_of(Results(study(BASE % "" + METHODS + tasks, checks)))
    assert comparison.anchors == {"Pendulum-v1": (3, 25), "Hopper-v5": (20, 42)}


@pytest.mark.parametrize(
    ("text", "changes", "remedy"),
    [
        (BASE % "" + METHODS.replace("{type: mrc}", "{type: mrc}" + CHECKED), {}, "give every cell the key `trusted`"),
        (BASE % CHECKED + METHODS, {"estimate": None, "uneven": "all on last steps"}, "with the same chance"),
        (BASE % CHECKED + METHODS, {"estimate": None}, "check more steps"),
        (BASE % ", trusted: {info: label}, corrector: {type: auto}" + SEARCH, {"estimate": None}, "the same chance"),
    ],
)
def test_checks_that_contradict_but_cannot_rank_leave_no_winner(study, text, changes, remedy):
    plan = study(text, lambda trial: checks(trial, **changes))
    assert verdict(plan).startswith("There is no ") and remedy in verdict(plan) and remedy in terminal(plan)
    assert "Bold" not in cell_tables.returns_table(Results(plan)).caption
    with pytest.raises(InputError, match=f"no best trial.*{remedy}"):
        choice(plan)


def test_a_lone_cell_that_cannot_be_ranked_gives_its_first_seed(study):
    plan = study(BASE % CHECKED, lambda trial: checks(trial, estimate=None))
    assert chosen(plan) == ("A", 0) and "the seeds cannot be ranked" in choice(plan).description


def test_an_estimate_whose_sample_was_never_tested_is_provisional(study):
    plan = study(BASE % CHECKED + METHODS, lambda trial: checks(trial, uneven=None))
    assert verdict(plan).startswith("B is ahead; this is provisional, since the trusted rewards of A, B and C were not")


def test_a_search_is_won_by_the_checks(study):
    plan = study(BASE % CHECKED + SEARCH, checks)
    assert verdict(plan).startswith("The winner in Pendulum-v1 is alpha=2. That is by the trusted rewards")
    assert "chosen by mean estimated_return" in winner_file(plan).masked and "alpha: 2" in winner_file(plan).masked
    assert chosen(plan) == ("B", 0)


def test_a_search_without_checks_has_no_winner_on_a_reward_that_another_contradicts(study):
    plan = study(BASE % "" + f"axes: {{checks: {{none: {{}}, some: {{{CHECKED[2:]}}}}}}}\n" + SEARCH, checks)
    assert [[entry.mean for entry in ranking] for ranking in plan.rankings()] == [[], [24, 14, 4]]
    assert verdict(plan).startswith("There is no winner in none. Trusted rewards contradict")


@pytest.mark.parametrize("seeds", [{0}, {0, 1, 2}])
def test_failed_trials_are_in_the_verdicts_own_sentence(study, seeds):
    plan = study(BASE % "" + METHODS, lambda t: Failure(message="NaN") if name(t) == "B" and t.seed in seeds else {})
    amiss = "1 trial failed" if len(seeds) == 1 else "3 trials failed"
    assert verdict(plan).startswith(f"A is ahead; this is provisional, since {amiss}. Failed: ")
    assert f"provisional, since {amiss}" in terminal(plan) and f"provisional, since {amiss}" in choice(plan).description


def test_so_are_damaged_and_outdated_trials_and_a_searchs(study):
    def changes(trial):
        return {"deterministic": False} if name(trial) == "A" else {}

    plan = study((BASE % ", evaluation: {deterministic: true}") + SEARCH, changes)
    plan.store.files.write(f"records/{plan.trials[-1].id}.json", b"{")
    plan, amiss = Plan(plan.experiment, plan.store), "1 trial is damaged and 3 trials are outdated"
    assert verdict(plan).startswith(f"The best so far in Pendulum-v1 is alpha=1; this is provisional, since {amiss}.")
    assert f"# The choice is provisional, since {amiss}." in winner_file(plan).masked


def test_so_are_seeds_that_were_normalised_differently(study):
    plan = study(BASE % "" + METHODS, lambda trial: {"normalized": ["rewards"] * (name(trial) == "B" and trial.seed)})
    assert verdict(plan) == "A is ahead; this is provisional, since the seeds of B were normalised differently."


def gaps_in_a(**fields):
    return lambda trial: {"missing_in_evaluation": 90} | fields if name(trial) == "A" else {}


def test_a_return_that_was_filled_in_is_marked(study, tmp_path):
    plan = study(BASE % "" + METHODS, gaps_in_a(evaluation_missing_share=0.2))
    assert verdict(plan) == "A is ahead. Partly estimated: 3 trials of A."
    assert "3, 3 partly estimated 41.0" in terminal(plan)
    table = cell_tables.returns_table(Results(plan))
    assert table.rows[0] == ["A", "41.0 ± 0.6 (3, 3 partly estimated)"] and table.data[0]["seeds.partly_estimated"] == 3
    with pytest.warns(UserWarning, match="3 partly estimated"):
        trials = robust_rllib.load_results(plan.experiment.source.path, tmp_path / "s").trials
    assert trials["return.missing_share"].tolist() == [0.2] * 3 + [0] * 6


@pytest.mark.parametrize("design", [METHODS, SEARCH])
def test_one_with_too_much_missing_takes_no_part_in_a_verdict_or_a_choice(study, design):
    plan = study(BASE % "" + design, gaps_in_a(evaluation_missing_share=0.21))
    method, claim = ("A", "B is ahead") if design == METHODS else ("alpha=1", "The winner in Pendulum-v1 is alpha=2")
    assert verdict(plan).startswith(
        f"{claim}; this is provisional, since too many rewards are missing to rank {method}."
    )
    assert chosen(plan) == ("B", 2)


def test_an_earlier_evaluation_with_too_much_missing_is_not_averaged(study):
    plan = study(BASE % ", evaluation: {every: 2000}" + "report: {last_evaluations: 3}", lambda trial: {})
    rows = [
        {"env_steps": 2000, "evaluation_return": 500},
        {"env_steps": 4000, "evaluation_return": 10, "evaluation_missing_share": 0.1},
        {"env_steps": 6000, "evaluation_return": 900, "evaluation_missing_share": 0.5},
    ]
    plan.store.write_curve(trial_id := plan.trials[0].id, rows)
    assert plan.evaluations_of(plan.records[trial_id]) == [10, 40]


@pytest.mark.parametrize(
    "fields",
    [
        {"evaluation_returns": [1e308, 1e308]},
        {"finished_at": 1e18},
        {"env_steps": 0},
        {"id": "../../\ud800"},
        {"trusted": {"count": 10**400, "differing": 1}},
        {"setting": {}},
        {"setting": {"wrappers": [3]}},
    ],
)
def test_a_record_with_impossible_contents_is_damaged(study, fields):
    plan = study(BASE % "", lambda trial: {})
    content = json.loads(plan.store.files.read(path := f"records/{plan.trials[0].id}.json"))
    if fields.get("setting"):
        fields = {"setting": content["setting"] | fields["setting"]}
    plan.store.files.write(path, json.dumps(content | fields).encode())
    assert "provisional, since 1 trial is damaged." in verdict(Plan(plan.experiment, plan.store))


def test_odd_numbers_curves_and_states_still_give_a_report(study, command, tmp_path):
    def changes(trial):
        return {"evaluation_returns": [{"A": 1e150, "B": 5e-324, "C": 0}[name(trial)] * (trial.seed - 1)]}

    plan = study(BASE % ", keep_states: 9" + METHODS + "report: {compare: method, baseline: C}", changes, curves=True)
    ids = [trial.id for trial in plan.trials]
    plan.store.write_curve(ids[0], [{"env_steps": np.nan, "observed_return": 1}])
    for trial_id, states in zip(ids, [np.zeros((0, 3)), np.zeros(4), np.full((2, 3), np.nan)], strict=False):
        plan.store.write_arrays("states", trial_id, {"states": states})
    content = json.loads(plan.store.files.read(path := f"records/{ids[0]}.json"))
    plan.store.files.write(path, json.dumps(content | {"versions": {"\ud800": "\0"}}).encode())
    status, printed = command("report", plan.experiment.source.path, "--storage", tmp_path / "s")
    assert status == 0 and printed.count("kept states of trial") == 3 and f"{ids[0]} is damaged" in printed
    assert "± 5.7735×10¹⁴⁹" in (tmp_path / "s/reports/study/tables/returns.md").read_text()
