"""An audit's page, as someone meets it in a browser."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from browser import PHONE, browsing, download, sent_alone, type_pixels, unexplained
from logs import COLUMNS, OPTIONS, clean_log, with_faults
from typer.testing import CliRunner

from robust_rllib import audit_log
from robust_rllib.audit.output import page as audit_page
from robust_rllib.cli import app

CLEAN = clean_log(2000)
NAME = "=<script>alert(1)</script> $x$"
LOG = with_faults(CLEAN)[0].rename(columns={"reward": NAME})
LAST_ROWS = [199, 599, 1499]
LOG.loc[LAST_ROWS, NAME] = CLEAN.reward[LAST_ROWS] + [3, 4, 3]  # within the range of the other rewards, or near it


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def audited_in(folder):
    LOG.to_csv(folder / "my log.csv", index=False)
    run("audit", folder / "my log.csv", *OPTIONS, "--reward", NAME, "--seed", 3, "--output", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return audited_in(tmp_path_factory.mktemp("audited"))


def test_the_page_sent_alone_shows_the_verdict_and_gives_every_file(out, tmp_path):
    summary = json.loads((out / "summary.json").read_text())
    with browsing(sent_alone(out / "index.html", tmp_path)) as page:
        assert page.locator(".finding p").inner_text() == summary["headline"]
        assert NAME in page.locator("main").inner_text() and page.locator("script").count() == 0
        dropouts = page.locator("#faults tbody tr").nth(2).locator("td").all_inner_texts()
        assert dropouts[:2] == ["Dropouts", str(summary["faults"]["dropout"]["rows"])]
        saved = dict(download(page, link) for link in page.locator("a").all())
        assert saved == {name: (out / name).read_bytes() for name in ("to_check.csv", "cleaned.csv", "summary.json")}
        words = ["reading", "true reward", "inputs", "scatter", "expected", "residual", "suspicion"]
        assert unexplained(page, words) == []


def test_a_file_too_large_to_hold_is_named_and_gets_no_dead_link(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_page, "MAX_HELD_BYTES", 20_000)
    audit_log(CLEAN[:600], **COLUMNS).write(tmp_path / "out")
    with browsing(sent_alone(tmp_path / "out/index.html", tmp_path)) as page:
        assert page.locator("a").all_inner_texts() == ["to_check.csv", "summary.json"]
        assert "too large for this page" in page.locator("#files li", has_text="cleaned.csv").inner_text()


def test_the_charts_fit_a_phone_and_are_legible_on_it(out):
    with browsing((out / "index.html").as_uri()) as page:
        assert all(type_pixels(image, 150) >= 10 for image in page.locator("img").all())
        page.set_viewport_size(PHONE)
        page.reload()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.locator(".scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
        assert [type_pixels(image, 225) >= 10 for image in page.locator("img").all()] == [True, True]


def test_doing_what_the_page_says_measures_the_error(tmp_path):
    out = audited_in(tmp_path)
    with browsing((out / "index.html").as_uri()) as page:
        assert f"the first 20 rows of {out / 'to_check.csv'}" in page.locator("main p").first.inner_text()
        program, *words = shlex.split(page.inner_text("#command"))
    listed = pd.read_csv(out / "to_check.csv")
    assert (program, listed.why[:100].unique().tolist()) == ("robust-rllib", ["random"])
    listed.assign(true_reward=pd.Series(CLEAN.reward[listed.row[:20]].to_numpy())).to_csv(out / "to_check.csv")
    printed = run(*words)
    assert printed.startswith("The checks show that") and "of 20 random rows" in printed
    assert printed.count("--trusted") == 1  # the same command serves for more rows


def test_doing_what_python_says_measures_the_error():
    audit = audit_log(CLEAN[:600], **COLUMNS, seed=2)
    audit.to_check.iloc[:20, 2] = audit.to_check.reward[:20]
    again = eval(str(audit).splitlines()[-1], {"audit_log": audit_log, "log": CLEAN[:600], "audit": audit})
    assert again.summary["error"]["sample_rows"] == 20


def test_spikes_that_are_kept_on_last_rows_are_pointed_out(out):
    assert np.allclose(pd.read_csv(out / "cleaned.csv").corrected_reward[LAST_ROWS], LOG[NAME][LAST_ROWS])
    with browsing((out / "index.html").as_uri()) as page:
        assert "was kept as a true bonus or penalty" in page.inner_text(".caveats")


@pytest.mark.parametrize(("every", "size"), [(1, 3), (4, 3), (20, -8), (1, 0)])
def test_the_note_counts_them_whether_or_not_the_model_has_learnt_them(every, size):
    struck = np.arange(99, 2000, 100)[::every]
    notes = audit_log(CLEAN.assign(reward=CLEAN.reward + size * CLEAN.index.isin(struck)), **COLUMNS).summary["notes"]
    assert [note.split()[4] for note in notes] == [str(len(struck))] * bool(size)
