"""One fully resolved run, and its identity."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from robust_rllib.spec.algorithms import ALGORITHMS, AlgorithmSection
from robust_rllib.spec.environment import EnvironmentSettings, Normalize, parse_normalize
from robust_rllib.spec.rewards import RewardSettings
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import Count, CountOrZero, Data, KeyProblem, Settings, parse

#: Part of every trial's id. Raising it would hide every stored result, so it stays.
SEMANTICS_VERSION = 1
#: Where an environment sets no time limit, a policy could loop for ever. A year of 5-minute steps fits.
UNLIMITED_EPISODE_STEPS = 200_000

Label = str | int | float | bool


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Evaluation(Settings):
    episodes: Annotated[Count, Field(le=100_000)] = 20
    deterministic: bool | None = None
    every: Count | None = None
    max_steps: Count | None = None
    env_kwargs: dict[str, Data] = {}
    keep_best: bool = False

    @model_validator(mode="after")
    def _has_a_choice(self) -> "Evaluation":
        if self.keep_best and not self.every:
            raise KeyProblem(("keep_best",), "chooses among the evaluations during training. Set evaluation.every too.")
        return self

    def is_deterministic(self, algorithm: str) -> bool:
        """For a built-in algorithm, by its name, and for any subclass of it."""
        return ALGORITHMS[algorithm].scored_deterministically if self.deterministic is None else self.deterministic


class Setting(EnvironmentSettings, RewardSettings):
    """Everything about a trial but its seed."""

    algorithm: AlgorithmSection
    env_steps: Count
    normalize: Annotated[Normalize, BeforeValidator(parse_normalize)] = Normalize()
    evaluation: Annotated[Evaluation, BeforeValidator(lambda section: parse(Evaluation, section))] = Evaluation()
    keep_states: Annotated[CountOrZero, Field(le=100_000)] = 0

    @model_validator(mode="after")
    def _is_trainable(self) -> "Setting":
        self.require_trainable(self.true_reward is not None)
        return self

    @property
    def evaluation_environment(self) -> EnvironmentSettings:
        return self.environment(self.evaluation.env_kwargs)

    @property
    def knows_clean_reward(self) -> bool:
        """Otherwise the environment's reward may itself be noisy, and no error can be measured."""
        return bool(self.perturbation or self.true_reward)

    @property
    def deterministic_evaluation(self) -> bool | None:
        """None where it follows from a user's class, which reading a file does not import."""
        name = self.algorithm.type
        return self.evaluation.is_deterministic(name) if name in ALGORITHMS else self.evaluation.deterministic

    @cached_property
    def identity(self) -> str:
        return self._identity_without()

    @cached_property
    def identity_at_any_budget(self) -> str:
        return self._identity_without("env_steps")

    def _identity_without(self, *keys: str) -> str:
        """Defaults are left out, so that a key added in a later release changes no existing id."""
        decisive = self.model_dump(mode="json", exclude_defaults=True, exclude=set(keys))
        written = decisive.pop("evaluation", {})
        decisive |= {
            f"evaluation.{key}": written[key] for key in written.keys() - {"episodes", "deterministic", "every"}
        }
        if not self.uses_range:
            decisive.pop("reward_range", None)
        # Released ids count a user's class as scored deterministically. The record says how it really was.
        evaluation = [self.evaluation.episodes, self.deterministic_evaluation is not False, self.evaluation.every]
        return fingerprint([SEMANTICS_VERSION, decisive, evaluation])

    def to_dict(self) -> dict[str, Any]:
        """As it is stored and shown, with its secrets masked."""
        return masked(self.model_dump(mode="json"))


@dataclass(frozen=True)
class Trial:
    """`labels` place it in one experiment: its option on each axis, and its swept values."""

    setting: Setting
    seed: int
    labels: dict[str, Label]

    @cached_property
    def id(self) -> str:
        return fingerprint([self.setting.identity, self.seed])

    @property
    def lineage(self) -> str:
        """Shared by the trials that differ in their budget alone."""
        return fingerprint([self.setting.identity_at_any_budget, self.seed])

    def at_budget(self, env_steps: int) -> "Trial":
        keys: dict[str, Any] = {name: getattr(self.setting, name) for name in Setting.model_fields}
        keys["env_steps"] = env_steps
        return Trial(Setting.model_construct(**keys), self.seed, self.labels)

    @property
    def name(self) -> str:
        return describe(self.labels | {"seed": self.seed})

    @property
    def title(self) -> str:
        return f"{self.name} ({self.id[:8]})"


def describe(labels: dict[str, Label]) -> str:
    """Labels for people: an axis by its option alone, a swept value with its key."""
    return " ".join(
        f"{key.rpartition('.')[2]}={value}" if "." in key or not isinstance(value, str) else value
        for key, value in labels.items()
    )
