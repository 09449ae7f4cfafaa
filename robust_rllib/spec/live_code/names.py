"""The names of live parts, and what they stand for in this process.

A class goes by `__main__:Name`, and an environment by `the environment Mine-v0`.
"""

import ast
import functools
import inspect
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from robust_rllib.spec.settings import KeyProblem, Path

if TYPE_CHECKING:
    from gymnasium.envs.registration import EnvSpec

MAIN = "__main__"
IN_MAIN, ENVIRONMENT = f"{MAIN}:", "the environment "


def namespace() -> dict[str, Any]:
    """The global names of the notebook or script."""
    return vars(sys.modules[MAIN])


def is_live(name: str) -> bool:
    return name.startswith((IN_MAIN, ENVIRONMENT))


def live_names(env: Any, types: Iterable[Any]) -> list[str]:
    """Those that a setting with this `env` and these `type`s may use. Only this process knows whether an id is live."""
    names = sorted({name for name in types if str(name).startswith(IN_MAIN)})
    return (
        [ENVIRONMENT + env, *names] if isinstance(env, str) and (env.startswith(IN_MAIN) or ":" not in env) else names
    )


def defined(name: str) -> Any:
    """The class or function of that name, if the notebook or script itself defines one.

    What it has only imported does not count, so the command line and Ray's workers define nothing by chance.
    """
    found = namespace().get(name)
    return found if callable(found) and getattr(found, "__module__", None) == MAIN else None


@functools.cache
def _gymnasiums_own() -> dict[str, dict[str, Any]]:
    """The keywords of each of its registrations. Its registry does not say who made an entry, so they are reread."""
    from gymnasium import envs

    found: dict[str, dict[str, Any]] = {}
    tree = ast.parse(inspect.getsource(envs))
    tree.body = [each for each in tree.body if getattr(each, "module", None) != "gymnasium.envs.registration"]
    exec(compile(tree, envs.__file__, "exec"), {"register": lambda id, **keywords: found.update({id: keywords})})
    return {name: keywords for name, keywords in found.items() if isinstance(keywords.get("entry_point"), str)}


def is_gymnasiums(env_id: str) -> bool:
    return env_id in _gymnasiums_own()


def added_registrations() -> dict[str, "EnvSpec"]:
    """Those that a new process would lack, or would have otherwise."""
    if "gymnasium" not in sys.modules:
        return {}
    from gymnasium.envs.registration import registry

    def is_added(spec: "EnvSpec") -> bool:
        own, fields = _gymnasiums_own().get(spec.id), ("entry_point", "kwargs", "max_episode_steps")
        return not own or any(repr(getattr(spec, each) or None) != repr(own.get(each) or None) for each in fields)

    return {name: spec for name, spec in list(registry.items()) if is_added(spec)}


def full_id(env_id: str) -> str:
    """As Gymnasium reads it: one without a version means the latest."""
    from gymnasium.envs.registration import ENV_ID_RE, find_highest_version, get_env_id, parse_env_id

    if not ENV_ID_RE.fullmatch(env_id):
        return env_id
    space, name, version = parse_env_id(env_id)
    return get_env_id(space, name, find_highest_version(space, name) if version is None else version)


def find(name: str) -> Any:
    """The class, function or registration that a live name stands for. None if it is not at hand."""
    text = name.removeprefix(ENVIRONMENT)
    if text.startswith(IN_MAIN) and (found := defined(text.removeprefix(IN_MAIN))):
        return found
    added = added_registrations() if name.startswith(ENVIRONMENT) else {}
    return added.get(full_id(text.removeprefix(IN_MAIN))) if added else None


def why_not_found(name: str) -> str:
    """For a name that begins with `__main__:`."""
    own = name.removeprefix(IN_MAIN)
    if inspect.isclass(found := namespace().get(own)):
        return f"{name} is only imported here. Give the class itself, or write {found.__module__}:{found.__name__}."
    return (
        f"{name} names a part of a notebook or script, and this process has none of that name. Define it, and then "
        f"call robust_rllib.run there. For the command line, move it to a file such as my_parts.py, and write "
        f"my_parts:{own}."
    )


def name_of(value: Any, path: Path) -> str:
    """As an experiment file would name a class that a dict gives as an object. `path` is the key that holds it."""
    keys = [key for key in ".".join(path).split(".") if not (key.isdigit() or key == "grid")]
    if not hasattr(value, "__qualname__"):
        kind = type(value).__name__
        raise KeyProblem(path, f"this is an instance. Give the class, with its arguments as keys: {{'type': {kind}}}.")
    if keys[-1:] not in (["type"], ["env"]):
        raise KeyProblem(path, f"{value!r:.60} is not valid. A class can stand only under `env` or `type`.")
    module, own = value.__module__, value.__qualname__
    held = getattr(sys.modules.get(module), "__dict__", {})
    names = [own] if held.get(own) is value else [name for name in held if held[name] is value and name[0] != "_"]
    if len(names) == 1:
        if keys[-1] == "env" and module != MAIN and (env_id := full_id(names[0])) in added_registrations():
            raise KeyProblem(path, f"{own} is also registered, so give its id: '{module}:{env_id}'.")
        return f"{module}:{names[0]}"
    if names:
        problem = f"{own} goes by several names, so a trial could not be named after it. Write '{module}:{names[0]}'."
    elif own in held:
        problem = (
            f"this is not the class that is now called {own}, which has been defined again. Make the experiment's dict "
            "again. To compare two classes, give them two names."
        )
    else:
        problem = (
            f"{own} has no name of its own, by which its trials could be found again. Define it at the top level of a "
            "cell, script or module, and give what varies as its keys."
        )
    raise KeyProblem(path, problem)
