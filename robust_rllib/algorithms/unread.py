"""Refusing the keys and hooks of a user's classes that nothing would read or call."""

import contextlib
import difflib
import dis
import functools
import inspect
import logging
import pkgutil
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ray.rllib.utils import force_list

from robust_rllib.algorithms.refusals import idle_defaults
from robust_rllib.errors import InputError

_LOGGER = logging.getLogger("robust_rllib")
_LIBRARIES = ("builtins", "ray", "robust_rllib", "torch")
_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")

#: The class that each is a hook of.
_HOOKS = {
    **dict.fromkeys(("default_learner_class", "get_default_learner_class", "module_class"), "config"),
    **dict.fromkeys(("compute_loss_for_module", "compute_losses", "configure_optimizers_for_module"), "learner"),
    **dict.fromkeys(("compute_gradients", "postprocess_gradients", "apply_gradients"), "learner"),
    **dict.fromkeys(("before_gradient_based_update", "after_gradient_based_update"), "learner"),
    "postprocess_gradients_for_module": "learner",
    "_forward_train": "module",
}
_EARLIER_HOOKS = ("additional_update", "additional_update_for_module", "update_from_batch", "update_from_episodes")
_MISSPELT = 0.8  # the least likeness


@functools.cache
def _rllibs_names() -> set[str]:
    """The settings and hooks of RLlib's own algorithms, which people carry over."""
    names = set(_EARLIER_HOOKS)
    for name in ("ppo:PPOConfig", "dqn:DQNConfig", "sac:SACConfig"):
        config = pkgutil.resolve_name(f"ray.rllib.algorithms.{name}")()
        classes = config.get_default_learner_class(), config.get_default_rl_module_spec().module_class
        names.update(vars(config), *map(dir, classes))
    return names


def _is_users(thing: Any) -> bool:
    return isinstance(thing, type | FunctionType) and str(thing.__module__).partition(".")[0] not in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[tuple[str, str]]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _names_in(instruction.argval)
        elif isinstance(instruction.argval, str):
            yield instruction.opname, instruction.argval


def _enclosed(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            yield name, cell.cell_contents


def names_read(*roots: Any) -> set[str]:
    """The attributes and strings in a user's classes and functions, and in those that they refer to."""
    pending, seen, read = list(roots), set(), set()
    while pending:
        thing = pending.pop()
        if isinstance(thing, property | functools.cached_property | functools.partial):
            thing = thing.fget if isinstance(thing, property) else thing.func
        thing = inspect.unwrap(thing) if inspect.isroutine(thing) else thing
        if not _is_users(thing) or thing in seen:
            continue
        seen.add(thing)
        if isinstance(thing, type):
            pending += [*thing.__bases__, *vars(thing).values()]
            continue
        mentions = set(_names_in(thing.__code__))
        read |= {name for use, name in mentions if use in _READS} - {thing.__name__}  # that is its call to super
        scope = thing.__globals__ | dict(_enclosed(thing))
        names = {name for _, name in mentions}
        referred = [scope[name] for name in names & scope.keys()]
        pending += referred
        pending += [vars(each).get(name) for each in referred if isinstance(each, ModuleType) for name in names]
    return read


def _added_by(own: type) -> dict[str, str]:
    """The attributes of a user's class that override none of a library's, each with its class's name."""
    libraries = [each for each in own.__mro__ if not _is_users(each)]
    added = {name: each.__name__ for each in own.__mro__ if _is_users(each) for name in vars(each)}
    return {
        name: owner
        for name, owner in added.items()
        if not (name.startswith("__") or name == "declared_keys" or any(hasattr(each, name) for each in libraries))
    }


def _why_mistaken(name: str, keys: list[str]) -> str | None:
    if name in _HOOKS:
        return f"It is a hook of the {_HOOKS[name]}. Move it there."
    if nearest := difflib.get_close_matches(name, [*_HOOKS, *keys], 1, _MISSPELT):
        return f"Did you mean '{nearest[0]}'?"
    if name in _rllibs_names():
        return "Only RLlib's own algorithms use it. Remove it, or use it in your learner."
    return None


@functools.cache
def _warn_once(text: str) -> None:
    _LOGGER.warning(text)


def refuse_unread(config: Any, built_in: Any) -> None:
    """An unread attribute that is no likely mistake may serve the user's script, and is not refused."""
    classes = [type(config), config.learner_class, config.rl_module_spec.module_class]
    parent = built_in()
    in_effect = (vars(parent).keys() - idle_defaults().keys()) | {*parent.typed_keys}
    keys = [key for key in config.training_keys() if key not in in_effect]
    suspects = {name: owner for own in classes for name, owner in _added_by(own).items()}
    suspects |= dict.fromkeys(keys, type(config).__name__)
    if not suspects:
        return
    callbacks = (each for name, given in vars(config).items() if "callbacks" in name for each in force_list(given))
    read = names_read(*classes, config.algo_class, config.env_runner_cls, *callbacks)
    for name in sorted(suspects.keys() - read - in_effect):
        problem = f"{suspects[name]}.{name} would have no effect, since nothing reads or calls it."
        if why := _why_mistaken(name, parent.typed_keys):
            raise InputError(f"{problem} {why}")
        if name in keys:
            problem += f" Read config.{name} in a learner, and make that the config's default_learner_class."
            if name in config.declared_keys and getattr(config, name) != config.declared_keys[name][1]:
                raise InputError(problem)
            _warn_once(problem)
