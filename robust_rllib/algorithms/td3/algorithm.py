"""The configs and Algorithms of TD3, DDPG and ADER."""

from typing import Any

from robust_rllib.algorithms.off_policy import ReplayAlgorithm, ReplayConfig
from robust_rllib.algorithms.td3.learner import TD3Learner
from robust_rllib.algorithms.td3.module import TD3Module


class TD3Config(ReplayConfig):
    """TD3: twin critics, delayed policy updates and target smoothing. It takes actions in a bounded Box.

    `training` takes `gamma`, `network`, `hidden`, `precision`, `lr`, `train_batch_size`, `buffer_capacity`,
    `warmup_steps`, `train_every`, `gradient_steps`, `corrector_interval`, `corrector_rehearsal`, `critic_lr`, `tau`,
    `exploration_noise`, `target_noise`, `target_noise_clip` and `policy_delay`. docs/reference/keys.md explains them.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import TD3Config
        >>> config = TD3Config().environment("Pendulum-v1").training(warmup_steps=500)
        >>> config.policy_delay
        2
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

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
    """DDPG: TD3 with one critic, no delay and no smoothing.

    `training` takes the keys of `TD3Config`.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import DDPGConfig
        >>> config = DDPGConfig().environment("Pendulum-v1").training(warmup_steps=500)
        >>> config.policy_delay
        1
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

    name = "ddpg"
    critic_count = 1

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DDPG)


class ADERConfig(TD3Config):
    """ADER: TD3 whose penalty on the critics' disagreement starts as a bonus.

    `training` takes the keys of `TD3Config`, and the penalty's schedule: `alpha`, `kappa`, `eta_steps` and `eta_hold`.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import ADERConfig
        >>> config = ADERConfig().environment("Pendulum-v1").training(eta_steps=1000, eta_hold=10_000)
        >>> config.kappa
        5
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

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
