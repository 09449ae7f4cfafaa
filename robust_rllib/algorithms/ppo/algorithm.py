"""PPO's config and Algorithm."""

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.config import ArrayConfig
from robust_rllib.algorithms.ppo.learner import PPOLearner
from robust_rllib.algorithms.ppo.module import PPOModule


class PaperPPOConfig(ArrayConfig):
    """PPO as in the reward-critic paper, which follows Spinning Up. It takes continuous or discrete actions.

    `training` takes `gamma`, `network`, `hidden`, `precision`, `train_batch_size`, `num_envs`, `gae_lambda`,
    `clip_param`, `lr`, `policy_steps`, `max_kl`, `value_lr`, `value_steps`, `minibatch_size`, `entropy_coeff`,
    `initial_log_std`, `clip_actions`, `bootstrap_time_limits`, `value_targets`, `normalize_values`,
    `zero_output_layers`, `grad_clip` and `policy_tau`. docs/reference/keys.md explains them.

    Args:
        algo_class: The Algorithm that it builds, if that is a subclass of your own.

    Example:
        >>> from robust_rllib import PaperPPOConfig
        >>> config = PaperPPOConfig().environment("CartPole-v1").training(hidden=[64, 64], gae_lambda=0.95)
        >>> config.train_batch_size
        4000
        >>> config.build_algo().train()["metrics"]  # doctest: +SKIP
    """

    name = "ppo"
    module_class = PPOModule
    default_learner_class = PPOLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or PaperPPO)

    @property
    def num_envs(self) -> int:
        return self.num_envs_per_env_runner

    @num_envs.setter
    def num_envs(self, count: int) -> None:
        self.num_envs_per_env_runner: int = count

    def steps_per_round(self) -> int:
        return self.settings.train_batch_size


class PaperPPO(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> PaperPPOConfig:
        return PaperPPOConfig()

    shortens_last_round = False  # full-batch steps on a sliver of a batch would undo the training
