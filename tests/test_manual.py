"""The manual says what the product does: its examples run, its links lead somewhere, and its reference is current."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from browser import browsing
from command import cli
from local_cluster import free_port
from playwright.sync_api import expect

from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment
from tools import reference

ROOT = Path(__file__).parents[1]
GUIDES = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
#: Every shell example of these runs. The others go on to commands that need a person, a cluster or hours.
RUN_WHOLE = ("audit.md", "train.md", "study.md")
WAITING = 3


def blocks(text, *languages):
    return [(kind, code) for kind, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL) if kind in languages]


def shown(*languages):
    pages = (page for page in (ROOT / "README.md", *GUIDES))
    return [
        pytest.param(code, id=each.name) for each in pages for _, code in blocks(each.read_text("utf-8"), *languages)
    ]


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_what_the_code_gives(name):
    assert (reference.FOLDER / name).read_text("utf-8") == reference.text_of(name), "run `make docs`"


@pytest.mark.parametrize("code", shown("yaml"))
def test_every_experiment_is_valid(code, write, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    experiment = load_experiment(write(code))
    preflight(experiment)
    assert experiment.cells


@pytest.mark.parametrize("code", [each for each in shown("yaml", "python") if each.values[0].startswith("# examples/")])
def test_a_quoted_example_is_in_its_file(code):
    name, _, quoted = code.removeprefix("# ").partition("\n")
    assert quoted in (ROOT / name).read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    links = [each.partition("#") for each in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text("utf-8"))]
    targets = [(page.parent / name if name else page, anchor) for name, _, anchor in links]
    assert [each for each in targets if not each[0].exists() or (each[1] and each[1] not in anchors(each[0]))] == []


def test_the_code_names_no_page_that_is_gone():
    files = (
        each for folder in ("robust_rllib", "benchmarks", "cluster", "docker") for each in (ROOT / folder).rglob("*")
    )
    texts = (each.read_text("utf-8") for each in files if each.suffix in (".py", ".yaml", ".sbatch"))
    named = {name for text in texts for name in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """Follows a page once, in a copy of the project. Gives that folder, and all that was printed."""
    done = {}

    def follow(page):
        if page in done:
            return done[page]
        folder, text, printed = tmp_path_factory.mktemp("reader"), page.read_text("utf-8"), ""
        for name in ("examples", "docs", "benchmarks"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "results/*.db"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        opening = blocks(text.partition("\n## ")[0], "sh")
        assert opening, "a page opens with an example"
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        for kind, code in blocks(text, "sh", "python") if page.name in RUN_WHOLE else opening:
            if kind == "sh" or code.startswith(("import ", "from ")):
                words = ["bash", "-ec", code] if kind == "sh" else [sys.executable, "-c", code]
                ran = subprocess.run(words, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
                assert ran.returncode == (WAITING if f"status {WAITING}" in code else 0), code + ran.stdout + ran.stderr
                printed += ran.stdout
        done[page] = folder, printed
        return done[page]

    return follow


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("add-a-method.md", r"winsorised +2 "),
        ("audit.md", r"The reward is faulty: \d+ of 6,000 readings are suspect"),
        ("checks.md", r"questions are open\. To answer: robust-rllib review examples/docking.yaml"),
        ("cluster.md", r"Other shards have 3 trials left(?s:.*)winsorised +2 "),
        ("code.md", r"Contracts: \d+ kept, 0 broken"),
        ("methods.md", r"error before: 0\.7\d+\nerror after: 0\.0"),
        ("other-trainers.md", r"standard deviation of about (1[5-9]|2[0-5])\b"),  # the meter's is 20
        ("results.md", r"^$"),
        ("study.md", r"Report: .*/reports/pole/index\.html"),
        ("train.md", r"The corrector found spikes: some readings are far off"),
    ],
)
def test_a_reader_who_follows_a_page_gets_what_it_says(followed, name, pattern):
    assert re.search(pattern, followed(ROOT / "docs" / name)[1])


def test_every_page_is_followed():
    (cases,) = (mark.args[1] for mark in test_a_reader_who_follows_a_page_gets_what_it_says.pytestmark if mark.args)
    assert [name for name, _ in cases] == [page.name for page in GUIDES]


@pytest.mark.slow
def test_the_guides_filter_leaves_only_trials_in_mlflows_own_page(followed):
    guide = ROOT / "docs/study.md"
    folder, port = followed(guide)[0], free_port()
    (trials,), (narrower,) = (re.findall(each, guide.read_text("utf-8")) for each in ("Type `(.*?)`", "``(and .*?)``"))
    words = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    words.append(f"--backend-store-uri=sqlite:///{folder}/results/mlflow.db")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(words, env=environment, start_new_session=True, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_up(url := f"http://127.0.0.1:{port}", server)
            with browsing(f"{url}/#/experiments/1/runs?workflowType=machine_learning", strict=False) as page:
                expect(page.get_by_text("9 matching runs")).to_be_visible()  # with the Summary
                for typed, count in ((trials, 8), (f"{trials} {narrower}", 4)):
                    page.get_by_test_id("search-box").fill(typed)
                    page.keyboard.press("Enter")
                    expect(page.get_by_text(f"{count} matching runs")).to_be_visible()
        finally:
            os.killpg(server.pid, 15)


def wait_until_up(url, server):
    while True:
        assert server.poll() is None
        try:
            return urllib.request.urlopen(f"{url}/health").close()
        except OSError:
            time.sleep(0.5)


@pytest.mark.slow
def test_the_quickstart_shows_when_auto_is_enough_and_when_it_takes_checks(tmp_path):
    from robust_rllib import load_results

    cli("run", "quickstart", "--seeds", 1, cwd=tmp_path, check=True)
    with pytest.warns(UserWarning, match="trusted rewards"):
        returns = load_results("quickstart", tmp_path / "results").trials.set_index(["fault", "method"])["return"]
    assert returns["spikes", "auto"] > -25 > returns["spikes", "uncorrected"]
    assert returns["exploit", "auto with 100 checks"] > -25 > returns["exploit", "auto"]
