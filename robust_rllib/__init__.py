"""Reinforcement learning on Ray when the reward cannot be trusted.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the correctors do not
bring in Ray, and the command line starts quickly.
"""

import lazy_loader

from robust_rllib.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
