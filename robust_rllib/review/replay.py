"""Playing a stored episode again, to see what its environment draws."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from robust_rllib.environments.checked_env import REPLAYS_KEY, CheckedEnv
from robust_rllib.environments.factory import make_env, why_not_made
from robust_rllib.environments.observations import source_of
from robust_rllib.environments.video import render_frame
from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.questions import Episode
from robust_rllib.spec.trial import EnvironmentSettings

_TOLERANCE = 1e-4  # of an observation's size in the episode, since another machine may round differently
_DIFFERS = "the same seed and actions now give other observations, so a replay would show another episode."
_NOT_KEPT = (
    "this episode cannot be replayed. The environment did not repeat itself under the same seed, as a real machine "
    "does not; or it is vectorised; or this is far into a long episode."
)


class NoVideo(Exception):
    """Its message says why, and completes "There is no video, because"."""


@dataclass(frozen=True)
class Abilities:
    """What an environment shows of itself without being reset. The spaces are None if it cannot be made here."""

    observation_space: gym.Space | None
    action_space: gym.Space | None
    why_no_video: str | None


def _abilities(settings: EnvironmentSettings) -> Abilities:
    try:
        with make_env(settings) as env:
            why = None
            if not env.replays:
                why = f"the environment sets {REPLAYS_KEY} to false."
            elif "rgb_array" not in env.metadata.get("render_modes", ()):
                why = "the environment does not list rgb_array among its render_modes."
            return Abilities(source_of(env.observation_space), env.action_space, why)
    except Exception as error:  # making an environment runs the user's code
        return Abilities(None, None, f"of this problem with '{settings.env}': {why_not_made(settings.env, error)}")


class Replayer(contextlib.AbstractContextManager):
    """Keeps one environment open at a time. Use it from one thread, since an OpenGL context belongs to that."""

    def __init__(self) -> None:
        self._abilities: dict[str, Abilities] = {}
        self._open: dict[str, CheckedEnv] = {}

    def abilities(self, settings: EnvironmentSettings) -> Abilities:
        if (key := settings.model_dump_json()) not in self._abilities:
            self.close()
            with warnings.catch_warnings(action="ignore"):
                self._abilities[key] = _abilities(settings)
        return self._abilities[key]

    def _environment(self, settings: EnvironmentSettings) -> CheckedEnv:
        if (key := settings.model_dump_json()) not in self._open:
            self.close()
            self._open[key] = make_env(settings.environment({"render_mode": "rgb_array"}))
        return self._open[key]

    def frames_per_second(self, settings: EnvironmentSettings) -> float | None:
        return self._environment(settings).metadata.get("render_fps")

    def frames(self, settings: EnvironmentSettings, episode: Episode, moments: Collection[int]) -> Iterator[np.ndarray]:
        """What is drawn after each of those numbers of `episode`'s steps.

        Raises:
            NoVideo: At the first observation that is not as it was stored. No step is taken after that.
        """
        if why := self.abilities(settings).why_no_video:
            raise NoVideo(why)
        if episode.seed is None or episode.played is None or len(episode.played) != episode.offset + len(episode):
            raise NoVideo(_NOT_KEPT)
        tolerance = _TOLERANCE * np.abs(episode.observations).max(0) + 1e-12
        try:
            with warnings.catch_warnings(action="ignore"):
                env = self._environment(settings)
                observation = env.reset(seed=episode.seed)[0]
                for moment in range(-episode.offset, max(moments) + 1):
                    if moment > -episode.offset:
                        observation = env.step(episode.played[episode.offset + moment - 1])[0]
                    if moment < 0:
                        continue
                    stored = episode.observations[moment]
                    if observation.shape != stored.shape or not (np.abs(observation - stored) <= tolerance).all():
                        raise NoVideo(_DIFFERS)
                    if moment in moments:
                        yield render_frame(env)
        except NoVideo:
            raise
        except Exception as error:  # the user's code again
            self.close()
            cause = error if isinstance(error, InputError) else f"the replay failed ({type(error).__name__}: {error})."
            raise NoVideo(str(cause)) from None

    def close(self) -> None:
        while self._open:
            with contextlib.suppress(Exception):  # one that has failed may not close either
                self._open.popitem()[1].close()

    def __exit__(self, *_: object) -> None:
        self.close()
