"""RLlib algorithms. Importing this package registers them with Tune, under their class names.

They have their own sampler and update loop, because RLlib's per-step episodes, connectors and metrics cost several
times MuJoCo's physics. RLlib's PPO would not serve either: it clips the value loss, adds a KL loss, shares one
optimiser and never stops on KL, and the paper's does none of these.
"""

import pkgutil

from ray import tune

from robust_rllib.algorithms.config import ArrayConfig
from robust_rllib.spec.algorithms import ALGORITHMS

CONFIGS: dict[str, type[ArrayConfig]] = {name: pkgutil.resolve_name(row.class_name) for name, row in ALGORITHMS.items()}

for _config in CONFIGS.values():
    _algorithm = _config().algo_class
    tune.register_trainable(_algorithm.__name__, _algorithm)
