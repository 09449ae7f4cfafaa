"""The keys of one fully resolved trial, checked against each other, and its identity."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.correctors import CORRECTORS, CorrectorSection, is_given
from robust_rllib.spec.part import parse_part
from robust_rllib.spec.perturbations import PERTURBATIONS, ChainSettings, PerturbationSection, bins_of
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.settings import (
    Budget,
    Count,
    CountOrZero,
    Custom,
    Data,
    Ends,
    KeyProblem,
    Number,
    Settings,
    Share,
    Typed,
    parse,
    require_mapping,
)

#: Part of every trial's id. Raising it would hide every stored result, so it stays.
SEMANTICS_VERSION = 1
#: Where an environment sets no time limit, a policy could loop for ever. A year of 5-minute steps fits.
UNLIMITED_EPISODE_STEPS = 200_000
MAX_BINS_MEASURED = 32  # curves hold no per-bin metrics beyond this
MAX_CHECKS = 5000  # in a budget; a random `rate` suits more
#: Stands for an `algorithm` that was left out, until the environment's spaces are known.
RECOMMENDED = Typed(type="recommended")
_BOOLEAN = TypeAdapter(bool)
#: The identities of settings that hold a mask, by what they would be without `Setting.stand_for`.
_identities_behind_masks: dict[str, str] = {}

Label = str | int | float | bool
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
    """What is done about an environment's units. Each key is `auto`, `true` or `false`, and one word sets all three.

    It acts only between the steps and the networks. Correctors, metrics, returns and exported policies keep your units.
    `auto` decides once for all the seeds of a cell, on the random steps that `check` takes, and the store keeps that
    decision. It misses units that grow large only late in training, and a rare huge reward among ordinary ones.
    """

    #: Each feature is centred, divided by its standard deviation and clipped to ±10. `auto` does so where features are
    #: in the tens or more, far from zero, or tiny.
    observations: SwitchKey = "auto"
    #: PPO's samples are mapped from [-1, 1] to the bounds. `auto` does so where half of a range is outside 0.25 to 4,
    #: or is off centre. The other algorithms always scale their actions.
    actions: SwitchKey = "auto"
    #: Rewards are divided by their usual size. `auto` does so where that is outside 0.005 to 30.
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
    """The keys that say which environment a trial has."""

    #: A Gymnasium id. `module:Env-v0` imports that module first, from the installed ones, the working folder or beside
    #: the experiment file. Observations may be a Box, Discrete, MultiDiscrete or MultiBinary, or Dicts and Tuples of
    #: those. With a field `action_mask` in a Dict, PPO and DQN take only the actions whose flag is not zero.
    env: Annotated[str, Field(min_length=1)]
    #: The keywords for `gymnasium.make`. `{from_env: NAME}` stands for an environment variable, which keeps a secret
    #: out of the store. Quote `yes`, `no`, `on` and `off` if you mean the word.
    env_kwargs: dict[str, Data] = {}
    #: Up to 100 wrappers, innermost first. Each is `{type: NAME, ...}`, with one of Gymnasium's names or
    #: `module:Class`, and its keywords. `NormalizeObservation` and `NormalizeReward` are refused unless frozen, since
    #: their statistics would be missing from evaluation and export.
    wrappers: Annotated[tuple[Annotated[Custom, BeforeValidator(_wrapper)], ...], Field(max_length=100)] = ()
    #: The key of `info` in which every step gives its true reward. Returns and errors are then measured in it, and
    #: training never sees it. A wrapper that skips frames has it summed. One that changes only the reward is refused,
    #: unless its class has `keeps_true_reward = True`.
    true_reward: Annotated[str, Field(min_length=1)] | None = None
    #: Steps PPO's instances in one call, through the environment's `vector_entry_point`. Its `metadata` must give
    #: `autoreset_mode`, and a true reward needs an entry for each instance. Such a trial never resumes exactly.
    vectorized: bool = False

    @field_validator("env")
    @classmethod
    def _trimmed(cls, env: str) -> str:
        return env.strip()

    @property
    def key(self) -> str:
        """Equal for two settings that make the same environment."""
        return self.model_dump_json(include=set(EnvironmentSettings.model_fields))

    def environment(self, env_kwargs: Mapping[str, Any] | None = None) -> "EnvironmentSettings":
        """These keys alone, with more `env_kwargs` over their own."""
        keys = {name: getattr(self, name) for name in EnvironmentSettings.model_fields}
        keys["env_kwargs"] = merged(self.env_kwargs, env_kwargs or {})
        return EnvironmentSettings.model_construct(**keys)


def _with_steps(part: Typed | None) -> list[Typed]:
    if isinstance(part, ChainSettings):
        return [part, *(inner for step in part.steps for inner in _with_steps(step))]
    return [part] if part else []


def _needs_range(part: Typed) -> bool:
    row = PERTURBATIONS.get(part.type) or CORRECTORS.get(part.type)
    return row is not None and row.needs_range


class Trusted(Settings):
    """Which true rewards training may use. Give exactly one of `budget`, `rate` and `info`.

    This is the only way in which a true reward reaches training, and every result says how many it used.
    """

    #: The share of the steps, drawn at random, whose true reward the corrector is shown. It needs a perturbation or
    #: `true_reward`. The result then has an estimated return.
    rate: Annotated[Share, Field(gt=0)] | None = None
    #: The key of `info` that holds the true reward on some steps. `None` and NaN mark an unchecked step.
    info: Annotated[str, Field(min_length=1)] | None = None
    #: With `info`, vouches that every step has the same chance of being checked. The trial tests that, and gives no
    #: estimated return if the checks crowd on some kind of step.
    random: bool = False
    #: The most checks that one trial asks for, up to 5,000. The product picks them. A trial that knows its true reward
    #: answers for itself, and otherwise a person does.
    budget: Annotated[Count, Field(le=MAX_CHECKS)] | None = None
    #: With `budget`, `step` asks for one step's true reward, and `episode` for an episode's true return.
    per: Literal["step", "episode"] = "step"
    #: With `budget`, how many times the trial stops to wait for its answers. The last stop is for the final policy,
    #: unless it is the only one. Without this key it never waits, and takes answers as they come.
    rounds: Count | None = None

    example = "{budget: 100}"

    @property
    def is_random(self) -> bool:
        """Whether every step has the same chance of being checked."""
        return self.random or self.rate is not None

    @model_validator(mode="after")
    def _one_source(self) -> "Trusted":
        if sum(each is not None for each in (self.budget, self.rate, self.info)) != 1:
            raise ValueError("give exactly one of budget, rate and info, such as {budget: 100}")
        for key in ("per", "rounds"):
            if not self.budget and getattr(self, key) != Trusted.model_fields[key].default:
                raise KeyProblem((key,), "belongs to `budget`, as in {budget: 100, per: episode}. Remove it.")
        if self.budget and self.random:
            raise KeyProblem(("random",), "belongs to `info`. A budget draws its own random part. Remove it.")
        if self.budget and (self.rounds or 0) > self.budget:
            raise KeyProblem(("rounds",), f"each needs a question. Lower it to the budget, {self.budget}, or less.")
        if self.rate and self.random:
            raise KeyProblem(("random",), "belongs to `info`, since a rate is always random. Remove it.")
        return self


class RewardSettings(Settings):
    """A perturbation, a corrector and a reward range, checked against each other."""

    #: `[low, high]` of the clean reward, for the parts that divide it into bins or draw from it.
    reward_range: Ends[Number] | None = None
    #: A fault that is added to each reward in training. Evaluation never has it. Leave it out if the environment's own
    #: reward is the faulty one.
    perturbation: PerturbationSection | None = None
    #: What corrects the rewards before the policy learns from them.
    corrector: CorrectorSection | None = None
    #: Which true rewards training may use.
    trusted: Trusted | None = None

    @property
    def parts(self) -> list[Typed]:
        return _with_steps(self.perturbation) + _with_steps(self.corrector)

    @property
    def noise_bins(self) -> int | None:
        return bins_of(self.perturbation)

    @property
    def bins_are_measured(self) -> bool:
        return 0 < (self.noise_bins or 0) <= MAX_BINS_MEASURED

    @property
    def uses_range(self) -> bool:
        return any(_needs_range(part) or isinstance(part, Custom) for part in self.parts)

    @field_validator("corrector")
    @classmethod
    def _knows_enough(cls, corrector: Typed | None, info: ValidationInfo) -> Typed | None:
        bins = bins_of(info.data.get("perturbation"))
        or_restrict = "or keep this option away from other noise with `only`."
        if corrector and is_given(corrector, "matrix") and bins is None:
            raise KeyProblem(
                ("type",),
                f"{corrector.type} needs a confusion matrix. Use a gcm or confusion perturbation, {or_restrict}",
            )
        if corrector and is_given(corrector, "bins") and getattr(corrector, "bins", bins) is None:
            if bins is None:
                raise KeyProblem(
                    ("type",),
                    f"{corrector.type} needs a number of bins, and the perturbation has none. "
                    f"Set corrector.bins, use gdrc or mrc, {or_restrict}",
                )
            return corrector.model_copy(update={"bins": bins})
        return corrector

    @model_validator(mode="after")
    def _has_range(self) -> "RewardSettings":
        for part in self.parts:
            if _needs_range(part) and self.reward_range is None:
                raise KeyProblem(("reward_range",), f"{part.type} needs it. Add `reward_range: [low, high]`.")
        return self

    def require_trainable(self, has_true_reward: bool) -> None:
        """What a trainer needs of these keys, and a bare perturbation does not."""
        trusted, custom = self.trusted, isinstance(self.corrector, Custom)
        row = CORRECTORS.get(self.corrector.type) if self.corrector else None
        if trusted and trusted.rate and not (self.perturbation or has_true_reward):
            raise KeyProblem(
                ("trusted", "rate"),
                "draws from the true rewards, which are unknown. Add a perturbation or true_reward, or write "
                "`trusted: {info: KEY}` if the environment gives one on some steps, or `trusted: {budget: 100}` for "
                "a person to check some.",
            )
        if trusted and not (trusted.is_random or trusted.budget or custom or (row and row.reads_trusted)):
            raise KeyProblem(
                ("trusted",),
                "nothing would use these. Set `corrector: {type: auto}`; or, if the checked steps are a random "
                "sample, add `random: true` to have the true return estimated.",
            )
        if self.corrector and self.corrector.type == "trusted_only" and (not trusted or trusted.budget):
            problem = "trusted_only needs trusted rewards from a rate or from info. Write `trusted: {rate: 0.01}`."
            raise KeyProblem(("corrector", "type"), problem)
        if self.corrector and self.corrector.type == "checks" and not (trusted and trusted.budget):
            raise KeyProblem(("corrector", "type"), "checks needs answers. Write `trusted: {budget: 100}`.")
        if any(part.type == "missing" for part in self.parts) and not (custom or (row and row.fills_missing)):
            raise KeyProblem(
                ("perturbation",), "missing gives NaN, which only auto and mrc fill. Use one of them, or dropout."
            )


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Evaluation(Settings):
    """How a policy is scored. Evaluating more often does not change training."""

    #: How many episodes an evaluation plays.
    episodes: Annotated[Count, Field(le=100_000)] = 20
    #: Whether the policy takes its most likely action. By default PPO samples and the other algorithms do not, as in
    #: the papers.
    deterministic: bool | None = None
    #: Also evaluates after the iteration that passes each multiple of this many steps.
    every: Count | None = None
    #: Where an episode is cut. By default it is the environment's time limit, or else 200,000 steps.
    max_steps: Count | None = None
    #: Other conditions to evaluate in, merged over `env_kwargs`. They must leave the spaces as they are.
    env_kwargs: dict[str, Data] = {}
    #: Also keeps the policy that scored highest, for `--best`. It needs `every`. The trial's return stays the last
    #: policy's.
    keep_best: bool = False

    @model_validator(mode="after")
    def _has_a_choice(self) -> "Evaluation":
        if self.keep_best and not self.every:
            raise KeyProblem(("keep_best",), "chooses among the evaluations during training. Set evaluation.every too.")
        return self

    def is_deterministic(self, algorithm: str) -> bool:
        """For a built-in algorithm, by its name, and for any subclass of it."""
        return ALGORITHMS[algorithm].scored_deterministically if self.deterministic is None else self.deterministic


def _algorithm(section: Any) -> Typed:
    if section is None:
        return RECOMMENDED
    keys = dict(require_mapping(section, "{type: ppo}"))
    if str(keys.pop("type", RECOMMENDED.type)).strip().lower() != RECOMMENDED.type:
        return parse_part(section, ALGORITHMS)
    if keys:
        raise KeyProblem(
            (str(next(iter(keys))),),
            f"needs an algorithm.type beside it: one of {', '.join(ALGORITHMS)}, or package.module:Class. To change "
            "the recommended learner, run `robust-rllib plan` without this key, and paste the lines that it prints.",
        )
    return RECOMMENDED


def _trial_id(text: Any) -> str | None:
    if text is None:
        return None
    if not (isinstance(text, str) and re.fullmatch(r"[0-9a-f]{4,16}", found := text.strip().lower())):
        raise ValueError(
            f"{text!r:.60} is not a trial's id. Write 4 to 16 of its first characters as text, such as '3fa9c2d1'. "
            "A report's trials.csv lists the ids"
        )
    return found


class Setting(EnvironmentSettings, RewardSettings):
    """Everything about a trial but its seed. These keys go under `base`, or in an option of an axis.

    A trial's id is a hash of these keys and its seed. Names, labels and resources do not count, nor does whether a
    default is written out. So experiments on one store share the trials that they have in common.
    """

    #: How the policy learns. Left out, it is the recommended learner, which `plan` prints as lines to paste and edit.
    algorithm: Annotated[SerializeAsAny[Typed], BeforeValidator(_algorithm)] = RECOMMENDED
    #: How many steps the trial trains for. PPO rounds it up to whole batches.
    env_steps: Budget
    #: Whether the environment's units are scaled for the networks.
    normalize: Annotated[Normalize, BeforeValidator(parse_normalize)] = Normalize()
    #: How the policy is scored.
    evaluation: Evaluation = Evaluation()
    #: How many visited states to keep for the report's figure, drawn evenly over training. The limit is 100,000.
    keep_states: Annotated[CountOrZero, Field(le=100_000)] = 0
    #: The first 4 to 16 characters of the id of a finished trial in the same store. This one begins with its networks
    #: and observation statistics, which must fit. The optimisers, the replay buffer, the corrector and the count of
    #: steps begin afresh. All seeds share that source, so their spread leaves out its luck. Up to 50 trials may follow
    #: each other so.
    start_from: Annotated[str | None, BeforeValidator(_trial_id)] = None

    @model_validator(mode="after")
    def _is_trainable(self) -> "Setting":
        self.require_trainable(self.true_reward is not None)
        return self

    def replaced(self, **keys: Any) -> "Setting":
        """`keys` are valid already. Unlike a copy, it has an identity of its own."""
        return Setting.model_construct(**{name: getattr(self, name) for name in Setting.model_fields} | keys)

    @property
    def is_recommended(self) -> bool:
        return self.algorithm.type == RECOMMENDED.type

    @property
    def evaluation_environment(self) -> EnvironmentSettings:
        return self.environment(self.evaluation.env_kwargs)

    @property
    def knows_clean_reward(self) -> bool:
        """Otherwise the environment's reward may itself be noisy, and no error can be measured."""
        return bool(self.perturbation or self.true_reward)

    @property
    def has_budget(self) -> bool:
        """Of checks."""
        return bool(self.trusted and self.trusted.budget)

    @property
    def asks_a_person(self) -> bool:
        return self.has_budget and not self.knows_clean_reward

    @property
    def deterministic_evaluation(self) -> bool | None:
        """None where it follows from the environment's spaces or a user's class, which a file does not show."""
        name = self.algorithm.type
        return self.evaluation.is_deterministic(name) if name in ALGORITHMS else self.evaluation.deterministic

    @cached_property
    def identity(self) -> str:
        return self._identity_without()

    @cached_property
    def identity_at_any_budget(self) -> str:
        return self._identity_without("env_steps")

    def stand_for(self, identity: str, identity_at_any_budget: str) -> None:
        """From now on, settings with these keys have the identities that they had before a value was masked.

        No setting that holds a mask is ever trained, so this changes only which stored results are found.
        """
        if has_mask(self.model_dump(mode="json")):
            _identities_behind_masks[self._fingerprint_without()] = identity
            _identities_behind_masks[self._fingerprint_without("env_steps")] = identity_at_any_budget

    def _identity_without(self, *keys: str) -> str:
        own = self._fingerprint_without(*keys)
        return _identities_behind_masks.get(own, own)

    def _fingerprint_without(self, *keys: str) -> str:
        """Defaults are left out, so that a key added in a later release changes no existing id."""
        decisive = self.model_dump(mode="json", exclude_defaults=True, exclude=set(keys))
        written = decisive.pop("evaluation", {})
        decisive |= {
            f"evaluation.{key}": written[key] for key in written.keys() - {"episodes", "deterministic", "every"}
        }
        if not self.uses_range:
            decisive.pop("reward_range", None)
        # Released ids count a user's class as scored deterministically. The record says how it really was.
        scoring = self.evaluation.deterministic if self.is_recommended else self.deterministic_evaluation is not False
        evaluation = [self.evaluation.episodes, scoring, self.evaluation.every]
        return fingerprint([SEMANTICS_VERSION, decisive, evaluation])

    def to_dict(self) -> dict[str, Any]:
        """As it is stored and shown, with its secrets masked."""
        return masked(self.model_dump(mode="json", exclude=None if self.start_from else {"start_from"}))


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
        return Trial(self.setting.replaced(env_steps=env_steps), self.seed, self.labels)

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
