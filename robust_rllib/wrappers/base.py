"""What the single and the vector wrapper share: their arguments, saving and loading."""

import multiprocessing
import numbers
import os
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from robust_rllib.environments.observations import Flatten, flattener
from robust_rllib.environments.true_rewards import follow_true_reward
from robust_rllib.errors import InputError
from robust_rllib.rewards.interfaces import Corrector
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.store.archive import damage_in, read_state, write_state
from robust_rllib.store.folder import Folder
from robust_rllib.store.unpickling import Allowed
from robust_rllib.wrappers.feed import Feed, feed_of
from robust_rllib.wrappers.outside import Outside

OBSERVED_KEY = "observed_reward"
UPDATE_EVERY = 1000
_PATIENCE = 10_000  # steps without a trusted reward, after which its key is probably misspelt


def _ignores_trusted(corrector: Corrector) -> bool:
    """A user's own class may read them."""
    home = type(corrector).__module__
    if not home.startswith("robust_rllib."):
        return False
    return not any(
        row.reads_trusted and row.home.endswith(f":{type(corrector).__name__}") for row in CORRECTORS.values()
    )


class Correcting:
    env: Any
    keeps_true_reward = True

    def _attach(
        self,
        spaces: tuple[gym.Space, gym.Space],
        copies: int,
        corrector: Corrector,
        trusted: str | None,
        update_every: int,
        learn: bool,
    ) -> None:
        if not isinstance(corrector, Corrector):
            raise InputError(f"{corrector!r:.60} is not a corrector. Give an instance, such as AutoCorrector().")
        if not isinstance(update_every, numbers.Integral) or update_every < 1:
            raise InputError(f"update_every is {update_every!r:.60}. Give a whole number of steps, 1 or more.")
        if trusted is not None and not isinstance(trusted, str):
            raise InputError(f"trusted is {trusted!r:.60}. Give the key of `info` that holds a checked reward.")
        if trusted is not None and _ignores_trusted(corrector):
            raise InputError(
                f"{type(corrector).__name__} does not read trusted rewards. Use AutoCorrector, or leave out `trusted`."
            )
        self._outside: Outside = Outside()
        self.set_learning(learn)
        if trusted is not None:
            follow_true_reward(self.env, trusted)
        if multiprocessing.current_process().daemon:  # as the workers of vector environments are
            warnings.warn(
                "this CorrectedEnv is in a worker process, so it trains its own copy of the corrector. To share one, "
                "wrap the whole Gymnasium vector environment, or use DummyVecEnv in Stable-Baselines3",
                stacklevel=3,
            )
        self._flatten: Flatten = flattener(spaces[0])
        self._flatten_action: Flatten = flattener(spaces[1], "action")
        self._widths: list[int] = [gym.spaces.flatdim(space) for space in spaces]
        self._feed: Feed = feed_of(corrector, update_every)
        self._copies: np.ndarray = self._feed.enrol(copies)
        self._last_readings: np.ndarray = np.full(copies, np.nan)
        self._trusted_key: str | None = trusted
        self._own_steps: int = 0
        self._has_met_trusted: bool = False

    def set_learning(self, learn: bool) -> None:
        """Stops or resumes the corrector's updates. Through a VecEnv, call `env_method("set_learning", False)`."""
        if learn not in (True, False):
            raise InputError(f"learn is {learn!r:.60}. Give True or False.")
        self._outside.take_learn(learn)  # which this call overrules
        self._learn = bool(learn)

    @property
    def learn(self) -> bool:
        self.set_learning(self._outside.take_learn(self._learn))
        return self._learn

    @learn.setter
    def learn(self, learn: bool) -> None:
        self.set_learning(learn)

    @property
    def corrector(self) -> Corrector:
        return self._feed.corrector

    @property
    def trusted_count(self) -> int:
        """The trusted rewards that its corrector was shown, through any wrapper."""
        return self._feed.trusted_steps

    def _correct(self, columns: list[np.ndarray], copies: np.ndarray) -> np.ndarray:
        """`columns` are those of a `Row` but the last, for the `copies` that stepped, which count from 0."""
        observed, trusted = columns[3:5]
        previous, self._last_readings[copies] = self._last_readings[copies], observed
        rewards, before = self._feed.correct([*columns, previous], self._copies[copies], self.learn), self._own_steps
        self._own_steps += len(copies)
        if self._trusted_key is not None and not self._has_met_trusted:
            self._has_met_trusted = not np.isnan(trusted).all()
            if not self._has_met_trusted and before < _PATIENCE <= self._own_steps:
                warnings.warn(
                    f"none of {_PATIENCE:,} steps had a trusted reward in info['{self._trusted_key}']. Check the key",
                    stacklevel=3,
                )
        return rewards

    def _identity(self) -> str:
        observations, actions = self._widths
        return f"{type(self.corrector).__name__} on {observations} observed values and {actions} of the action"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the corrector, and the steps that it has yet to learn from. The file appears whole or not at all."""
        file = Path(path).expanduser().resolve()
        with Folder(str(file.parent)).writing(file.name) as stream:
            write_state(stream, {"identity": self._identity(), "feed": self._feed.get_state()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Into its corrector, which must be built as the saved one was. Nothing that the file names is run."""
        with Path(path).expanduser().open("rb") as file:
            if damage := damage_in(file, str(path)):
                raise InputError(f"{path} is damaged, or was not written by CorrectedEnv.save ({damage}).")
            allowed = Allowed.of([type(self.corrector)], self.corrector.get_state)
            try:
                state = read_state(file, allowed)
            except Exception as error:  # a pickle can raise almost anything
                raise InputError(f"{path} cannot be loaded ({type(error).__name__}: {error!s:.400}).") from error
        if "identity" not in state:
            raise InputError(f"{path} is a trial's checkpoint. Give a file that CorrectedEnv.save wrote.")
        if str(state["identity"]) != self._identity():
            raise InputError(
                f"{path} holds {state['identity']!s:.200}, and this is {self._identity()}. "
                "Load it into the same kind of corrector, on the same environment."
            )
        before = self._feed.get_state()
        try:
            self._feed.set_state(state["feed"])
        except Exception as error:  # the corrector may be the user's
            self._feed.set_state(before)
            raise InputError(
                f"{path} does not fit this corrector ({type(error).__name__}: {error!s:.400}). Build it as the saved "
                "one was built."
            ) from error
