"""The RLlib config that every algorithm here derives from."""

from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.from_config import NotProvided

from robust_rllib.algorithms.env_runner import ArrayEnvRunner
from robust_rllib.connectors.config_entry import normalize_settings
from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.algorithms import ALGORITHMS, SEVERAL_LEARNERS
from robust_rllib.spec.settings import parse

_EPISODE_CALLBACKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")


class ArrayConfig(AlgorithmConfig):
    """An RLlib config whose `training` keys are those of the algorithm's section in an experiment file.

    RLlib accepts settings that nothing reads. This config refuses the ones its algorithm would ignore.
    """

    name: ClassVar[str]
    module_class: ClassVar[type]
    default_learner_class: ClassVar[type]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.env_runner_cls = ArrayEnvRunner
        self.num_env_runners = 0
        self.normalize_actions = False  # a Policy gives actions at the environment's scale
        self.normalize: Any = "auto"
        self.true_reward: str | None = None
        for key, default in ALGORITHMS[self.name].settings(type=self.name).parameters().items():
            setattr(self, key, default)

    def _keys(self) -> list[str]:
        return [key for key in ALGORITHMS[self.name].settings.model_fields if key != "type"]

    def _unknown(self, key: str) -> InputError:
        return InputError(f"{type(self).__name__} has no setting '{key}'. {suggest(key, self._keys())}")

    @property
    def settings(self) -> Any:
        section = {key: getattr(self, key) for key in self._keys()}
        section["train_batch_size"] = self.train_batch_size_per_learner
        return parse(ALGORITHMS[self.name].settings, section | {"type": self.name})

    def environment(
        self, env: Any = NotProvided, *, normalize: Any = NotProvided, true_reward: Any = NotProvided, **rllibs: Any
    ) -> Self:
        """`normalize` and `true_reward` are those keys of an experiment file."""
        if normalize is not NotProvided:
            self.normalize = normalize
        if true_reward is not NotProvided:
            self.true_reward = true_reward
        return super().environment(env, **rllibs)

    def training(self, **settings: Any) -> Self:
        for key, value in settings.items():
            if key not in (*self._keys(), "train_batch_size_per_learner"):
                raise self._unknown(key)
            setattr(self, key, value)
        return self

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        known = set(vars(self))
        # RLlib passes these two to `training`. Only its old API stack reads them.
        super().update_from_dict({key: config_dict[key] for key in config_dict if key not in ("model", "optimizer")})
        for key in set(vars(self)) - known:
            if not key.startswith("_"):
                raise self._unknown(key)
        return self

    def validate(self) -> None:
        _ = self.settings, normalize_settings(self)
        if self.num_learners > 1:
            raise InputError(f"num_learners: {SEVERAL_LEARNERS} Use 0 or 1.")
        if self._model_config:
            raise InputError("model_config is not used. Size the networks with training(hidden=[...]).")
        if self.is_multi_agent:
            raise InputError(f"{self.name} trains a single agent. Remove the multi_agent settings.")
        hooks = (self._env_to_module_connector, self._module_to_env_connector, self._learner_connector)
        if any(hooks) or any(getattr(self, f"callbacks_{event}") for event in _EPISODE_CALLBACKS):
            raise InputError(
                f"{self.name} samples into arrays, so connectors and callbacks on episodes would not run. "
                "Use a Gymnasium wrapper around the environment instead."
            )
        super().validate()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=self.module_class)

    def get_default_learner_class(self) -> type:
        return self.default_learner_class

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return self.settings.parameters() | {"seed": self.seed}

    def steps_per_round(self) -> int:
        """Environment steps between two updates of the learner."""
        raise NotImplementedError
