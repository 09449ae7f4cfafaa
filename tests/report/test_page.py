"""A report's page, as someone meets it in a browser."""

import re

import pytest
from browser import PHONE, browsing, download, sent_alone, type_pixels, unexplained

from robust_rllib.reporting.writer import write_report

STUDY = """
seeds: 2
base:
  reward_range: [-12, 0]
  env_steps: 8000
  algorithm: {type: ppo}
  perturbation: {type: gcm, bins: 6, rate: 0.5}
axes:
  task: {small: {env: Reacher-v5}, large: {env: Hopper-v5}}
  method: {PPO: {}, DRC: {corrector: {type: drc}}}
report: {compare: method, baseline: PPO}
"""


def score(trial):
    value = 1 + trial.seed + 0.25 * (trial.labels["method"] == "DRC")
    return value * (1e-5 if trial.labels["task"] == "small" else 100)


@pytest.fixture(scope="module")
def folder(fill, tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    (root / "study.yaml").write_text(STUDY)
    write_report(fill(root, root / "study.yaml", score))
    return root / "reports/study"


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    with browsing(sent_alone(folder / "index.html", tmp_path_factory.mktemp("sent"))) as opened:
        yield opened


@pytest.mark.parametrize("window", [PHONE, {"width": 1280, "height": 800}], ids=["phone", "desk"])
def test_every_click_on_a_file_saves_it(page, window):
    page.set_viewport_size(window)
    links = page.locator("a[download]").all()[:7]
    assert [download(page, link)[0] for link in links] == [link.get_attribute("download") for link in links]


def test_the_charts_are_legible_on_a_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    sizes = [type_pixels(image, 150) for image in page.locator("img").all()]
    assert len(sizes) > 3 and min(sizes) > 9.9


def test_two_seeds_are_called_too_few_with_the_command_that_adds_more(page):
    assert page.inner_text(".finding p") == "DRC scores highest, but two seeds are too few to be sure."
    assert re.search(
        r"To add seeds, run: robust-rllib run \S+study.yaml --seeds 5 --storage", page.inner_text(".finding")
    )


def test_numbers_are_as_a_journal_prints_them(page, folder):
    text = page.inner_text("main")
    assert "1.5×10⁻⁵ ± 5×10⁻⁶" in text
    assert not re.search(r"\de[-+]\d|-0(\.0+)?(?![.\d])", text)
    assert r"1.5$\times$10$^{-5}$ $\pm$ 5$\times$10$^{-6}$" in (folder / "tables/returns.tex").read_text()


def test_each_term_is_explained_where_it_first_appears(page):
    words = ["trial", "seed", "return", "setting", "cell", "baseline", "interval", "interquartile mean", "bin"]
    words += ["normalised return", "standard error", "confusion matrix", "corrector", "clean reward"]
    assert unexplained(page, words) == []
    terms = page.locator("dfn").all_inner_texts()
    assert len(terms) == len(set(terms))
