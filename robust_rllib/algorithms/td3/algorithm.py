"""The configs and Algorithms of TD3, DDPG and ADER."""

from typing import Any

from robust_rllib.algorithms.off_policy import ReplayAlgorithm, ReplayConfig
from robust_rllib.algorithms.td3.learner import TD3Learner
from robust_rllib.algorithms.td3.module import TD3Module


class TD3Config(ReplayConfig):
    name = "td3"
    module_class = TD3Module
    default_learner_class = TD3Learner
    critic_count = 2

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or TD3)

    @property
    def model_config(self) -> dict[str, Any]:
        return super().model_config | {"critic_count": self.critic_count}


class DDPGConfig(TD3Config):
    name = "ddpg"
    critic_count = 1

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DDPG)


class ADERConfig(TD3Config):
    name = "ader"

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ADER)


class TD3(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> TD3Config:
        return TD3Config()


class DDPG(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> DDPGConfig:
        return DDPGConfig()


class ADER(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ADERConfig:
        return ADERConfig()
