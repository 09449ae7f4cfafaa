"""Refusing the settings and hooks of RLlib's that training here would never read or call."""

import functools
import logging
import re
from collections.abc import Collection, Iterable
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import force_list

from robust_rllib.algorithms.env_runner import ArrayEnvRunner
from robust_rllib.algorithms.module import TARGET_PREFIX
from robust_rllib.connectors import ray_private
from robust_rllib.errors import InputError
from robust_rllib.spec.algorithms import SEVERAL_LEARNERS

_LOGGER = logging.getLogger("robust_rllib")

# Listing what works, rather than what does not, also refuses whatever a later RLlib adds.
_IN_EFFECT = re.compile(
    "algo_class|policies|seed|grad_clip|log_level|log_sys_usage|simple_optimizer|stats_cls_lookup|learner_config_dict"
    "|env|env_config|disable_env_checking|env_runner_cls|gym_env_vectorize_mode|create_env_on_local_worker"
    "|num_env_runners|num_envs_per_env_runner|num_learners|local_gpu_idx|placement_strategy"
    "|extra_python_environs_.*|(num_cpus|num_gpus|custom_resources)_(for_main_process|per_env_runner|per_learner)"
    "|(restart_failed|ignore|max_num|delay_between|num_consecutive|validate)_env_runner.*|env_runner_.*_timeout_s"
    "|evaluation_.*|custom_evaluation_function|metrics_num_episodes_for_smoothing"
    "|min_time_s_per_iteration|min_sample_timesteps_per_iteration"
    "|callbacks_(class|on_(algorithm_init|env_runners_recreated|checkpoint_loaded|environment_created|train_result))"
    "|callbacks_on_evaluate_(start|end)"
)
_EPISODE_EVENTS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end", "on_sample_end")
_OLD_STACK_EVENTS = ("on_postprocess_trajectory", "on_learn_on_batch", "on_create_policy", "on_sub_environment_created")
_CONNECTOR_HOOKS = ("build_env_to_module_connector", "build_module_to_env_connector", "build_learner_connector")
_ACTING_HOOKS = (
    *(f"{prefix}forward_{use}" for prefix in ("", "_") for use in ("inference", "exploration")),
    *(f"get_{use}_action_dist_cls" for use in ("inference", "exploration", "train")),
    "_forward",
    "get_initial_state",
)

_USE_A_WRAPPER = (
    "Training samples into arrays, with no episodes. Use a Gymnasium wrapper around the environment instead, "
    "or compute_loss_for_module for the train batch."
)
_USE_NETWORK = "Choose the networks with training(network={...}, hidden=[...])."
_REMEDIES = {
    "model|model_config|rl_module_spec": _USE_NETWORK,
    ".*connector.*|callbacks_.*|clip_rewards": _USE_A_WRAPPER,
    "observation_filter|normalize_actions": "Use environment(normalize=...).",
    "rollout_fragment_length|batch_mode": "Use train_batch_size for PPO, and train_every for the others.",
    "explore": "Set it in evaluation_config.",
    "optimizer|torch_lr_scheduler_classes": "Override the learner's configure_optimizers_for_module.",
}


@functools.cache
def unsupported_defaults() -> dict[str, Any]:
    """RLlib's settings that have no effect here, by attribute, with their defaults."""
    defaults = vars(AlgorithmConfig()) | {"normalize_actions": False}
    names = [name for name in defaults if not (name.startswith("_") or _IN_EFFECT.fullmatch(name))]
    return {name: defaults[name] for name in (*names, *ray_private.SETTINGS.values())}


def _no_effect(what: str, config: Any, remedy: str) -> InputError:
    return InputError(f"{what} would have no effect on {type(config).__name__}. {remedy}")


def _setting_refused(name: str, config: Any) -> InputError:
    remedy = next((_REMEDIES[names] for names in _REMEDIES if re.fullmatch(names, name)), "Remove it.")
    return _no_effect(name, config, remedy)


def _overridden(own: type, base: type, names: Iterable[str]) -> list[str]:
    return [f"{own.__name__}.{name}" for name in names if getattr(own, name, None) is not getattr(base, name, None)]


def _check_class(config: Any, own: Any, base: type, unused_hooks: Iterable[str], remedy: str) -> None:
    if not (isinstance(own, type) and issubclass(own, base)):
        raise InputError(f"{type(config).__name__} cannot train with {own}. Derive it from {base.__name__}.")
    for hook in _overridden(own, base, unused_hooks):
        raise _no_effect(hook, config, remedy)


def _check_callbacks(config: Any) -> None:
    for own in force_list(config.callbacks_class):
        if not isinstance(own, type):  # a function that makes one
            own = type(own())
        for hook in _overridden(own, RLlibCallback, _OLD_STACK_EVENTS):
            raise _no_effect(hook, config, "Only RLlib's old API stack calls it. Remove it.")
        for hook in _overridden(own, RLlibCallback, _EPISODE_EVENTS):
            if not (config.evaluation_interval or config.evaluation_num_env_runners):
                raise _no_effect(hook, config, _USE_A_WRAPPER)
            _LOGGER.warning("%s runs in evaluation only. %s", hook, _USE_A_WRAPPER)


def refuse_unsupported_config(config: Any, keys: Collection[str], built_in: Any) -> None:
    """`keys` are the algorithm's own, and `built_in` is the config of this package's that it derives from."""
    if config.num_learners > 1:
        raise InputError(f"num_learners: {SEVERAL_LEARNERS} Use 0 or 1.")
    if config.is_multi_agent:
        raise InputError(f"{config.name} trains a single agent. Remove the multi_agent settings.")
    for name, default in unsupported_defaults().items():
        if name not in keys and getattr(config, name) != default:
            raise _setting_refused(name.lstrip("_"), config)
    spec = config.rl_module_spec
    if not isinstance(spec, RLModuleSpec) or spec.model_config or spec.catalog_class:
        raise _setting_refused("rl_module_spec", config)
    _check_callbacks(config)
    _check_class(config, type(config), built_in, _CONNECTOR_HOOKS, _USE_A_WRAPPER)
    _check_class(config, spec.module_class, built_in.module_class, _ACTING_HOOKS, _USE_NETWORK)
    _check_class(config, config.env_runner_cls, ArrayEnvRunner, ("sample", *ray_private.SAMPLE_METHODS), _USE_A_WRAPPER)
    _check_class(
        config,
        config.learner_class,
        built_in.default_learner_class,
        ("should_module_be_updated", *ray_private.UPDATE_METHODS),
        "Override compute_loss_for_module, compute_gradients or apply_gradients.",
    )


def refuse_unsupported_learner(learner: Any) -> None:
    """What shows only once a subclass's `build` is done."""
    name, nets = type(learner).__name__, learner.nets
    if len(ray_private.learner_pipeline(learner)) != learner.default_connectors:
        raise InputError(f"{name} adds a learner connector, which would have no effect. {_USE_A_WRAPPER}")
    if learner.config.precision != "float32" and nets.made_networks.isdisjoint(nets.modules()):
        raise InputError(
            f"precision would have no effect, since {type(nets).__name__} builds no network with "
            "make_network. Remove it, and use torch.autocast in your own networks."
        )
    for key, target in nets.named_children():
        followed = getattr(nets, key.removeprefix(TARGET_PREFIX), target)
        if [*target.state_dict()] != [*followed.state_dict()]:
            raise InputError(
                f"{key} lacks a change that was made to the network that it follows. Make that change in the "
                "module's make_network, which runs before the target is copied."
            )
    optimised = {id(parameter) for _, parameters in learner.optimised for parameter in parameters}
    for key, parameter in nets.named_parameters():
        if parameter.requires_grad and id(parameter) not in optimised:
            raise InputError(
                f"no optimiser of {name} has the parameter {key}, so it would never train. Register one in "
                "configure_optimizers_for_module, or turn its requires_grad off."
            )
