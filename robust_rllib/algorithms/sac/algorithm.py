"""SAC's config and Algorithm."""

from robust_rllib.algorithms.off_policy import ReplayAlgorithm, ReplayConfig
from robust_rllib.algorithms.sac.learner import SACLearner
from robust_rllib.algorithms.sac.module import SACModule


class ArraySACConfig(ReplayConfig):
    """Soft actor-critic, with twin critics and a learnt temperature. It takes actions in a bounded Box.

    `training` takes `gamma`, `network`, `hidden`, `precision`, `lr`, `train_batch_size`, `buffer_capacity`,
    `warmup_steps`, `train_every`, `gradient_steps`, `corrector_interval`, `corrector_rehearsal`, `critic_lr`, `tau`,
    `initial_alpha` and `target_entropy`. docs/reference/keys.md explains them.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import ArraySACConfig
        >>> config = ArraySACConfig().environment("Pendulum-v1").training(warmup_steps=500)
        >>> config.target_entropy
        'auto'
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

    name = "sac"
    module_class = SACModule
    default_learner_class = SACLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ArraySAC)


class ArraySAC(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArraySACConfig:
        return ArraySACConfig()
