"""An engineer's whole loop, through the real commands. The person is simulated, and sees only the pictures."""

import base64
import csv
import io
import subprocess

import pytest
from browser import browsing
from command import cli
from PIL import Image
from playwright.sync_api import expect
from programs import program
from reviewing import CELLS, cell_in, serving

pytestmark = pytest.mark.slow
WAITS, BUDGET = 3, 24
EXPERIMENT = """\
seeds: 1
base:
  env: reviewing:Corridor-v0
  env_steps: 6000
  algorithm: {type: ppo, hidden: [16], train_batch_size: 400, policy_steps: 10, value_steps: 10, lr: 0.01, gamma: 0.9}
  corrector: {type: auto}
  trusted: {budget: %d, per: episode, rounds: %d}
"""


def has_succeeded(last_frame):
    return cell_in(last_frame) == CELLS - 1


def command(folder, verb, *options, status=0):
    done = cli(verb, "corridor.yaml", *options, cwd=folder)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def assert_reported(folder, in_training, at_the_end):
    """The person saw the detector lie, and the policy that learnt from their answers goes to the real goal."""
    assert not all(in_training) and len(in_training) + len(at_the_end) == BUDGET
    printed, report = command(folder, "report"), folder / "results/reports/corridor"
    (row,) = csv.DictReader(io.StringIO((report / "trials.csv").read_text("utf-8")))
    assert [int(row[f"trusted.{each}"]) for each in ("count", "final_count", "open")] == [BUDGET, len(at_the_end), 0]
    low, rate, high = (float(row[f"trusted.final_{each}"]) for each in ("low", "return", "high"))
    assert low <= sum(at_the_end) / len(at_the_end) <= high and rate > 0.5
    assert all(f"{rate:.0%} [{low:.0%}, {high:.0%}]" in text for text in (printed, (report / "index.html").read_text()))


def answer_on_the_page(page):
    verdicts = []
    expect(page.locator("#question")).to_be_visible()
    while True:
        page.locator("#yes:enabled, #take:enabled, #done:visible").wait_for(timeout=60_000)
        if page.locator("#done").is_visible():
            return verdicts
        assert page.inner_text("#note").startswith("A replay")
        if page.locator("#take").is_visible():
            page.keyboard.press("t")
            continue
        last_frame = base64.b64decode(page.get_attribute("#after img", "src").partition(",")[2])
        verdicts.append(has_succeeded(Image.open(io.BytesIO(last_frame))))
        page.keyboard.press("y" if verdicts[-1] else "n")


def test_run_review_in_a_browser_run_again_and_report(tmp_path):
    (tmp_path / "corridor.yaml").write_text(EXPERIMENT % (BUDGET, 2))
    assert "robust-rllib review corridor.yaml --storage results" in command(tmp_path, "run", status=WAITS)
    with serving("corridor.yaml", cwd=tmp_path) as url, browsing(url) as page:
        in_training = answer_on_the_page(page)
        assert page.inner_text("#command") == "robust-rllib run corridor.yaml --storage results"
        assert "about its final policy" in command(tmp_path, "run", status=WAITS)
        at_the_end = answer_on_the_page(page)  # which was left open
    command(tmp_path, "run")
    assert_reported(tmp_path, in_training, at_the_end)


def saved_by_a_spreadsheet(path):
    """LibreOffice opens it, keeps it as a workbook, and saves that as it does in Germany, with semicolons."""
    office = [program("soffice"), "--headless", f"-env:UserInstallation={(path.parent / 'office').as_uri()}"]
    for options in (
        ["--infilter=CSV:44,34,76,1,,1033,false,true", "--convert-to", "xlsx", path],
        ["--convert-to", "csv:Text - txt - csv (StarCalc):59,34,76,1,,1031,true", path.with_suffix(".xlsx")],
    ):
        subprocess.run([*office, *options], cwd=path.parent, check=True, capture_output=True, timeout=200)
    assert path.read_text("utf-8").startswith('"question";')


def answer_in_a_spreadsheet(folder):
    command(folder, "review", "--export", "questions.csv")
    rows, verdicts = list(csv.DictReader(io.StringIO((folder / "questions.csv").read_text("utf-8-sig")))), []
    for number, row in enumerate(rows):
        with Image.open(folder / row["picture"]) as video:
            video.seek(video.n_frames - 1)
            verdicts.append(has_succeeded(video))
        row |= {"answer": [("0", "1"), ("false", "true"), ("no", "yes")][number % 3][verdicts[-1]], "notes": "1/2"}
    with (folder / "questions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in reversed(rows))])
    saved_by_a_spreadsheet(folder / "questions.csv")
    printed = command(folder, "review", "--answers", "questions.csv")
    assert f"Stored {len(rows)} answers" in printed
    if "until you answer 1 follow-up" in printed:
        command(folder, "review", "--export", "questions.csv")
        (row,) = csv.DictReader(io.StringIO((folder / "questions.csv").read_text("utf-8-sig")))
        assert row["asks"].startswith("Can a failure still rightly earn 1 for a step that ends the episode?")
        (folder / "questions.csv").write_text(f"question,answer\n{row['question']},no\n")
        printed = command(folder, "review", "--answers", "questions.csv")
    assert "Nothing is left" in printed
    return verdicts


def test_the_same_through_a_file_that_a_spreadsheet_has_saved(tmp_path):
    program("soffice")
    (tmp_path / "corridor.yaml").write_text(EXPERIMENT % (BUDGET, 1))
    command(tmp_path, "run", status=WAITS)
    in_training = answer_in_a_spreadsheet(tmp_path)
    assert "no estimate yet" in command(tmp_path, "run")
    assert_reported(tmp_path, in_training, answer_in_a_spreadsheet(tmp_path))
