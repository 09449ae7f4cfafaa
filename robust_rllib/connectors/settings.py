"""The settings of rewards and units, as they are read from any RLlib config."""

from collections.abc import Callable

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from robust_rllib.environments.scales import REWARDS
from robust_rllib.spec.settings import parse, under
from robust_rllib.spec.trial import Normalize, RewardSettings, parse_normalize

#: The entry of `learner_config_dict` with the reward settings. Every RLlib config carries that dictionary.
CONFIG_KEY = "robust_rllib"


def reward_settings(config: AlgorithmConfig) -> RewardSettings:
    return parse(RewardSettings, config.learner_config_dict.get(CONFIG_KEY, {}).get("rewards", {}))


def normalize_settings(config: AlgorithmConfig) -> Normalize:
    """RLlib's own configs have no such key. There it is `auto`, and reaches the reward critics alone."""
    with under("normalize"):
        return parse_normalize(getattr(config, "normalize", "auto"))


def unit_switches(config: AlgorithmConfig, features: str, settle: Callable[[str, bool], bool]) -> Normalize:
    """The switches of `normalize`, with each `auto` left to `settle(subject, what the steps say)`.

    `features` is the subject that stands for the observations: the networks' or the corrector's.
    """
    given, subjects = normalize_settings(config), {"observations": features, "rewards": REWARDS}
    left = [key for key in subjects if getattr(given, key) == "auto"]
    return given.model_copy(update={key: lambda own, key=key: settle(subjects[key], own) for key in left})


def reward_seed(config: AlgorithmConfig) -> int | None:
    """An unseeded config still needs one seed, so that its runners and learner agree on the matrix."""
    if config.seed is not None:
        return config.seed
    return config.learner_config_dict.get(CONFIG_KEY, {}).get("fallback_seed")
