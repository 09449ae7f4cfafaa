"""The one call that adds a perturbation and a corrector to an RLlib config."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

from robust_rllib.connectors.live_parts import has_remote_runners, with_live_parts
from robust_rllib.connectors.perturb import PerturbedEnvRunner
from robust_rllib.connectors.ray_private import ExplainsFailedRunners
from robust_rllib.connectors.settings import CONFIG_KEY
from robust_rllib.connectors.stock import StockCorrectionHook
from robust_rllib.errors import InputError
from robust_rllib.spec.algorithms import SEVERAL_LEARNERS
from robust_rllib.spec.correctors import GDRCSettings
from robust_rllib.spec.seeding import draw_seed
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import RewardSettings

Config = TypeVar("Config", bound=AlgorithmConfig)

_LOGGER = logging.getLogger("robust_rllib")
_RANGE_FROM_REPLAY = (
    "RLlib's own DQN and SAC show a corrector only replayed steps, so GDRC's range covers the whole replay buffer, "
    "not the latest rewards. For the paper's sliding window, use PaperDQNConfig or ArraySACConfig."
)


def with_rewards(
    config: Config,
    *,
    perturbation: Mapping[str, Any] | None = None,
    corrector: Mapping[str, Any] | None = None,
    reward_range: Sequence[float] | None = None,
    trusted: Mapping[str, Any] | None = None,
) -> Config:
    """Makes an RLlib config train on perturbed and corrected rewards, and evaluate on clean ones.

    Call it last, when the config's other settings are final. The keywords are those sections of an experiment file.

    With RLlib's own configs, `episode_return_mean` is the observed return and `clean_return_mean` the clean one. A
    corrector is refused with `n_step` above 1, several learners or a recurrent module. Their DQN and SAC show it only
    replayed steps, in no order, so `auto` cannot see drift or a stuck sensor there, and GDRC's range covers the whole
    buffer. A remote runner that is restored from a checkpoint draws fresh noise.

    Args:
        config: One of this package's configs, or RLlib's own single-agent PPO, DQN or SAC config.
        perturbation: The noise that is added to each reward, as a `type` with its keys.
        corrector: The corrector that the learner applies to its batches, as a `type` with its keys.
        reward_range: The lowest and the highest clean reward, for the parts that divide it into bins.
        trusted: Which true rewards the corrector may see. RLlib's own configs do not take it.

    Returns:
        A copy of `config`. The original is left as it was.

    Raises:
        InputError: If a section is not valid, or the config cannot train with it.

    Example:
        >>> from robust_rllib import PaperPPOConfig, with_rewards
        >>> config = with_rewards(
        ...     PaperPPOConfig().environment("CartPole-v1"),
        ...     perturbation={"type": "gcm", "bins": 2, "rate": 0.3},
        ...     corrector={"type": "drc"},
        ...     reward_range=(-2, 2),
        ... )
        >>> config.build_algo().train()["metrics"]["reward_error"]  # doctest: +SKIP
    """
    sections = {"perturbation": perturbation, "corrector": corrector, "reward_range": reward_range, "trusted": trusted}
    settings = parse(RewardSettings, sections)
    is_stock = not hasattr(config, "true_reward")  # as this package's configs have
    settings.require_trainable(getattr(config, "true_reward", None) is not None)
    if trusted and is_stock:
        raise InputError(
            "trusted: RLlib's own algorithms cannot carry trusted rewards to their learner. Use PaperPPOConfig, "
            "PaperDQNConfig or ArraySACConfig."
        )
    config = config.copy(copy_frozen=False)
    config.learner_config_dict[CONFIG_KEY] = {
        "rewards": settings.model_dump(mode="json"),
        "fallback_seed": draw_seed(np.random.default_rng()),
    }
    if config.is_multi_agent or not config.enable_env_runner_and_connector_v2:
        raise InputError("with_rewards needs a single-agent config on RLlib's new API stack.")
    if not issubclass(config.env_runner_cls or object, PerturbedEnvRunner) and settings.perturbation:
        if config.env_runner_cls is not None:
            raise InputError("with_rewards sets env_runner_cls. Remove yours, or use the PerturbedEnv wrapper.")
        config.env_runners(env_runner_cls=PerturbedEnvRunner)
    if is_stock and settings.corrector and not issubclass(config.learner_class, StockCorrectionHook):
        _check_stock(config)
        if isinstance(settings.corrector, GDRCSettings) and not isinstance(config, PPOConfig):
            _LOGGER.warning(_RANGE_FROM_REPLAY)
        learner = type(config.learner_class.__name__, (StockCorrectionHook, config.learner_class), {})
        config.learners(learner_class=learner)
    if is_stock:  # this package's see to both themselves
        config.learner_config_dict = with_live_parts(config)
        own = config.algo_class
        if has_remote_runners(config) and isinstance(own, type) and not issubclass(own, ExplainsFailedRunners):
            config.algo_class = type(own.__name__, (ExplainsFailedRunners, own), {})
    return config


def _check_stock(config: AlgorithmConfig) -> None:
    if not isinstance(config, PPOConfig | DQNConfig | SACConfig):
        raise InputError(f"a corrector works with RLlib's PPO, DQN and SAC, not with {type(config).__name__}.")
    if config.num_learners > 1:
        raise InputError(f"num_learners: {SEVERAL_LEARNERS} Use 0 or 1.")
    if getattr(config, "n_step", 1) != 1:
        raise InputError("n_step: the replay buffer sums rewards before a corrector can see each one. Set it to 1.")
