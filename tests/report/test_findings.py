"""What a report says, short of drawing it."""

import pytest

from robust_rllib.reporting import cell_tables
from robust_rllib.reporting.caveats import caveats_of
from robust_rllib.reporting.comparisons import comparisons_of
from robust_rllib.reporting.results import Results
from robust_rllib.reporting.verdict import findings_of
from robust_rllib.reporting.winners import winners_of
from robust_rllib.runner.winner import winner_file
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.outdated import Origin
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.records import Candidate, Failure
from robust_rllib.store.store import Store

BASE = "seeds: 3\nbase: {env: Pendulum-v1, env_steps: 8000, algorithm: {type: ader}}\n"
METHODS = "  method: {A: {}, B: {corrector: {type: re}}, C: {corrector: {type: mrc}}}\n"
TASKS = "  task: {small: {}, large: {env: Hopper-v5}}\n"
BASELINE = "report: {compare: method, baseline: A}\n"
SEARCH = BASE + "search: {space: {algorithm.alpha: {grid: [1, 2]}}, confirm_seeds: 2}"


@pytest.fixture
def results(fill, write, tmp_path):
    return lambda text, score, **options: Results(fill(tmp_path / "s", write(text), score, curves=False, **options))


def by_method(**means):
    return lambda trial: None if (mean := means[trial.labels["method"]]) is None else mean + trial.seed


def headline(results):
    findings = findings_of(results, comparisons_of(results), winners_of(results))
    return [line for finding in findings for line in (finding.verdict, *finding.details)]


def test_the_answer_says_who_is_ahead_by_how_much_and_how_sure(results):
    # Each standard error is 1 / sqrt(3), and t(4) is 2.776: the margin is 2.27.
    assert headline(results(BASE + "axes:\n" + METHODS + BASELINE, by_method(A=0, B=10, C=20))) == [
        "C is ahead.",
        "The mean return of C in Pendulum-v1 is 21.0 ± 0.6.",
        "Its lead over B, the runner-up, is +10.0 [7.7, 12.3].",
        "Its lead over A, the baseline, is +20.0 [17.7, 22.3].",
        "Brackets hold 95% intervals, from 3 seeds per cell.",
    ]


@pytest.mark.parametrize(
    ("means", "seeds", "verdict"),
    [
        ((0, 10, 11), 5, "C is ahead of A, but not clearly ahead of B."),
        ((0, 10, 11), 3, "C is ahead of A. It also scores above B, but three seeds are too few to be sure."),
        ((10, 0, 11), 5, "No method is clearly ahead. C scores highest."),
        ((10, 0, 11), 2, "C scores highest, but two seeds are too few to be sure."),
        ((0, 5, 5), 3, "B and C are level at the top."),
        ((0, 10, 20), 1, "C scores highest, but one seed is too few to be sure."),
        ((0, 10, None), 3, "B is ahead."),
        ((0, None, None), 3, "No two methods have results in the same setting."),
    ],
)
def test_the_verdict_claims_no_more_than_the_intervals_do(results, means, seeds, verdict):
    found = results(
        BASE + "axes:\n" + METHODS + BASELINE, by_method(**dict(zip("ABC", means, strict=True))), seeds=seeds
    )
    assert headline(found)[0] == verdict


@pytest.mark.parametrize(
    ("seeds", "finished", "advice"),
    [
        ("2", 2, "To add seeds, run: robust-rllib run study.yaml --seeds 5 --set env_steps=9000 --storage s"),
        ("6", 6, "To add seeds, run: robust-rllib run study.yaml --seeds 12 --set env_steps=9000 --storage s"),
        ("[0, 7]", 9, "To add seeds, give the experiment's `seeds` 3 more, and run it again."),  # --seeds 5 drops 7
        ("5", 2, "Some of the 5 planned seeds have no result yet. The same `run` command trains them."),
    ],
)
def test_a_verdict_in_doubt_says_how_to_add_seeds(fill, write, tmp_path, monkeypatch, seeds, finished, advice):
    monkeypatch.chdir(tmp_path)
    write(f"seeds: {seeds}\nbase: {{env: Pendulum-v1, env_steps: 8000, algorithm: {{type: ppo}}}}\naxes:\n{METHODS}")

    def score(trial):
        return trial.seed + ord(trial.labels["method"]) / 10 if trial.seed < finished else None

    assert headline(Results(fill("s", "study.yaml", score, curves=False, sets=["env_steps=9000"])))[-1] == advice


def test_tasks_are_normalised_so_that_the_largest_does_not_decide(results):
    def score(trial):
        means = {"small": {"A": 0, "B": 10, "C": 5}, "large": {"A": 1000, "B": 900, "C": 0}}
        return means[trial.labels["task"]][trial.labels["method"]]

    (comparison,) = comparisons_of(results(BASE + "axes:\n" + TASKS + METHODS, score))
    assert comparison.anchors == {"Pendulum-v1": (0, 10), "Hopper-v5": (0, 1000)}
    assert [comparison.standing(method) for method in "ABC"] == pytest.approx([0.5, 0.95, 0.25])


def test_a_method_gains_nothing_by_missing_the_hard_setting(results):
    def score(trial):
        if trial.labels["task"] == "small":
            return {"A": 20, "B": 10, "C": 0}[trial.labels["method"]] + trial.seed
        return None if trial.labels["method"] == "B" else -1000 + trial.seed

    found = results(BASE + "axes:\n" + TASKS + METHODS, score)
    assert headline(found)[0] == "A is ahead."
    assert "This leaves out 1 setting where some method has no result." in headline(found)


def test_methods_restricted_to_some_settings_get_their_own_comparison(results):
    methods = METHODS.replace("{type: mrc}", "{type: mrc}, only: {task: small}")
    comparisons = comparisons_of(results(BASE + "axes:\n" + TASKS + methods, by_method(A=0, B=1, C=2)))
    assert [(each.methods, len(each.rows)) for each in comparisons] == [(["A", "B"], 2), (["A", "B", "C"], 1)]


def test_a_methods_own_sweep_gives_methods_to_set_beside_the_baseline(results):
    methods = "  method: {A: {}, B: {corrector: {type: re, steps: {grid: [5, 10]}}}}\n"
    (comparison,) = comparisons_of(results(BASE + "axes:\n" + methods + BASELINE, by_method(A=0, B=1)))
    assert comparison.methods == ["A", "B, steps=5", "B, steps=10"]


def test_tasks_are_not_taken_for_methods(results):
    assert comparisons_of(results(BASE + "axes:\n" + TASKS, lambda trial: trial.seed)) == []


def test_missing_failed_damaged_and_single_seeds_are_shown(results):
    def score(trial):
        return trial.seed if trial.seed < {"A": 3, "B": 1, "C": 0}[trial.labels["method"]] else None

    plan = results(BASE + "axes:\n" + METHODS, score).plan
    plan.store.fail(plan.trials[4].id, Failure(message="out of memory"))
    plan.store.files.write(f"records/{plan.trials[2].id}.json", b"{")
    found = Results(Plan(plan.experiment, plan.store))
    assert cell_tables.returns_table(found).rows == [
        ["A", "0.500 ± 0.500 (2 of 3, 1 damaged)"],
        ["B", "0.00 (1 of 3, 1 failed)"],
        ["C", "missing (0 of 3)"],
    ]
    (problems,) = cell_tables.problems_table(found)
    assert [row["state"] for row in problems.data] == ["damaged", "failed"]
    caveats = " ".join(caveats_of(found))
    assert "3 of 9 trials are finished: 1 damaged, 1 failed and 4 missing." in caveats
    assert f"{plan.trials[2].id}.json is damaged" in caveats
    assert "There is a single seed in 1 cell, which shows nothing of how seeds differ." in caveats


def test_trials_that_the_options_leave_out_are_pointed_out(results):
    plan = results(BASE, lambda trial: trial.seed, seeds=5).plan
    assert caveats_of(Results(plan)) == []
    (caveat,) = caveats_of(Results(Plan(load_experiment(str(plan.experiment.source.path)), plan.store)))
    assert caveat.startswith("The store holds 2 finished trials of this study that")


def test_unlike_budgets_and_shared_trials_are_pointed_out(results):
    found = results(BASE + "axes: {method: {A: {}, B: {}, C: {env_steps: 9000}}}", lambda trial: trial.seed)
    assert caveats_of(found) == [
        "Cells that resolve to the same setting show the same trials: 1 repeat.",
        "Methods that are compared train for different numbers of steps.",
    ]


def test_a_search_opens_with_its_winner_on_the_seeds_that_run_confirms_it_on(results, fill, write, tmp_path):
    search = results(SEARCH, lambda trial: 100 * trial.labels["algorithm.alpha"] + trial.seed)
    assert "no result on fresh seeds" in headline(search)[1]
    fill(
        tmp_path / "s",
        write(winner_file(search.plan).masked, "winner.yaml"),
        lambda trial: 10 * trial.seed,
        curves=False,
    )
    assert headline(search) == [
        "The winner in Pendulum-v1 is alpha=2.",
        "Return on 2 fresh seeds: 35.0 ± 5.0.",
        "It was chosen from 2 candidates by its return on the search's 3 seeds, 201.0 ± 0.6, "
        "which the choice flatters.",
        "Difference there from the runner-up, alpha=1, with its 95% interval: +100 [98, 102].",
    ]
    assert cell_tables.candidates_table(search, winners_of(search)).rows[0] == ["alpha=2", "1", "201.0 ± 0.6 (3)"]


def test_a_candidate_with_one_lucky_seed_does_not_win(results):
    search = results(
        SEARCH, lambda trial: trial.seed if trial.labels["algorithm.alpha"] == 1 else [99, None, None][trial.seed]
    )
    assert headline(search)[0] == "The best so far in Pendulum-v1 is alpha=1."


def test_optuna_has_no_winner_until_it_has_tried_every_candidate(results, write, tmp_path):
    text = BASE + "search: {method: optuna, candidates: 2, space: {algorithm.alpha: {uniform: [0, 3]}}}"
    experiment, candidates = load_experiment(write(text)), []
    for alpha, verdict in [(1 / 3, "best so far"), (0.1, "winner")]:
        candidates.append(Candidate(values={"algorithm.alpha": alpha}))
        Store(str(tmp_path / "s")).write_candidates(search_id(experiment, experiment.cells[0]), candidates)
        found = results(text, lambda trial: trial.labels["algorithm.alpha"])
        assert headline(found)[0] == f"The {verdict} in Pendulum-v1 is alpha=0.333333."


def test_seeds_that_were_normalised_or_cut_differently_are_not_averaged_in_silence(fill, write, command, tmp_path):
    path = write("seeds: 2\nbase: {env: CliffWalking-v1, env_steps: 8000, algorithm: {type: ppo}}")
    plan = fill(tmp_path, path, lambda trial: trial.seed)
    assert "Seeds " not in command("report", path, "--storage", tmp_path)[1]
    later = plan.records[plan.trials[1].id].model_copy(update={"normalized": ["rewards"], "max_steps": 200_000})
    plan.store.finish(later)
    printed = command("report", path, "--storage", tmp_path)[1]
    assert "Seeds differ in what was normalised, in 1 cell." in printed
    assert "cut an episode at 10,000 steps, are averaged with later ones in 1 cell." in printed


def test_a_seed_that_met_too_little_reward_to_normalise_is_not_unlike_the_others(fill, write, tmp_path):
    plan = fill(
        tmp_path, write("seeds: 2\nbase: {env: CartPole-v1, env_steps: 8000, algorithm: {type: ppo}}"), lambda trial: 1
    )
    for record in plan.records.values():
        todays = {"origin": Origin.today(record.setting), "normalized": ["rewards"] * record.seed}
        plan.store.finish(record.model_copy(update=todays))
    assert caveats_of(Results(Plan(plan.experiment, plan.store))) == [
        "1 of 2 finished trials trained with normalised rewards."
    ]
