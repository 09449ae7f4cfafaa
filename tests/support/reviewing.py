"""A task whose success detector lies, and what the tests of `review` do with it."""

import contextlib
import re
import signal
import subprocess

import gymnasium as gym
import numpy as np
from command import COMMAND
from gymnasium import spaces

from robust_rllib.environments.factory import make_env
from robust_rllib.rewards.checks.questions import Episode

CELLS, START = 9, 3


class Corridor(gym.Env):
    """The goal is the right end. The detector also pays at the left end, which is nearer, and either ends the episode.

    Its picture has a white square for each cell that the walker is right of, on black.
    """

    action_space = spaces.Discrete(2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    #: Every reset and step of every instance in this process.
    calls = []

    def __init__(self, render_mode=None, metadata=None, start=START, sees_pixels=False, wobbles=False):
        self.render_mode, self.metadata = render_mode, self.metadata | (metadata or {})
        self.start, self.sees_pixels, self.wobbles = start, sees_pixels, wobbles
        pixels = spaces.Box(0, 255, (8, 8 * CELLS, 3), np.uint8)
        self.observation_space = pixels if sees_pixels else spaces.Box(-2, 2, (1,))

    def _observe(self):
        wobble = np.random.default_rng().uniform(0.01, 0.5) if self.wobbles else 0
        return self.render() if self.sees_pixels else np.float32([2 * self.cell / (CELLS - 1) - 1 + wobble])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls.append("reset")
        self.cell = self.start + int(self.np_random.integers(2))
        return self._observe(), {}

    def step(self, action):
        self.calls.append("step")
        self.cell += 2 * int(action) - 1
        detected = self.cell in (0, CELLS - 1)
        return self._observe(), float(detected), detected, False, {}

    def render(self):
        picture = np.zeros((8, 8 * CELLS, 3), np.uint8)
        picture[:, : 8 * self.cell] = 255
        return picture


gym.register("Corridor-v0", Corridor, max_episode_steps=40)


def cell_in(image):
    """Where the walker is in a picture, which Pillow has opened. A GIF's border and caption are not white."""
    middle = np.asarray(image.convert("L"))[20]
    return round(CELLS * np.sum(middle > 200) / (len(middle) - 12 * (image.format == "GIF")))


def played(settings, seed, act):
    """An episode as training stores it. `act` is given the observation and the number of steps so far."""
    with make_env(settings) as env:
        observations, actions, readings, ended = [env.reset(seed=seed)[0]], [], [], False
        while not ended:
            actions.append(act(observations[-1], len(actions)))
            observation, reading, terminated, truncated, _ = env.step(actions[-1])
            observations.append(observation)
            readings.append(reading)
            ended = terminated or truncated
        rows = np.array([spaces.flatten(env.action_space, action) for action in actions], np.float32)
    times = 100 * seed + np.arange(len(readings))
    ends = terminated, truncated
    return Episode(np.array(observations), rows, np.array(readings), times, *ends, 0, seed, np.array(actions))


@contextlib.contextmanager
def serving(*arguments, **options):
    """Runs the `review` command, and gives the address of its page."""
    command = [*COMMAND, "review", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)))[0]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
