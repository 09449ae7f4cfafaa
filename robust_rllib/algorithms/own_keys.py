"""The keys that a user's subclass of a config adds, and the defaults that it changes."""

import functools
import inspect
from typing import Any, ClassVar, get_origin

from pydantic import create_model

from robust_rllib.spec.settings import Typed


def take_declared(config_class: type, built_in: type[Typed]) -> dict[str, tuple[Any, Any]]:
    """The type and default of each key in the class's body. The type is None where a parent has the key.

    They are taken off the class, where they would hide a property or be hidden by an instance's value.
    """
    parent: Any = config_class.__mro__[1]
    inherited = (built_in.model_fields.keys() - {"type"}) | parent.declared_keys.keys()
    types, declared = inspect.get_annotations(config_class, eval_str=True), {}
    for name, default in list(vars(config_class).items()):
        is_new = name in types and not (name.startswith("_") or hasattr(parent, name))
        is_key = name in inherited or (is_new and get_origin(types[name]) is not ClassVar)
        if is_key and not hasattr(default, "__get__"):
            kind = parent.declared_keys.get(name, (None,))[0] if name in inherited else types[name]
            declared[name] = kind, default
            delattr(config_class, name)
    return declared


@functools.cache
def settings_class(config_class: Any, built_in: type[Typed]) -> type[Typed]:
    added: Any = {name: field for name, field in config_class.declared_keys.items() if field[0] is not None}
    if not added:
        return built_in
    options = {"arbitrary_types_allowed": True}
    return create_model(config_class.__name__, __base__=built_in, __cls_kwargs__=options, **added)
