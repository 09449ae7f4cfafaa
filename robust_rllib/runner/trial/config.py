"""A trial as an RLlib config."""

import pkgutil
from typing import Any

from robust_rllib.algorithms import CONFIGS
from robust_rllib.algorithms.config import ArrayConfig
from robust_rllib.algorithms.dqn.algorithm import PaperDQNConfig
from robust_rllib.algorithms.dqn.module import default_exploration_steps
from robust_rllib.connectors.configure import with_rewards
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.factory import make_wrapped
from robust_rllib.runner.trial.resolving import resolve
from robust_rllib.spec.part import import_class
from robust_rllib.spec.revisions import TABLES, sections
from robust_rllib.spec.secrets import revealed
from robust_rllib.spec.settings import Typed
from robust_rllib.spec.trial import Setting, Trial


class _TrialEnv(CheckedEnv):
    """RLlib would read an id such as `package.module:Env-v0` as a class path, so it is given a class."""

    def __new__(cls, config: dict[str, Any]) -> Any:
        if config["settings"].vectorized:  # the runner adapts it
            return make_wrapped(config["settings"], config["num_envs"])
        return super().__new__(cls)

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(make_wrapped(config["settings"]), config["settings"].true_reward)


def algorithm_config(section: Typed) -> ArrayConfig:
    """The config that an `algorithm` section names, with its keys."""
    parents = f"one of robust_rllib's {', '.join(each.__name__ for each in CONFIGS.values())}"
    config = (CONFIGS.get(section.type) or import_class(section.type, ArrayConfig, parents))()
    config.training(**revealed(section.parameters()))
    for key, value in config.settings.parameters().items():  # a subclass's are parsed only here, from the file's text
        setattr(config, key, value)
    return config


def inherited_parts(setting: Setting) -> list[str]:
    """The built-in parts that the user's classes derive from."""
    parts = []
    for kind, section in sections(setting.to_dict()):
        if kind in TABLES and ":" in section["type"]:
            own, rows = import_class(section["type"], object), TABLES[kind].items()
            parts += [f"{kind}.{name}" for name, row in rows if issubclass(own, pkgutil.resolve_name(row.class_name))]
    return parts


def rllib_config(trial: Trial, cpus: int = 1, gpus: float = 0) -> ArrayConfig:
    setting = resolve(trial.setting).setting
    config = algorithm_config(setting.algorithm)
    if isinstance(config, PaperDQNConfig) and config.exploration_steps is None:
        # A trial that begins with a policy does not begin by acting at random.
        config.training(exploration_steps=1 if setting.start_from else default_exploration_steps(setting.env_steps))
    config.environment(_TrialEnv, env_config={"settings": setting.environment()})
    if setting.vectorized:
        config.env_runners(gym_env_vectorize_mode="vector_entry_point")
    config.environment(normalize=setting.normalize.model_dump(), true_reward=setting.true_reward)
    config.debugging(seed=trial.seed, log_sys_usage=False)
    config.resources(num_cpus_for_main_process=cpus)
    config.learners(num_gpus_per_learner=gpus)
    return with_rewards(config, **setting.model_dump(include={"perturbation", "corrector", "reward_range", "trusted"}))
