"""Reading a study by its name, from the store alone."""

from pathlib import Path

import pytest

from robust_rllib import InputError, load_results, plan, report
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.experiments import keep_experiment
from robust_rllib.store.store import Store

STUDY = """\
seeds: 2
base: {env: CartPole-v1, env_steps: 1000, algorithm: {type: ppo}}
axes:
  method: {plain: {}, fast: {algorithm: {lr: 0.01}}, slow: {algorithm: {lr: 0.0001}}}
report: {compare: method, baseline: plain}
"""


@pytest.fixture
def ran(fill, write, tmp_path, monkeypatch):
    """As if `run` had been given this text and these options. Returns the report's tables, and deletes the file."""
    monkeypatch.chdir(tmp_path)

    def run(text=STUDY, kept=True, **options):
        path = write(text)
        if kept:
            keep_experiment(load_experiment(path, **options), Store("results"))
        fill("results", path, lambda trial: int(trial.id[:2], 16), curves=False, **options)
        tables = tables_of(report(path, **options))
        Path(path).unlink()
        return tables

    return run


def tables_of(written):
    return {name: table.to_csv() for name, table in written.data.items()}


def test_a_study_gives_the_tables_of_its_file(ran):
    assert ran() == tables_of(report("study"))


def test_it_has_all_the_seeds_and_cells_that_were_run(ran):
    ran(only=["method=plain"], seeds=3)
    ran(only=["method=fast"])
    assert load_results("study").trials.groupby("method").size().to_dict() == {"fast": 2, "plain": 3}
    assert len(load_results("study", seeds=1, only=["method=fast"]).trials) == 1


def test_a_variation_stands_for_the_study_only_if_it_is_asked_for_or_alone(ran):
    def steps(**options):
        return set(load_results("study", **options).trials["env_steps"])

    ran(sets=["env_steps=500"])
    assert steps() == {500}
    ran()
    ran(sets=["env_steps=700"])
    assert (steps(), steps(sets=["env_steps=700"])) == ({1000}, {700})


def test_the_file_that_was_run_last_counts(ran):
    ran()
    ran(STUDY.replace("1000", "2000"))
    assert set(load_results("study").trials["env_steps"]) == {2000}


def test_a_secret_is_not_kept_and_its_trials_are_still_found(ran):
    expected = ran(STUDY.replace("env_steps", "env_kwargs: {api_key: hunter2-by-name}, env_steps"))
    assert not [each for each in Path("results").rglob("*") if each.is_file() and b"hunter2" in each.read_bytes()]
    assert tables_of(report("study")) == expected


def test_a_study_of_a_release_that_kept_no_file_is_put_together_from_its_trials(ran, caplog):
    expected = ran(STUDY.partition("report:")[0], kept=False)
    assert tables_of(report("study"))["returns"] == expected["returns"]
    assert "kept no copy of its file" in caplog.text


def test_nothing_is_imported_on_a_stores_word(ran, tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    ran(STUDY.replace("CartPole-v1", "'trap:Own-v0'"))
    report("study")
    with pytest.raises(InputError, match=r"not run by its name.*results/studies/study/as-run-\w+\.yaml"):
        plan("study")
    assert not Path("sprung").exists()


def test_a_misspelt_name_is_given_the_stores(ran):
    ran()
    with pytest.raises(InputError, match=r"neither a file, a study in the store nor.*Did you mean 'study'"):
        report("stdy")
