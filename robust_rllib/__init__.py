"""Reinforcement learning on Ray when the reward cannot be trusted.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the correctors do not
bring in Ray, and the command line starts quickly.
"""

import importlib
import sys
from typing import Any

import lazy_loader

from robust_rllib.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _MovedModules:
    """RLlib's checkpoints name classes by the modules that had them then. Python asks here for one that it lacks."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> Any:
        if not name.startswith(f"{__name__}."):
            return None
        return importlib.import_module(f"{__name__}.store.upgrade").find_moved(name)


sys.meta_path.append(_MovedModules)
