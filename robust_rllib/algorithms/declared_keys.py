"""The keys that a user's subclass of a config declares, and the names that are refused as mistakes.

Nothing built in reads what a subclass adds. The contract is therefore:

- A subclass with no hook of its own can use nothing that it adds, so each doubtful name is refused.
- With a hook, what it adds is taken to be used. Only a second spelling of a built-in key or hook is refused, and
  another doubtful name gets a warning.
- A name in the config's `own_names` is never doubted.
"""

import difflib
import functools
import inspect
import logging
import pkgutil
from typing import Any

from pydantic import create_model
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from robust_rllib.algorithms.unsupported import unsupported_defaults
from robust_rllib.errors import InputError
from robust_rllib.spec.settings import Typed

RLLIBS_SETTINGS = frozenset(vars(AlgorithmConfig()))

_LOGGER = logging.getLogger("robust_rllib")
_LIBRARIES = ("builtins", "ray", "robust_rllib", "torch")
#: The class that each is a hook of.
_HOOKS = {
    **dict.fromkeys(("default_learner_class", "get_default_learner_class", "module_class"), "config"),
    **dict.fromkeys(("compute_loss_for_module", "compute_losses", "configure_optimizers_for_module"), "learner"),
    **dict.fromkeys(("compute_gradients", "postprocess_gradients", "apply_gradients"), "learner"),
    **dict.fromkeys(("before_gradient_based_update", "after_gradient_based_update"), "learner"),
    "postprocess_gradients_for_module": "learner",
    "_forward_train": "module",
}
#: The methods with which RLlib's way declares keys and names classes. They use no key.
_DECLARING = ("__init__", "training", "get_default_learner_class", "get_default_rl_module_spec")
#: RLlib's names for keys that have another name here.
_RENAMED = {
    "lambda_": "gae_lambda",
    "num_epochs": "policy_steps",
    "actor_lr": "lr",
    "epsilon": "final_epsilon",
    "num_steps_sampled_before_learning_starts": "warmup_steps",
    "target_network_update_freq": "target_interval",
    "training_intensity": "gradient_steps",
}
#: The least likeness of a doubtful name; and of a misspelt key or hook. `compute_kl_loss` may well be a helper.
_SIMILAR, _MISSPELT_KEY, _MISSPELT_HOOK = 0.8, 0.88, 0.94


def take_declared(config_class: type, built_in: type[Typed]) -> dict[str, tuple[Any, Any]]:
    """The type and default of each key in the body of the class or a parent. An inherited key's type is None.

    They are taken off the class, where they would hide a property or be hidden by an instance's value.
    """
    parents, types = config_class.__mro__[1:], inspect.get_annotations(config_class)
    declared = {name: key for parent in parents[::-1] for name, key in vars(parent).get("declared_keys", {}).items()}
    for name, default in list(vars(config_class).items()):
        if name.startswith("_") or hasattr(default, "__get__"):
            continue
        if name in declared or (name in built_in.model_fields and name != "type"):
            declared[name] = declared.get(name, (None,))[0], default
        elif name in types and "ClassVar" not in str(types[name]) and not any(hasattr(each, name) for each in parents):
            declared[name] = types[name], default
        elif name in RLLIBS_SETTINGS:
            declared[name] = None, default
        else:
            continue
        delattr(config_class, name)
    return declared


@functools.cache
def settings_class(config_class: Any, built_in: type[Typed]) -> type[Typed]:
    added: Any = {name: field for name, field in config_class.declared_keys.items() if field[0] is not None}
    if not added:
        return built_in
    options = {"arbitrary_types_allowed": True}
    return create_model(
        config_class.__name__, __base__=built_in, __module__=config_class.__module__, __cls_kwargs__=options, **added
    )


@functools.cache
def _rllibs_names() -> set[str]:
    """The settings and hooks of RLlib's own algorithms, which people carry over."""
    names: set[str] = set()
    for name in ("ppo:PPOConfig", "dqn:DQNConfig", "sac:SACConfig"):
        config = pkgutil.resolve_name(f"ray.rllib.algorithms.{name}")()
        classes = config.get_default_learner_class(), config.get_default_rl_module_spec().module_class
        names.update(vars(config), *map(dir, classes))
    return names


def _is_users(thing: Any) -> bool:
    return str(getattr(thing, "__module__", None)).partition(".")[0] not in _LIBRARIES


def _users_attributes(own: type) -> dict[str, tuple[str, Any]]:
    """What the user's classes among `own` and its parents define, each with the name of its class."""
    users = filter(_is_users, own.__mro__[::-1])
    return {name: (each.__name__, value) for each in users for name, value in vars(each).items()}


def _overrides(own: type, name: str) -> bool:
    return any(hasattr(each, name) for each in own.__mro__ if not _is_users(each))


def _has_own_hook(config: Any) -> bool:
    """Whether training runs any code of the user's that could read a key or call a method."""
    callbacks = (each for name, given in vars(config).items() if "callbacks" in name for each in force_list(given))
    classes = config.learner_class, config.rl_module_spec.module_class, config.algo_class, config.env_runner_cls
    return any(callable(each) and _is_users(each) for each in callbacks) or any(
        hasattr(value, "__get__") and _overrides(own, name) and not (own is type(config) and name in _DECLARING)
        for own in (type(config), *classes)
        if isinstance(own, type)
        for name, (_, value) in _users_attributes(own).items()
        if name not in ("__dict__", "__weakref__")
    )


def _doubt(name: str, keys: list[str]) -> tuple[str, bool]:
    """Why the name may be a mistake, if it may; and whether it is a second spelling of a built-in one."""
    if name in _HOOKS:
        return f"It is a hook of the {_HOOKS[name]}. Move it there.", True
    if _RENAMED.get(name) in keys:
        return f"It is RLlib's name for '{_RENAMED[name]}'. Set that instead.", True
    for nearest in difflib.get_close_matches(name, [*_HOOKS, *keys], 1, _SIMILAR):
        likeness = difflib.SequenceMatcher(None, nearest, name).ratio()
        return f"Did you mean '{nearest}'?", likeness >= (_MISSPELT_HOOK if nearest in _HOOKS else _MISSPELT_KEY)
    return "Only RLlib's own algorithms use it." if name in _rllibs_names() else "", False


@functools.cache
def _warn_once(text: str) -> None:
    _LOGGER.warning(text)


def refuse_mistaken_names(config: Any, built_in: Any) -> None:
    """Holds a config to this module's contract. `built_in` is the config of this package's that it derives from."""
    parent = built_in()
    accepted = (vars(parent).keys() - unsupported_defaults().keys()) | {*parent.typed_keys}
    accepted |= {name for each in type(config).__mro__ for name in force_list(vars(each).get("own_names"))}
    keys = [key for key in config.training_keys() if key not in accepted]
    added = {
        name: owner
        for own in (type(config), config.learner_class, config.rl_module_spec.module_class)
        for name, (owner, _) in _users_attributes(own).items()
        if not (name.startswith("__") or name in accepted or _overrides(own, name))
    } | dict.fromkeys(keys, type(config).__name__)
    has_hook = _has_own_hook(config)
    for name, owner in sorted(added.items()):
        doubt, is_second_spelling = _doubt(name, parent.typed_keys)
        unused = f"{owner}.{name} would have no effect, since nothing built in reads or calls it."
        declare = f'If your own code uses it, say so in the config\'s class: own_names = ["{name}"].'
        if is_second_spelling or (doubt and not has_hook):
            raise InputError(f"{unused} {doubt} {declare}")
        if doubt:
            _warn_once(f"Nothing built in reads or calls {owner}.{name}. {doubt} {declare}")
        elif name in keys and not has_hook:
            problem = f"{unused} Read config.{name} in a learner, and make that the config's default_learner_class."
            if name in config.declared_keys and getattr(config, name) != config.declared_keys[name][1]:
                raise InputError(f"{problem} {declare}")
            _warn_once(problem)  # it may serve the user's script
