"""The Learner that every algorithm here derives from."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from robust_rllib.connectors.columns import Batch
from robust_rllib.connectors.config_entry import normalize_settings
from robust_rllib.connectors.correct import CorrectionHook
from robust_rllib.connectors.normalise import NormaliseBatch
from robust_rllib.environments.actions import action_features
from robust_rllib.environments.normaliser import Normaliser
from robust_rllib.errors import require_finite
from robust_rllib.nets.kernels import as_tensor
from robust_rllib.nets.training import adam

PROGRESS_STATE, NORMALISER_STATE = "progress", "normaliser"


@dataclass(frozen=True)
class Replayed:
    """The rewards that were sampled from replay, with the number of the step each came from."""

    steps: np.ndarray
    observed: np.ndarray
    corrected: np.ndarray


@dataclass(frozen=True)
class LearnerReport:
    metrics: dict[str, float]
    corrected: np.ndarray  # of the iteration's fresh steps
    replayed: Replayed | None = None


class ArrayLearner(CorrectionHook, TorchLearner):
    """`update` takes a fragment of fresh steps with observed rewards. Metrics wait for `report`."""

    #: The power of the reward's unit in each metric that has one. `report` gives them in the user's unit.
    reward_powers: ClassVar[dict[str, int]] = {}

    def build(self) -> None:
        self.settings = self.config.settings
        self.iteration_metrics: dict[str, Any] = {}
        super().build()
        self.nets = self.module[DEFAULT_MODULE_ID]
        self.normaliser = Normaliser(
            normalize_settings(self.config),
            self.nets.observation_space,
            self.nets.action_space,
            squashed=self.nets.squashed,
            clips=self.nets.actions.clips,
        )
        self.normalise_batch = NormaliseBatch(self.normaliser)
        self._give_units_to_module()

    def _give_units_to_module(self) -> None:
        self.nets.actions, self.nets.standard = self.normaliser.actions, self.normaliser.observations.standard

    def update_normaliser(self, fresh: Batch) -> None:
        self.normaliser.update(
            fresh[Columns.OBS], fresh[Columns.REWARDS], lambda: self.correct_rewards(batch=fresh)[Columns.REWARDS]
        )
        self._give_units_to_module()

    def add_optimizer(self, name: str, parameters: list[torch.Tensor], lr: float) -> torch.optim.Optimizer:
        optimizer = adam(parameters, lr)
        self.register_optimizer(
            module_id=DEFAULT_MODULE_ID, optimizer_name=name, optimizer=optimizer, params=parameters
        )
        return optimizer

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return as_tensor(array, self.device)

    def executed_actions(self, choices: np.ndarray) -> np.ndarray:
        return action_features(self.nets.action_space, self.nets.actions(choices))

    def update(self, *, training_data: Any, **_: Any) -> dict[str, Any]:
        self.learn(dict(training_data.batch[DEFAULT_MODULE_ID]))
        return {}

    def learn(self, fresh: Batch) -> None:
        raise NotImplementedError

    def compute_loss_for_module(self, **arguments: Any) -> Any:
        """Abstract in RLlib, but only SAC uses it: the others compute their gradients in `learn`."""
        return super().compute_loss_for_module(**arguments)

    def report(self, fresh: Batch) -> LearnerReport:
        """Closes an iteration, whose steps are `fresh`, grouped by environment."""
        corrected = self.correct_rewards(batch=fresh)
        measured, self.iteration_metrics = self.iteration_metrics | self.measure(corrected), {}
        size = self.normaliser.reward_size
        metrics = {name: float(value) * size ** self.reward_powers.get(name, 0) for name, value in measured.items()}
        for name, value in metrics.items():
            if name.endswith("loss"):
                require_finite(name.replace("_", " "), value)
        return LearnerReport(metrics, corrected[Columns.REWARDS])

    def measure(self, corrected: Batch) -> dict[str, Any]:
        """More metrics, from the iteration's steps with their corrected rewards."""
        return {}

    def get_progress(self) -> dict[str, Any]:
        """State beyond the weights, the optimisers, the corrector and the normaliser."""
        return {}

    def set_progress(self, progress: dict[str, Any]) -> None:
        """Restores `get_progress`."""

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(PROGRESS_STATE, components, not_components):
            state[PROGRESS_STATE] = self.get_progress()
            state[NORMALISER_STATE] = self.normaliser.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if PROGRESS_STATE in state:
            self.set_progress(state[PROGRESS_STATE])
            self.normaliser.set_state(state.get(NORMALISER_STATE))
            self._give_units_to_module()
