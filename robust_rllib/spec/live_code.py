"""Classes that are given as objects, in an experiment that is a dict."""

from typing import Any

from robust_rllib.spec.settings import KeyProblem, Path


def name_of(value: Any, path: Path) -> str:
    """As an experiment file would name it. `path` is the key that holds it."""
    if path[-1:] != ("type",) or not hasattr(value, "__qualname__"):
        raise KeyProblem(path, f"{value!r:.60} is not valid. A class can stand only under `type`, as {{'type': Mine}}.")
    return f"{value.__module__}:{value.__qualname__}"
