"""The keys that say which environment a trial has, and what is done about its units."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, field_validator

from robust_rllib.spec.settings import Custom, Data, KeyProblem, Settings, parse, require_mapping

#: Those of Gymnasium's own that give another reward than the environment inside them, and leave `info` as it is.
REWARD_CHANGING_WRAPPERS = frozenset(
    {
        *("AtariPreprocessing", "MaxAndSkipObservation"),
        *("ClipReward", "NormalizeReward", "TransformReward", "VectorizeTransformReward"),
    }
)
_BOOLEAN = TypeAdapter(bool)


#: A function is `auto` with a last word: it gets what the first values say, and returns what to do.
Switch = bool | Literal["auto"] | Callable[[bool], bool]


def _switch(value: Any) -> Switch:
    if callable(value):  # as a learner gives its corrector
        return value
    if isinstance(value, str) and value.lower() == "auto":
        return "auto"
    try:
        return _BOOLEAN.validate_python(value)
    except ValueError:
        raise ValueError(f"{value!r:.60} is not valid. Write auto, true or false") from None


SwitchKey = Annotated[Switch, PlainValidator(_switch)]


class Normalize(Settings):
    observations: SwitchKey = "auto"
    actions: SwitchKey = "auto"
    rewards: SwitchKey = "auto"


def parse_normalize(section: Any) -> Normalize:
    """One word stands for all three keys."""
    if isinstance(section, Normalize):
        return section
    if isinstance(section, Mapping):
        return parse(Normalize, section)
    try:
        return parse(Normalize, dict.fromkeys(Normalize.model_fields, section))
    except KeyProblem as error:
        raise KeyProblem((), error.problem) from None


def _wrapper(section: Any) -> Custom:
    name = require_mapping(section, "{type: FlattenObservation}").get("type")
    if not (isinstance(name, str) and re.fullmatch(r"(\w[\w.]*:)?\w+", name)):
        raise KeyProblem(("type",), "must name one of Gymnasium's wrappers, or package.module:Class.")
    return parse(Custom, section)


def merged(keywords: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    """Key by key at every depth, as an axis patches `base`."""
    result = dict(keywords)
    for key, value in patch.items():
        both_nest = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_nest else value
    return result


class EnvironmentSettings(Settings):
    env: Annotated[str, Field(min_length=1)]
    env_kwargs: dict[str, Data] = {}
    wrappers: Annotated[tuple[Annotated[Custom, BeforeValidator(_wrapper)], ...], Field(max_length=100)] = ()
    true_reward: Annotated[str, Field(min_length=1)] | None = None
    vectorized: bool = False

    @field_validator("env")
    @classmethod
    def _trimmed(cls, env: str) -> str:
        return env.strip()

    def environment(self, env_kwargs: Mapping[str, Any] | None = None) -> "EnvironmentSettings":
        """These keys alone, with more `env_kwargs` over their own."""
        keys = {name: getattr(self, name) for name in EnvironmentSettings.model_fields}
        keys["env_kwargs"] = merged(self.env_kwargs, env_kwargs or {})
        return EnvironmentSettings.model_construct(**keys)
