"""The keys that a user's subclass of a config adds, and the defaults that it changes."""

import functools
import inspect
from typing import Any

from pydantic import create_model
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from robust_rllib.spec.settings import Typed

RLLIBS_SETTINGS = frozenset(vars(AlgorithmConfig()))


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
