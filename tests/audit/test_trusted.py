import numpy as np
import pandas as pd
import pytest
from logs import COLUMNS, clean_log, error_of, with_faults
from streams import rng

from robust_rllib import audit_log
from robust_rllib.errors import InputError

CLEAN = clean_log()
DRIFTED = CLEAN.assign(reward=CLEAN.reward + np.linspace(0, 3, len(CLEAN)) + 20 * (rng().random(len(CLEAN)) < 0.04))


@pytest.fixture(scope="module")
def first():
    return audit_log(DRIFTED, **COLUMNS)


def filled(result):
    return result.to_check.assign(true_reward=CLEAN.reward[result.to_check.row])


def test_checked_rows_improve_the_result_and_measure_it(first):
    assert first.to_check.why.value_counts().to_dict() == {"random": 100, "suspect": 30, "new": 20}
    assert first.to_check.row.is_unique and first.summary["error"] is None
    second = audit_log(DRIFTED, **COLUMNS, trusted=filled(first))
    assert error_of(second, CLEAN) < error_of(first, CLEAN) / 10
    assert np.array_equal(second.cleaned.corrected_reward[first.to_check.row], filled(first).true_reward)
    error = second.summary["error"]
    assert (second.summary["trusted"]["count"], error["sample_rows"]) == (150, 100)
    for name, actual in (
        ("logged", np.abs(DRIFTED.reward - CLEAN.reward).mean()),
        ("corrected", error_of(second, CLEAN)),
    ):
        assert error[name]["low"] <= actual <= error[name]["high"]
    assert 0 < error["corrected"]["value"] < error["corrected"]["high"] < error["logged"]["low"]
    assert "was given 150 trusted rewards" in str(second) and not set(second.to_check.row) & set(first.to_check.row)


def test_every_kind_of_fault_gets_rows_and_drift_gets_them_along_its_length(first):
    log, kinds = with_faults(CLEAN)
    suspects = audit_log(log, **COLUMNS).to_check.query("why == 'suspect'").row
    assert all(np.sum(kinds[suspects] == kind) >= 5 for kind in ("dropout", "spike", "flip", "stuck"))
    stuck = suspects[kinds[suspects] == "stuck"]
    assert log.reward[stuck].is_unique
    drifted = first.to_check.query("why == 'suspect' and suspicion < 0.8").row
    assert set(drifted // 1000) >= {0, 1, 6, 7}


def test_a_detectors_rare_false_successes_are_among_the_first_rows():
    places = rng().uniform(-1, 1, (4000, 2))
    places[::4] = rng(1).normal((0.5, 0), 0.05, (1000, 2))
    true, false = np.hypot(*(places - (0.5, 0)).T) < 0.2, (places < -0.8).all(1)
    log = pd.DataFrame({"x": places[:, 0], "y": places[:, 1], "reward": 1.0 * (true | false)})
    log = log.assign(next_x=log.x, next_y=log.y)
    roles = {"reward": "reward", "observations": "?", "next_observations": "next_?"}
    listed = audit_log(log, **roles).to_check
    assert false.sum() < 0.04 * true.sum() and false[listed.query("why != 'random'").row[:6]].any()
    assert listed.query("why == 'well paid'").reward.tolist() == [1] * 15


def test_new_rows_are_unlike_those_that_are_checked():
    log = CLEAN.assign(checked=CLEAN.reward.where((CLEAN.push < 0.5) & (CLEAN.index % 4 == 0)))
    chosen = audit_log(log, **COLUMNS, trusted="checked").to_check.query("why == 'new'")
    assert np.mean(CLEAN.push > 0.5) < 0.3 and np.mean(chosen.push > 0.5) >= 0.8


def test_the_random_rows_are_those_that_the_release_listed(first):
    assert first.to_check.query("why == 'random'").row[:5].tolist() == [5129, 6630, 160, 3628, 1858]


def test_a_column_measures_the_error_only_if_it_is_declared_random():
    log = DRIFTED.assign(obs_true=CLEAN.reward.where(rng(3).random(len(CLEAN)) < 0.01))
    summary = audit_log(log, **COLUMNS, trusted="obs_true").summary
    assert summary["error"] is None and summary["columns"]["observations"] == ["obs_x", "obs_y"]
    summary = audit_log(log, **COLUMNS, trusted="obs_true", trusted_random=True).summary
    assert summary["error"]["sample_rows"] == log.obs_true.count()


def test_checks_that_meet_no_fault_undo_no_correction():
    log, kinds = with_faults(CLEAN)
    log = log.assign(checked=CLEAN.reward.where((kinds == "") & (log.index % 400 == 5)))
    assert error_of(audit_log(log, **COLUMNS, trusted="checked"), CLEAN) < 0.03


def test_checks_save_a_gamble_that_looks_like_spikes():
    log = CLEAN.assign(reward=CLEAN.reward + rng(4).uniform(5, 9, len(CLEAN)) * (rng().random(len(CLEAN)) < 0.1))
    first = audit_log(log, **COLUMNS)
    assert first.summary["changed_rows"] > 500
    second = audit_log(log, **COLUMNS, trusted=first.to_check.assign(true_reward=first.to_check.reward))
    assert (second.summary["changed_rows"], second.summary["faults"]["spike"]["rows"]) == (0, 0)


def test_checks_show_that_a_random_reward_is_no_noise():
    log = CLEAN.assign(reward=CLEAN.reward + rng().normal(0, 0.5, len(CLEAN)))
    listed = audit_log(log, **COLUMNS).to_check
    summary = audit_log(log, **COLUMNS, trusted=listed.assign(true_reward=listed.reward)).summary
    assert summary["verdict"] != "faulty" and summary["changed_rows"] == summary["error"]["logged"]["value"] == 0


def test_the_headline_is_what_the_random_rows_show(first, tmp_path):
    rows = first.to_check
    off = (rows.why != "random") | (np.arange(150) < 41)
    second = audit_log(DRIFTED, **COLUMNS, trusted=rows.assign(true_reward=rows.reward + off))
    headline = (
        "The checks show that 41.0% of the readings are wrong (95% interval 31.3% to 51.3%): 41 of 100 random rows. "
        "They also found 50 of 50 other rows wrong, which were not drawn at random."
    )
    assert str(second).splitlines()[0] == second.summary["headline"] == headline
    second.write(tmp_path)
    assert f"<p>{headline}</p>" in (tmp_path / "index.html").read_text()


def test_picked_rows_give_no_share_and_a_small_bias_is_not_called_clean():
    log = CLEAN.assign(checked=CLEAN.reward[:30] + 0.03)
    summary = audit_log(log, **COLUMNS, trusted="checked").summary
    assert summary["headline"].startswith("The checks found 30 of 30 readings wrong. It takes 20 rows drawn at random")
    assert (summary["verdict"], summary["checks"]["wrong_share"]) == ("faulty", None)


def test_labels_on_last_rows_are_no_random_sample_and_correct_no_other_row():
    last = CLEAN.index % 100 == 99
    result = audit_log(CLEAN.assign(label=CLEAN.reward[last] + 10), **COLUMNS, trusted="label", trusted_random=True)
    assert result.summary["error"] is result.summary["checks"]["wrong_share"] is None
    assert "100% of them fell on episodes' last steps" in str(result)
    assert np.array_equal(result.cleaned.corrected_reward, CLEAN.reward + 10 * last)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(true_reward=np.nan), "has nothing in its column 'true_reward'"),
        (lambda rows: rows.assign(true_reward="ok"), "is 'ok', which is not a number"),
        (lambda rows: rows.assign(true_reward=1e308), "Leave a row empty if it cannot be checked"),
        (lambda rows: rows.assign(row=rows.row + 8000), "the log has rows 0 to 7999"),
        (lambda rows: rows.assign(reward=rows.reward + 1), "Give the file that this log's audit wrote"),
        (lambda rows: rows.iloc[[0, 0]].assign(true_reward=[1, 2]), "two true rewards"),
        (lambda rows: rows.drop(columns="row"), "has no column 'row'"),
    ],
)
def test_answers_that_do_not_fit_are_refused(first, change, message):
    with pytest.raises(InputError, match=message):
        audit_log(DRIFTED, **COLUMNS, trusted=change(filled(first)))
