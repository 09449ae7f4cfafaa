"""What a person is shown of a question: a video, the observed images, or plots. It is made without the readings."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from robust_rllib.environments.video import DEFAULT_FPS
from robust_rllib.reporting.text import plain, significant
from robust_rllib.review.plots import plot
from robust_rllib.review.replay import NoVideo, Replayer
from robust_rllib.review.signals import Signals, as_pixels
from robust_rllib.rewards.checks.questions import Question
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.spec.trial import EnvironmentSettings

MAX_FRAMES = 200  # a longer episode is shown at every second step, or every third, and so on
MAX_NUMBERS = 1000  # rows of the table
_STEPS_BEFORE, _STEPS_AFTER = 20, 5  # that are filmed around the one step that a question is about
_SIDES = (320, 720)  # the range of a frame's longer side, in pixels
_SECONDS_PER_FRAME, _SHORTEST_SECONDS, _HELD_SECONDS = (0.04, 0.4), 2.5, 1.2
_MARK = "#D55E00"


@dataclass(frozen=True)
class Frame:
    image: bytes
    caption: str = ""
    #: How long it is shown.
    seconds: float = 0
    #: Whether it shows the result that is asked about.
    is_marked: bool = False


@dataclass(frozen=True)
class Film:
    """Either a series of JPEG frames, or else one PNG of plots."""

    frames: list[Frame]
    #: The positions of the frames before and after what is asked about. None for plots.
    before_and_after: tuple[int, int] | None
    #: Says what is shown, and why.
    note: str
    #: A table whose first row is its header.
    numbers: list[list[str]]

    def as_file(self) -> tuple[str, bytes]:
        """The suffix and the content. A GIF needs no video encoder, and any machine plays it."""
        if not self.before_and_after:
            return ".png", self.frames[0].image
        first, *rest = map(_captioned, self.frames)
        durations = [round(1000 * frame.seconds) for frame in self.frames]
        first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
        return ".gif", gif.getvalue()


def _captioned(frame: Frame) -> Image.Image:
    image = ImageOps.expand(Image.open(io.BytesIO(frame.image)), (6, 6, 6, 32), _MARK if frame.is_marked else "#333")
    ImageDraw.Draw(image).text((10, image.height - 26), frame.caption, "white", ImageFont.load_default(16))
    return image.quantize(method=Image.Quantize.FASTOCTREE)


def _jpeg(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    if max(image.size) < _SIDES[0]:
        image = ImageOps.scale(image, math.ceil(_SIDES[0] / max(image.size)), Image.Resampling.NEAREST)
    image.thumbnail((_SIDES[1], _SIDES[1]))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return jpeg.getvalue()


def _side_by_side(images: Sequence[np.ndarray]) -> np.ndarray:
    height = max(map(len, images))
    return np.hstack([np.pad(each, ((0, height - len(each)), (0, 0), (0, 0))) for each in images])


def _moments(question: Question) -> list[int]:
    """After how many of its episode's steps each frame is taken."""
    steps, step = len(question.episode), question.step
    if step is None:
        return [*range(0, steps, math.ceil(steps / (MAX_FRAMES - 1))), steps]
    return list(range(max(step - _STEPS_BEFORE, 0), min(step + 1 + _STEPS_AFTER, steps) + 1))


def _numbers(question: Question, signals: Signals) -> list[list[str]]:
    before, after = question.rows.start, question.rows.stop
    header = ["At the start", "At the end"] if question.step is None else ["Before the step", "After the step"]
    rows = [
        [name, *(significant(values[at], 6) for at in (before, after))] for name, values in signals.observations.items()
    ]
    if question.step is not None:
        rows = [[name, significant(values[before], 6), ""] for name, values in signals.actions.items()] + rows
    return [["", *header], *rows[:MAX_NUMBERS]]


def _frames(question: Question, moments: list[int], images: list[bytes], fps: float) -> list[Frame]:
    seconds = float(np.clip(max((moments[1] - moments[0]) / fps, _SHORTEST_SECONDS / len(images)), *_SECONDS_PER_FRAME))
    frames = []
    for moment, image in zip(moments, images, strict=True):
        taken = question.episode.offset + moment
        frame = Frame(image, f"After step {taken:,}" if taken else "The start", seconds)
        if moment == question.rows.stop:
            caption = f"The end, after step {taken:,}" if question.step is None else f"The result of step {taken:,}"
            frame = replace(frame, caption=caption, seconds=_HELD_SECONDS, is_marked=True)
        frames.append(frame)
    return frames


def film(question: Question, environment: EnvironmentSettings, replayer: Replayer) -> Film:
    """The first that can be had of a replay, the observed images, and plots."""
    abilities, moments, fps = replayer.abilities(environment), _moments(question), None
    signals = Signals.of(question.episode, abilities.observation_space, abilities.action_space)
    try:
        images = [_jpeg(pixels) for pixels in replayer.frames(environment, question.episode, moments)]
        note, fps = "A replay, whose observations match the stored ones.", replayer.frames_per_second(environment)
    except NoVideo as why:
        note = f"There is no video, because {plain(scrubbed(str(why))):.600}"
        if not signals.images:
            return Film([Frame(plot(question, signals))], None, note, _numbers(question, signals))
        shown = zip(*(as_pixels(each, moments) for each in signals.images), strict=True)
        images, note = [_jpeg(_side_by_side(each)) for each in shown], f"The images that the policy saw. {note}"
    if (stride := moments[1] - moments[0]) > 1:
        note += f" One step in {stride:,} is shown, and the last."
    ends = moments.index(question.rows.start), moments.index(question.rows.stop)
    return Film(_frames(question, moments, images, fps or DEFAULT_FPS), ends, note, _numbers(question, signals))
