"""Reinforcement learning on Ray when the reward cannot be trusted.

The names below are the public API. Each is imported on first use, so that the correctors do not
bring in Ray, and the command line starts quickly.
"""

import importlib
from typing import Any

_HOMES = {
    "algorithms.dqn.algorithm": ["PaperDQNConfig"],
    "algorithms.dqn.learner": ["DQNLearner"],
    "algorithms.ppo.algorithm": ["PaperPPOConfig"],
    "algorithms.ppo.learner": ["PPOLearner"],
    "algorithms.sac.algorithm": ["ArraySACConfig"],
    "algorithms.sac.learner": ["SACLearner"],
    "algorithms.td3.learner": ["TD3Learner"],
    "algorithms.td3.algorithm": ["ADERConfig", "DDPGConfig", "TD3Config"],
    "audit.frames": ["audit_log"],
    "connectors.configure": ["with_rewards"],
    "corrected.env": ["CorrectedEnv"],
    "report.frames": ["load_results"],
    "rewards.auto": ["AutoCorrector"],
    "rewards.bins": ["Bins"],
    "rewards.drc": ["DRC"],
    "rewards.estimator": ["RE"],
    "rewards.gdrc": ["GDRC"],
    "rewards.interfaces": ["Corrector", "Perturbation"],
    "rewards.mrc": ["MRC"],
    "rewards.surrogate": ["SR", "SRW"],
    "rewards.transitions": ["Transitions"],
    "wrapper": ["PerturbedEnv"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
