"""Recording a video of an episode, with or without a screen."""

import contextlib
import ctypes.util
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np

from robust_rllib.errors import InputError

DEFAULT_FPS = 30
MAX_GIF_FPS = 25  # browsers slow down a faster GIF, and every frame is held in memory
_INSTALL = "In the checkout, run: pip install '.[video]'"


def prepare_headless_rendering() -> None:
    """MuJoCo chooses its OpenGL when it is imported, so this must come first."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        for backend, library in (("egl", "EGL"), ("osmesa", "OSMesa")):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", backend)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"--video {path}: the format is unknown. End the name with .mp4 or .gif.")
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("imageio_ffmpeg"):
        raise InputError(f"--video {path} needs the 'video' extra. {_INSTALL}")
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"--video {path} cannot be written. Name a file in a folder that exists and is writable.")


def render_frame(env: gym.Env, way_out: str = "") -> np.ndarray:
    """`way_out` is a sentence for an error's message, which says how to do without."""
    try:
        frame: Any = env.render()
    except gym.error.DependencyNotInstalled:
        raise InputError(f"drawing this environment needs the 'video' extra. {_INSTALL}") from None
    except Exception as error:  # drawing runs the environment's code, and the system's OpenGL
        sys.unraisablehook = lambda _: None  # MuJoCo's half-made viewer would print tracebacks as it is freed
        raise InputError(
            f"the environment cannot be drawn ({type(error).__name__}: {error}).{way_out} For MuJoCo "
            "without a screen, install EGL (Debian: libegl1 libgl1-mesa-dri) or set MUJOCO_GL."
        ) from None
    if not isinstance(frame, np.ndarray):
        raise InputError(f"the environment draws no picture in render_mode rgb_array.{way_out}")
    return frame


class VideoRecorder(contextlib.AbstractContextManager):
    """Call `add_frame` after each step of an environment that was made with `render_mode="rgb_array"`."""

    def __init__(self, env: gym.Env, path: Path) -> None:
        self._env, self._steps = env, 0
        fps = env.metadata.get("render_fps") or DEFAULT_FPS
        self._writer: Any
        if path.suffix.lower() == ".gif":
            self._stride = int(np.ceil(fps / MAX_GIF_FPS))
            self._writer = imageio.get_writer(path, mode="I", duration=1000 * self._stride / fps, loop=0)
        else:
            self._stride = 1
            self._writer = imageio.get_writer(path, fps=fps, macro_block_size=2)

    def add_frame(self) -> None:
        if self._steps % self._stride == 0:
            self._writer.append_data(render_frame(self._env, " Leave out --video."))
        self._steps += 1

    def __exit__(self, *_: object) -> None:
        self._writer.close()
