"""Holds a constructor's arguments to the rules of its section in an experiment file."""

from typing import Annotated, Any

from pydantic import Field

from robust_rllib.errors import InputError
from robust_rllib.spec.settings import KeyProblem, Settings, Typed, Whole, parse

Seed = Annotated[Whole, Field(ge=0)] | None


def validated(owner: str, rules: type[Settings], **given: Any) -> dict[str, Any]:
    """The `given` arguments as `rules` read them. `owner` names the class in a refusal."""
    try:
        settings = parse(rules, given | ({"type": owner} if issubclass(rules, Typed) else {}))
    except KeyProblem as error:
        raise InputError(f"{owner}: {error}") from None
    return {name: getattr(settings, name) for name in given}
