"""The RLlib config that every algorithm here derives from."""

import copy
import pkgutil
from collections.abc import Collection
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.from_config import NotProvided

from robust_rllib.algorithms.declared_keys import RLLIBS_SETTINGS, refuse_mistaken_names, settings_class, take_declared
from robust_rllib.algorithms.env_runner import ArrayEnvRunner
from robust_rllib.algorithms.unsupported import refuse_unsupported_config, unsupported_defaults
from robust_rllib.connectors.live_parts import with_live_parts
from robust_rllib.connectors.settings import normalize_settings
from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.settings import Typed, parse

#: The entry of a config's dictionary that keeps a user's subclass, as Tune passes the dictionary on.
_CLASS_KEY = "config_class"


class ArrayConfig(AlgorithmConfig):
    """An RLlib config whose `training` keys are those of the algorithm's section in an experiment file.

    A subclass declares a key of its own as an annotated attribute with a default. RLlib accepts settings and hooks
    that nothing reads or calls. This config refuses them.
    """

    #: Its row in `ALGORITHMS`.
    name: ClassVar[str]
    module_class: ClassVar[type]
    default_learner_class: ClassVar[type]
    #: A subclass lists here any key or method that its code uses, and whose name would be taken for a mistake.
    own_names: ClassVar[Collection[str]] = ()
    declared_keys: ClassVar[dict[str, tuple[Any, Any]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "name"):
            cls.declared_keys = take_declared(cls, ALGORITHMS[cls.name].settings)

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.env_runner_cls = ArrayEnvRunner
        self.num_env_runners = 0
        self.normalize_actions = False  # a Policy gives actions at the environment's scale
        self.normalize: Any = "auto"
        self.true_reward: str | None = None
        defaults = ALGORITHMS[self.name].settings(type=self.name).parameters()
        for key, default in (defaults | {key: field[1] for key, field in self.declared_keys.items()}).items():
            setattr(self, key, copy.deepcopy(default))

    @property
    def _settings_class(self) -> type[Typed]:
        own: type = type(self)
        return settings_class(own, ALGORITHMS[self.name].settings)

    @property
    def typed_keys(self) -> list[str]:
        return [key for key in self._settings_class.model_fields if key != "type"]

    def training_keys(self) -> list[str]:
        """With the attributes that a subclass's constructor sets, which is RLlib's way to add a key."""
        rllibs = {*RLLIBS_SETTINGS, "normalize", "true_reward", "class"}  # `from_state` adds the last
        return [*self.typed_keys, *(key for key in vars(self) if key not in rllibs and not key.startswith("_"))]

    def _unknown(self, key: str, known: list[str]) -> InputError:
        return InputError(f"{type(self).__name__} has no setting '{key}'. {suggest(key, known)}")

    @property
    def settings(self) -> Any:
        section = {key: getattr(self, key) for key in self.typed_keys}
        section["train_batch_size"] = self.train_batch_size_per_learner
        return parse(self._settings_class, section | {"type": self.name})

    def environment(
        self, env: Any = NotProvided, *, normalize: Any = NotProvided, true_reward: Any = NotProvided, **rllibs: Any
    ) -> Self:
        """Sets the environment.

        Args:
            env: A Gymnasium id, or whatever else RLlib takes.
            normalize: That key of an experiment file: "auto", a boolean, or a mapping with one for each of
                "observations", "actions" and "rewards".
            true_reward: The entry of a step's `info` that holds its true reward. It serves metrics and evaluation.
            **rllibs: RLlib's other keywords, such as `env_config`.

        Returns:
            This config.
        """
        if normalize is not NotProvided:
            self.normalize = normalize
        if true_reward is not NotProvided:
            self.true_reward = true_reward
        return super().environment(env, **rllibs)

    def training(self, **settings: Any) -> Self:
        """Sets the algorithm's keys. Their values are checked when the algorithm is built, so Tune may search them.

        Args:
            **settings: The keys that the config's class lists, and those that a subclass declares.

        Returns:
            This config.

        Raises:
            InputError: If there is no such key.
        """
        known = self.training_keys()
        for key, value in settings.items():
            if key not in (*known, "train_batch_size_per_learner"):
                raise self._unknown(key, known)
            setattr(self, key, value)
        return self

    def to_dict(self) -> dict[str, Any]:
        live = {"learner_config_dict": with_live_parts(self)}
        return super().to_dict() | live | ({} if type(self) is self._built_in() else {_CLASS_KEY: type(self)})

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        given = dict(config_dict)
        own_class = given.pop(_CLASS_KEY, type(self))
        if not isinstance(self, own_class):
            if not issubclass(own_class, type(self)):
                raise InputError(f"{own_class.__name__} is no {type(self).__name__}. Name its own algorithm.")
            return own_class().update_from_dict(given)
        attributes, known = set(vars(self)), self.training_keys()
        for key in given.keys() & {"model", "optimizer"}:  # RLlib would pass these two to `training`
            setattr(self, key, given.pop(key))
        super().update_from_dict(given)
        for key in set(vars(self)) - attributes:
            if not key.startswith("_"):
                raise self._unknown(key, known)
        return self

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        config = state["class"]()
        if "network" not in state:  # format 1 accepted settings that had no effect
            state = {key: state[key] for key in state if key in config.typed_keys or key not in unsupported_defaults()}
        vars(config).update(state)
        return config

    def _built_in(self) -> type:
        return pkgutil.resolve_name(ALGORITHMS[self.name].class_name)

    def refuse_unsupported(self) -> None:
        """Raises an InputError for a setting, key or hook that would have no effect."""
        refuse_unsupported_config(self, self.typed_keys, self._built_in())
        refuse_mistaken_names(self, self._built_in())

    def validate(self) -> None:
        _ = self.settings, normalize_settings(self)
        if not self.in_evaluation:  # where RLlib samples in its own way, and changes settings itself
            self.refuse_unsupported()
        self.learner_config_dict.update(with_live_parts(self))
        super().validate()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=self.module_class)

    def get_default_learner_class(self) -> type:
        return self.default_learner_class

    @property
    def model_config(self) -> dict[str, Any]:
        return self.settings.parameters() | {"seed": self.seed} | super().model_config

    def steps_per_round(self) -> int:
        """Environment steps between two updates of the learner."""
        raise NotImplementedError
