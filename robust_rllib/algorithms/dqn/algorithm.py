"""DQN's config and Algorithm."""

from robust_rllib.algorithms.dqn.learner import DQNLearner
from robust_rllib.algorithms.dqn.module import DQNModule
from robust_rllib.algorithms.off_policy import ReplayAlgorithm, ReplayConfig


class PaperDQNConfig(ReplayConfig):
    """DQN at the reward-critic paper's CartPole settings. It takes Discrete actions.

    `training` takes `gamma`, `network`, `hidden`, `precision`, `lr`, `train_batch_size`, `buffer_capacity`,
    `warmup_steps`, `train_every`, `gradient_steps`, `corrector_interval`, `corrector_rehearsal`, `target_interval`,
    `final_epsilon`, `exploration_steps` and `grad_clip`. docs/reference/keys.md explains them.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import PaperDQNConfig
        >>> config = PaperDQNConfig().environment("CartPole-v1").training(exploration_steps=20_000)
        >>> config.final_epsilon
        0.04
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

    name = "dqn"
    module_class = DQNModule
    default_learner_class = DQNLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or PaperDQN)


class PaperDQN(ReplayAlgorithm):
    @classmethod
    def get_default_config(cls) -> PaperDQNConfig:
        return PaperDQNConfig()
