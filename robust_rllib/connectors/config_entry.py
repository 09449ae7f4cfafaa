"""What the connectors read from an RLlib config."""

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from robust_rllib.spec.environment import Normalize, parse_normalize
from robust_rllib.spec.rewards import RewardSettings
from robust_rllib.spec.settings import parse, under

#: The entry of `learner_config_dict` with the reward settings. Every RLlib config carries that dictionary.
CONFIG_KEY = "robust_rllib"


def reward_settings(config: AlgorithmConfig) -> RewardSettings:
    return parse(RewardSettings, config.learner_config_dict.get(CONFIG_KEY, {}).get("rewards", {}))


def normalize_settings(config: AlgorithmConfig) -> Normalize:
    """RLlib's own configs have no such key. There it is `auto`, and reaches the reward critics alone."""
    with under("normalize"):
        return parse_normalize(getattr(config, "normalize", "auto"))


def reward_seed(config: AlgorithmConfig) -> int | None:
    """An unseeded config still needs one seed, so that its runners and learner agree on the matrix."""
    if config.seed is not None:
        return config.seed
    return config.learner_config_dict.get(CONFIG_KEY, {}).get("fallback_seed")
