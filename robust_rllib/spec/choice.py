"""What the rule in `recommended.py` chooses for one setting, and whether it would still choose that."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field

from robust_rllib.spec import recommended
from robust_rllib.spec.algorithms import ALGORITHMS, PERCEPTRON
from robust_rllib.spec.part import parse_part
from robust_rllib.spec.settings import KeyProblem, Typed, dotted
from robust_rllib.spec.trial import Setting, parse_normalize

#: The keys of an algorithm that decide what its weights mean.
NETWORK_KEYS = ("type", "network", "hidden")


class Spaces(BaseModel, frozen=True):
    """All that a choice depends on in an environment. See `recommend`."""

    inputs: int = Field(ge=0, le=10**12)
    has_images: bool
    actions: Literal["discrete", "bounded", "unbounded"]
    #: Whether it declares that a second instance would do harm.
    alone: bool = False


class Needs(BaseModel, frozen=True):
    """All that a choice depends on. It is stored, so that the rule can be asked again without the environment."""

    env_steps: int = Field(ge=1, le=10**12)
    spaces: Spaces
    #: The keys of `normalize` that the user has set.
    normalize: dict[str, bool] = {}
    #: With `start_from`: the source's algorithm, which serves wherever the rule's has other networks.
    inherited: dict[str, Any] | None = None

    def choose(self) -> "Choice":
        spaces = self.spaces
        rule = recommended.recommend(
            self.env_steps,
            inputs=spaces.inputs,
            has_images=spaces.has_images,
            actions=spaces.actions,
            networks_of=self.inherited["type"] if self.inherited else None,
        )
        algorithm, switches = parse_part(rule["algorithm"], ALGORITHMS), parse_normalize(rule["normalize"])
        normalize = switches.model_dump(exclude_defaults=True)
        if self.inherited:
            source = parse_part(self.inherited, ALGORITHMS)
            if any(getattr(algorithm, key) != getattr(source, key) for key in NETWORK_KEYS):
                algorithm, normalize = source, {}
            normalize = {key: normalize[key] for key in normalize.keys() & {"rewards"}}  # the rest are the source's
        keys = algorithm.model_dump(mode="json", exclude_defaults=True)
        if self.inherited:
            keys.pop("exploration_steps", None)
        if spaces.alone and hasattr(algorithm, "num_envs"):
            keys["num_envs"] = 1
        return Choice(needs=self, algorithm=keys, normalize=normalize | self.normalize)


class Choice(BaseModel, frozen=True):
    """The trial keys `algorithm` and `normalize` as they would be written, which is without their defaults."""

    needs: Needs
    algorithm: dict[str, Any]
    normalize: dict[str, bool]

    @property
    def keys(self) -> dict[str, Any]:
        return {"algorithm": self.algorithm} | ({"normalize": self.normalize} if self.normalize else {})

    @property
    def lines(self) -> list[str]:
        """To paste into an experiment file."""
        form: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "width": float("inf")}
        return [f"{key}: {yaml.safe_dump(section, **form).strip()}" for key, section in self.keys.items()]

    @property
    def section(self) -> Typed:
        return parse_part(self.algorithm, ALGORITHMS)

    def applied_to(self, setting: Setting) -> Setting:
        """The setting that the pasted lines would give."""
        return setting.replaced(algorithm=self.section, normalize=parse_normalize(self.normalize))

    def differences(self, other: "Choice") -> list[str]:
        """The keys that differ, by their dotted paths."""
        own, theirs = dotted(self.keys), dotted(other.keys)
        paths = [path for path in own | theirs if own.get(path, ...) != theirs.get(path, ...)]
        return ["algorithm.type"] if "algorithm.type" in paths else paths

    def why_outdated(self) -> list[str]:
        try:
            paths = self.differences(self.needs.choose())
        except KeyProblem:
            return ["the algorithm that it took from its source has keys that this release lacks"]
        return [f"the recommended learner now has another {' and '.join(paths)}"] if paths else []


def names_own_class(algorithm: Mapping[str, Any]) -> bool:
    """Whether a stored `algorithm` section would import a user's code."""
    return algorithm["type"] not in ALGORITHMS or ":" in (algorithm.get("network") or dict(PERCEPTRON))["type"]


def stretched(algorithm: Mapping[str, Any], ratio: float) -> dict[str, Any]:
    """With each schedule spread over a budget that is `ratio` times as large."""

    def spread(schedule: list[Any]) -> list[Any]:
        return [list(pair) for pair in {math.ceil(step * ratio): value for step, value in schedule}.items()]

    def is_schedule(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(each, list) for each in value)

    return {key: spread(value) if is_schedule(value) else value for key, value in algorithm.items()}
