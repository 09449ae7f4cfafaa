import numpy as np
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
    assert first.to_check.why.value_counts().to_dict() == {"random": 100, "suspect": 50}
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
    assert "Used 150 trusted rewards" in str(second) and not set(second.to_check.row) & set(first.to_check.row)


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
    off = (rows.why == "suspect") | (np.arange(150) >= 109)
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
