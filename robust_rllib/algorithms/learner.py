"""The Learner that every algorithm here derives from."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.gradient_steps import SteppingLearner
from robust_rllib.connectors.columns import TRUSTED, Batch, join
from robust_rllib.connectors.correct import CorrectionHook
from robust_rllib.connectors.normalise import NormaliseBatch
from robust_rllib.connectors.ray_private import is_wanted
from robust_rllib.environments.actions import action_features
from robust_rllib.environments.layout import MASK_KEY, allowed_in, require_bytes
from robust_rllib.environments.normaliser import Normaliser
from robust_rllib.environments.scales import OBSERVATIONS
from robust_rllib.errors import InputError, require_finite
from robust_rllib.networks.kernels import as_tensor

PROGRESS_STATE, NORMALISER_STATE = "progress", "normaliser"
NEXT_MASK = f"new_{MASK_KEY}"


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
    #: With trusted rewards: each fresh step, in the order of arrival, as corrected before it was learnt from.
    guessed: np.ndarray | None = None


class ArrayLearner(CorrectionHook, SteppingLearner):
    """`update` takes a fragment of fresh steps with observed rewards. Metrics wait for `report`."""

    #: The power of the reward's unit in each metric that has one. `report` gives them in the user's unit.
    reward_powers: ClassVar[dict[str, int]] = {}

    def build(self) -> None:
        self.settings = self.config.settings
        self.iteration_metrics: dict[str, Any] = {}
        self._unguessed: list[Batch] = []
        self._guessed: list[np.ndarray] = []
        super().build()
        self.normaliser = Normaliser(
            self.unit_switches(OBSERVATIONS),
            self.nets.observation_space,
            self.nets.action_space,
            squashed=self.nets.squashed,
            clips=self.nets.actions.clips,
            images=self.nets.image_columns,
        )
        self._reads_bytes = self.nets.byte_columns.any()
        self.normalise_batch = NormaliseBatch(self.normaliser)
        self._give_units_to_module()

    def _give_units_to_module(self) -> None:
        self.nets.actions, self.nets.standard = self.normaliser.actions, self.normaliser.standard

    def update_normaliser(self, fresh: Batch) -> None:
        self.normaliser.update(
            fresh[Columns.OBS], fresh[Columns.REWARDS], lambda: self.correct_rewards(batch=fresh)[Columns.REWARDS]
        )
        self._give_units_to_module()

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return as_tensor(array, self.device)

    def tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Flags stay booleans, and indices integers."""
        return {
            name: as_tensor(column, self.device, np.float32 if column.dtype.kind == "f" else None)
            for name, column in batch.items()
        }

    def with_masks(self, batch: Batch) -> Batch:
        """Call it before the observations are normalised."""
        mask, sources = self.nets.mask, {MASK_KEY: Columns.OBS, NEXT_MASK: Columns.NEXT_OBS}
        return batch | {
            name: allowed for name in sources if (allowed := allowed_in(batch[sources[name]], mask)) is not None
        }

    def image_values(self) -> int:
        return int(self.module[DEFAULT_MODULE_ID].image_columns.sum())

    def executed_actions(self, choices: np.ndarray) -> np.ndarray:
        return action_features(self.nets.action_space, self.nets.actions(choices))

    def update(self, *, training_data: Any, timesteps: dict[str, int] | None = None, **_: Any) -> dict[str, Any]:
        fresh, self.timesteps = dict(training_data.batch[DEFAULT_MODULE_ID]), timesteps or {}
        if self._reads_bytes:
            require_bytes(fresh[Columns.NEXT_OBS][:, self.nets.byte_columns])
        if TRUSTED in fresh:
            self._unguessed.append({name: fresh[name] for name in fresh if name != TRUSTED})
        self.learn(fresh)
        return {}

    def _guess(self) -> None:
        """A corrector that had seen a trusted reward would show no error there, and flatter the estimated return."""
        if self._unguessed:
            self._guessed.append(self.correct_rewards(batch=join(self._unguessed))[Columns.REWARDS])
            self._unguessed = []

    def update_corrector(self, fresh: Batch) -> dict[str, float]:
        self._guess()
        return super().update_corrector(fresh)

    def learn(self, fresh: Batch) -> None:
        raise NotImplementedError

    def report(self, fresh: Batch) -> LearnerReport:
        """Closes an iteration, whose steps are `fresh`, grouped by environment."""
        corrected = self.correct_rewards(batch=fresh)
        measured, self.iteration_metrics = self.iteration_metrics | self.measure(corrected), {}
        size = self.normaliser.reward_size
        metrics = {name: float(value) * size ** self.reward_powers.get(name, 0) for name, value in measured.items()}
        for name, value in self.logged_metrics().items():
            if name in metrics:
                raise InputError(f"the learner logs '{name}', which is a built-in metric. Choose another name.")
            if np.size(value) != 1:
                raise InputError(f"the learner's metric '{name}' must be one number. Log its mean.")
            metrics[name] = float(value)
        for name, value in metrics.items():
            if name.endswith("loss"):
                require_finite(name.replace("_", " "), value)
        self.require_finite_losses()
        self._guess()
        guessed, self._guessed = np.concatenate(self._guessed) if self._guessed else None, []
        return LearnerReport(metrics, corrected[Columns.REWARDS], guessed=guessed)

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
        if is_wanted(self, PROGRESS_STATE, components, not_components):
            state[PROGRESS_STATE] = self.get_progress()
            state[NORMALISER_STATE] = self.normaliser.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if PROGRESS_STATE in state:
            self.set_progress(state[PROGRESS_STATE])
            self.normaliser.set_state(state.get(NORMALISER_STATE))
            self._give_units_to_module()
