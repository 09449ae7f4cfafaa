"""Stable-Baselines3's `set_attr` sets an attribute on the outermost wrapper alone. This passes `learn` on inwards."""

import inspect
import warnings
import weakref
from typing import Any

import gymnasium as gym

from robust_rllib.environments.checked_env import layers

_WITHOUT_LEARN = ("stable_baselines3.", "gymnasium.")  # no wrapper of theirs has such an attribute of its own


class Outside:
    """The wrappers around a CorrectedEnv. No wrapper knows those, so they are found as they pass a reset down to it."""

    def __init__(self) -> None:
        self._wrappers: weakref.WeakValueDictionary[int, gym.Wrapper] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy finds its own."""
        return Outside, ()

    def find(self, env: gym.Wrapper) -> None:
        """Call it within `env.reset`."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
            if not (isinstance(caller, gym.Wrapper) and any(layer is env for layer in layers(caller.env))):
                continue
            if hasattr(type(caller), "learn"):  # as another CorrectedEnv has
                break
            if "learn" not in vars(caller) or type(caller).__module__.startswith(_WITHOUT_LEARN):
                self._wrappers[id(caller)] = caller
            elif id(caller) not in self._wrappers:
                warnings.warn(
                    f"`learn` is set on a {type(caller).__name__} around a CorrectedEnv, which takes it to be that "
                    "wrapper's own. To stop the corrector, call env_method('set_learning', False)",
                    stacklevel=2,
                )

    def take_learn(self, otherwise: Any) -> Any:
        """What was set on one of them. It is removed there, so that `get_attr` reads the CorrectedEnv's again."""
        for wrapper in self._wrappers.values():
            otherwise = vars(wrapper).pop("learn", otherwise)
        return otherwise
