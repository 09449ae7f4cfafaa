"""The real command's page, in a real browser."""

import contextlib
import os
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from browser import PHONE, browsing, type_pixels
from playwright.sync_api import expect
from questions import LEVEL, READING
from reviewing import played, serving

from robust_rllib.rewards.checks.questions import Question, Round

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)><b>é</b>"


@contextlib.contextmanager
def opened(study, *more):
    with serving(*study.arguments, *more) as url, browsing(url) as page:
        yield page


def shows(page, question):
    expect(page.locator("#trial")).to_contain_text(f"Question {question} of")
    expect(page.locator("#yes")).to_be_enabled()


def test_keys_answer_skip_and_undo(study_of):
    study = study_of(name="keys", axes={"task": {MARKUP: {}}})
    study.ask("1", count=5)
    checks = study.checks()
    with opened(study, "--reviewer", MARKUP) as page:
        shows(page, "1-1")
        listening = [each.laddr for child in psutil.Process().children() for each in child.net_connections()]
        assert {each.ip for each in listening if each.port == urlsplit(page.url).port} == {"127.0.0.1"}
        assert str(READING) not in page.content() and page.locator("#plot").evaluate("each => each.naturalWidth") > 500
        assert page.inner_text("h1:visible") == "Did this episode succeed? Or what is its true return?"
        for keys, following in (("y", "1-2"), ("n", "1-3"), ("s", "1-4"), ("10\n", "1-5")):
            page.keyboard.type(keys)
            shows(page, following)
        assert checks.answers() == {"1-1": 1, "1-2": 0, "1-3": None, "1-4": 10}
        assert page.inner_text("#left") == "1 of 5 left" and f"paid {READING}" in page.inner_text("#last")

        for question in ("1-4", "1-3"):
            page.keyboard.press("u")
            shows(page, question)
        assert checks.answers() == {"1-1": 1, "1-2": 0} and str(READING) not in page.inner_text("body")
        page.keyboard.type("1y\n")
        expect(page.locator("#error")).to_contain_text("That was not saved")
        page.keyboard.press("Escape")
        page.keyboard.type("-0,5\n")
        shows(page, "1-4")

        page.get_by_text("Find or change an earlier answer").click()
        page.locator("#find").press_sequentially("1-1 onerror")  # its n answers nothing
        expect(page.locator("#earlier tr")).to_have_count(1)
        page.locator("#earlier button").click()
        shows(page, "1-1")
        assert f"{MARKUP} answered 1" in page.inner_text("#standing") and MARKUP in page.inner_text("#trial")
        page.keyboard.press("n")
        shows(page, "1-4")
        assert checks.answers() == {"1-1": 0, "1-2": 0, "1-3": -0.5}
        page.keyboard.press("u")
        shows(page, "1-1")
        assert checks.answers()["1-1"] == 1
        page.keyboard.press("r")
        expect(page.locator("#left")).to_have_text("3 of 5 left")
        assert page.locator("b").count() == 0
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_follow_up_comes_after_the_first_no_and_has_keys_of_its_own(study_of):
    study = study_of()
    study.ask("1", levels=(LEVEL,))
    with opened(study) as page:
        shows(page, "1-1")
        page.keyboard.type("tn")
        for key, ruling in (("t", 0), ("l", 1)):
            expect(page.locator("#take")).to_be_enabled()
            assert f"rightly earn {READING} for a step that ends the episode?" in page.inner_text("h1:visible")
            page.keyboard.type(f"ny{key}")
            shows(page, "1-2")
            assert study.checks().answers() == {"1-1": 0, LEVEL.id: ruling}
            page.keyboard.press("n" if ruling else "u")
        shows(page, "1-3")


def test_a_second_reviewer_and_later_questions(study_of):
    study = study_of()
    checks = study.checks()
    with opened(study) as page:
        expect(page.locator("#done")).to_contain_text("has asked a question yet")
        study.ask("1")
        shows(page, "1-1")
        checks.answer("1-1", 0, "night")
        page.keyboard.press("y")
        expect(page.locator("#conflict")).to_contain_text("night has meanwhile answered 0. Yours has not been saved.")
        page.keyboard.type("y\n")  # someone who types on keeps the other's answer
        shows(page, "1-2")
        checks.answer("1-2", 0, "night")
        page.keyboard.press("y")
        page.get_by_text("Replace it").click()
        shows(page, "1-3")
        checks.answer("1-3", 1, "night")
        page.keyboard.press("y")
        expect(page.locator("#command")).to_have_text(f"robust-rllib run {study.path} --storage {study.storage}")
        expect(page.locator("#undo")).to_be_enabled()
        page.keyboard.press("u")  # it agreed with night's, which is not taken back
        shows(page, "1-3")
    assert checks.answers() == {"1-1": 0, "1-2": 1, "1-3": 1}
    assert [change.value for change in checks.history()["1-2"]] == [0, 1]


def test_mujoco_is_replayed_in_the_environment_of_each_round(study_of):
    """With REVIEW_PICTURE=docs/images/review.png, this makes the manual's picture."""
    camera = {"default_camera_config": {"distance": 0.85, "elevation": -90}}
    base = {"env": "Reacher-v5", "env_kwargs": camera, "evaluation": {"env_kwargs": {"frame_skip": 1}}}
    study = study_of(base, name="reach")
    setting = study.trials[0].setting

    def act(observation, _):
        """Pulls the fingertip towards the target."""
        (c0, c1, s0, s1), gap = observation[:4], -observation[8:10]
        tip, elbow = observation[4:6] - gap, 0.11 * complex(c0, s0) * complex(c1, s1)
        pulls = [tip[0] * gap[1] - tip[1] * gap[0], elbow.real * gap[1] - elbow.imag * gap[0]]
        return (40 * np.array(pulls) - 0.05 * observation[6:8]).clip(-1, 1)

    for name, settings, seed in (("1", setting.environment(), 41), ("final0", setting.evaluation_environment, 2)):
        question = Question(f"{name}-1", played(settings, seed, act), None, "new")
        study.checks().ask(Round(name, 5000, (question,), None, is_final=name != "1"))
    study.checks().set_final("final0")
    with opened(study, "--reviewer", "day shift") as page:
        shows(page, "1-1")
        page.keyboard.press("ArrowRight")
        page.locator("#position").fill("12")
        assert page.inner_text("#caption") == "After step 12" and page.inner_text("#after") == "The end, after step 50"
        assert len({each.get_attribute("src") for each in page.locator("#video img").all()}) == 3
        if path := os.environ.get("REVIEW_PICTURE"):
            page.locator("#position").blur()
            page.screenshot(path=path, clip={"x": 100, "y": 0, "width": 1080, "height": 706})
        page.keyboard.press("y")
        shows(page, "final0-1")
        assert page.inner_text("#note").startswith("A replay")


@pytest.mark.parametrize("window", [PHONE, {"width": 1280, "height": 1200}], ids=["phone", "desk"])
def test_the_plots_are_legible_and_no_message_moves_a_button(study_of, window):
    study = study_of()
    study.ask("1", count=3)
    with opened(study) as page:
        page.set_viewport_size(window)
        shows(page, "1-1")
        assert page.evaluate("document.documentElement.scrollWidth") <= window["width"]
        assert type_pixels(page.locator("#plot"), 110) > 9.9
        assert "its true return is the sum of the rewards" in page.inner_text("#meaning")
        place = page.locator("#yes").bounding_box()
        page.keyboard.type("1y\n")
        expect(page.locator("#error")).to_be_visible()
        assert page.locator("#yes").bounding_box() == place
        page.keyboard.press("Escape")
        page.keyboard.type("0.0000000625\n")
        shows(page, "1-2")
        assert page.locator("#yes").bounding_box() == place
        assert "you answered 6.25×10⁻⁸." in page.inner_text("#last")
