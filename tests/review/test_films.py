import dataclasses
import io

import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from questions import episode_of
from reviewing import Corridor, cell_in, played

from robust_rllib.review.films import MAX_FRAMES, film
from robust_rllib.review.replay import Replayer
from robust_rllib.review.signals import Signals, as_pixels
from robust_rllib.rewards.checks.questions import Question
from robust_rllib.spec.trial import EnvironmentSettings


def corridor(**env_kwargs):
    return EnvironmentSettings(env="reviewing:Corridor-v0", env_kwargs=env_kwargs)


def shown(episode, settings, step=None):
    Corridor.calls.clear()
    with Replayer() as replayer:
        return film(Question("1-1", episode, step, "new"), settings, replayer)


def cells(shown):
    return [cell_in(Image.open(io.BytesIO(frame.image))) for frame in shown.frames]


def rightwards(*_):
    return 1


def to_and_fro(_, steps):
    return steps % 2


@pytest.fixture(scope="module")
def success():
    episode = played(corridor(), 1, rightwards)
    assert len(episode) == 5
    return episode


def test_a_video_shows_every_step_and_marks_the_end(success):
    video = shown(success, corridor())
    assert cells(video) == [3, 4, 5, 6, 7, 8] and video.before_and_after == (0, 5)
    assert [frame.caption for frame in video.frames if frame.is_marked] == ["The end, after step 5"]
    assert video.numbers[1] == ["observation", "-0.25", "1"]
    suffix, content = video.as_file()
    gif = Image.open(io.BytesIO(content))
    gif.seek(5)
    assert (suffix, gif.n_frames, cell_in(gif)) == (".gif", 6, 8)


def test_a_step_late_in_an_episode_is_shown_with_its_result():
    settings = corridor(max_episode_steps=100)
    near = played(settings, 1, lambda _, steps: 1 if steps == 70 else steps % 2).around(70)
    video = shown(near, settings, step=70 - near.offset)
    before, after = video.before_and_after
    assert near.offset == 20 and (cells(video)[before], cells(video)[after]) == (3, 4)
    assert [frame.caption for frame in video.frames if frame.is_marked] == ["The result of step 71"]
    assert video.numbers[1:] == [["action", "1", ""], ["observation", "-0.25", "0"]]


def test_a_long_episode_is_thinned_and_keeps_its_last_frame():
    settings = corridor(max_episode_steps=999)
    video = shown(played(settings, 1, to_and_fro), settings)
    assert len(video.frames) <= MAX_FRAMES and "One step in 6" in video.note
    assert (cells(video)[-2:], video.frames[-1].caption) == ([3, 2], "The end, after step 999")


@pytest.mark.parametrize(
    ("env_kwargs", "why", "calls"),
    [
        ({"metadata": {"replay_episodes": False}}, "sets replay_episodes to false", []),
        ({"metadata": {"render_modes": ["human"]}}, "does not list rgb_array", []),
        ({"unknown": 1}, "cannot be made", []),
        ({"start": 5}, "other observations", ["reset"]),
    ],
)
def test_there_are_plots_where_a_replay_is_forbidden_or_wrong(success, env_kwargs, why, calls):
    plots = shown(success, corridor(**env_kwargs))
    assert why in plots.note and Corridor.calls == calls
    assert plots.as_file()[0] == ".png" and Image.open(io.BytesIO(plots.as_file()[1])).format == "PNG"


def test_a_replay_ends_at_the_first_step_that_differs(success):
    wrong = dataclasses.replace(success, played=np.array([1, 0, 1, 1, 1]))
    assert shown(wrong, corridor()).before_and_after is None and Corridor.calls == ["reset", "step", "step"]


def test_a_replay_that_differs_from_its_reset_takes_no_step():
    settings = corridor(max_episode_steps=100, wobbles=True)
    episode = played(settings, 1, to_and_fro)
    assert "other observations" in shown(episode, settings).note and Corridor.calls == ["reset"]


def test_an_episode_without_its_actions_never_resets_the_environment(success):
    assert "real machine" in shown(dataclasses.replace(success, played=None), corridor()).note and not Corridor.calls


def test_observed_images_are_shown_without_a_replay():
    settings = corridor(sees_pixels=True)
    video = shown(dataclasses.replace(played(settings, 1, rightwards), seed=None), settings)
    assert cells(video) == [3, 4, 5, 6, 7, 8] and "The images that the policy saw" in video.note and not Corridor.calls


@pytest.mark.parametrize(
    ("shape", "size"),
    [((5, 6), (5, 6)), ((5, 6, 3), (5, 6)), ((3, 5, 6), (5, 6)), ((4, 6, 6), (6, 24)), ((2, 5, 6, 3), (5, 12))],
)
def test_any_layout_of_an_image_is_drawn(shape, size):
    images = np.zeros((2, *shape))
    images[1] = 0.5
    pixels = as_pixels(images, [1])
    assert pixels.shape == (1, *size, 3) and (pixels == 255).all()


def test_fields_have_their_names_and_categories_their_values():
    space = spaces.Dict(goal=spaces.Box(-9, 9, (2,)), room=spaces.Discrete(3, start=5))
    rows = {"observations": np.float32([[1, 2, 0, 1, 0], [3, 4, 0, 0, 1]]), "actions": np.float32([[0, 1]])}
    signals = Signals.of(dataclasses.replace(episode_of(0, steps=1), **rows), space, spaces.Discrete(2))
    assert {name: list(values) for name, values in (signals.observations | signals.actions).items()} == {
        "observation.goal[0]": [1, 3],
        "observation.goal[1]": [2, 4],
        "observation.room": [6, 7],
        "action": [1],
    }


@pytest.mark.parametrize(("inputs", "step"), [(1, None), (400, 2)])
def test_nothing_that_is_shown_depends_on_the_readings(inputs, step):
    episode = episode_of(0, inputs=inputs)
    other = dataclasses.replace(episode, readings=episode.readings + 1, terminated=False, truncated=True)
    assert shown(episode, corridor(), step) == shown(other, corridor(), step)
