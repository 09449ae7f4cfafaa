"""SAC's config and Algorithm."""

from robust_rllib.algorithms.off_policy import ReplayAlgorithm, ReplayConfig
from robust_rllib.algorithms.sac.learner import SACLearner
from robust_rllib.algorithms.sac.module import SACModule


class ArraySACConfig(ReplayConfig):
    name = "sac"
    module_class = SACModule
    default_learner_class = SACLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ArraySAC)


class ArraySAC(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArraySACConfig:
        return ArraySACConfig()
