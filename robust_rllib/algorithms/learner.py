"""The Learner that every algorithm here derives from: corrected rewards, units, and RLlib's gradient step."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from robust_rllib.algorithms.metrics import NO_GRADIENT, IterationMeans, LearnerReport
from robust_rllib.connectors.columns import CHARGES, TRUSTED, Batch, join
from robust_rllib.connectors.correct import CORRECTOR_STATE, RewardCorrection
from robust_rllib.connectors.ray_private import is_wanted, learner_pipeline, on_visible_gpu
from robust_rllib.connectors.settings import unit_switches
from robust_rllib.environments.actions import action_features
from robust_rllib.environments.normaliser import Normaliser
from robust_rllib.environments.observations import MASK_KEY, allowed_in, require_bytes
from robust_rllib.environments.scales import OBSERVATIONS
from robust_rllib.errors import InputError, require_finite
from robust_rllib.networks import shortcuts
from robust_rllib.networks.devices import as_tensor, make_convolutions_repeat
from robust_rllib.networks.training import adam
from robust_rllib.spec.schedules import Schedule, value_at
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.store import upgrade

Tensors = Mapping[str, Tensor]
Gradients = dict[Tensor, Tensor]

PROGRESS_STATE, NORMALISER_STATE = "progress", "normaliser"
NEXT_MASK = f"new_{MASK_KEY}"


@on_visible_gpu
class ArrayLearner(TorchLearner):
    """An algorithm implements `learn`, which gets a fragment of fresh steps with their observed rewards.

    It takes each step with `forward` and `gradient_step`, which run RLlib's hooks without the bookkeeping that RLlib's
    own `update` puts around them. A step moves every parameter that its loss depends on, except those of the module's
    other `phases`. Metrics wait for `report`.
    """

    #: The power of the reward's unit in each metric that has one. `report` gives them in the user's unit.
    reward_powers: ClassVar[dict[str, int]] = {}
    #: The kind of step that is being taken.
    phase: str = ""
    #: Each optimiser, with its parameters.
    optimised: Sequence[tuple[torch.optim.Optimizer, list[Tensor]]] = ()
    _has_schedule = False

    def build(self) -> None:
        self.settings = self.config.settings
        self.metrics = IterationMeans(stats_cls_lookup=self.config.stats_cls_lookup, root=False)
        self._steps_before = 0
        self._lr_schedules: list[tuple[torch.optim.Optimizer, Schedule]] = []
        super().build()
        self.nets = nets = self.module[DEFAULT_MODULE_ID]
        self.default_connectors = len(learner_pipeline(self))
        self.timesteps: dict[str, int] = {}
        self.iteration_metrics: dict[str, Any] = {}
        self._last_losses: dict[str, list[Any]] = {}
        self._resting_by_phase: dict[str, set[int]] = {}

        self._torch_seed = draw_seed(stream(self.config.seed, "torch"))
        self._generators = [torch.default_generator]
        if self.device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[self.device.index])
            make_convolutions_repeat()

        def settle(subject: str, own: bool) -> bool:
            return self.settle_auto(subject, own)  # looked up only now, since a trial replaces it

        self.correction = RewardCorrection(self, self._executed_actions, settle, int(nets.image_columns.sum()))
        self.corrector = self.correction.corrector
        self._unguessed: list[Batch] = []
        self._guessed: list[np.ndarray] = []
        self.normaliser = Normaliser(
            unit_switches(self.config, OBSERVATIONS, settle),
            nets.observation_space,
            nets.action_space,
            squashed=nets.squashed,
            clips=nets.actions.clips,
            images=nets.image_columns,
        )
        self._reads_bytes = nets.byte_columns.any()
        self._give_units_to_module()

    def update(self, *, training_data: Any, timesteps: dict[str, int] | None = None, **_: Any) -> dict[str, Any]:
        fresh, self.timesteps = dict(training_data.batch[DEFAULT_MODULE_ID]), timesteps or {}
        self._steps_before = self.timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0) - len(fresh[Columns.REWARDS])
        if self._reads_bytes:
            require_bytes(fresh[Columns.NEXT_OBS][:, self.nets.byte_columns])
        if TRUSTED in fresh:
            self._unguessed.append({name: fresh[name] for name in fresh if name != TRUSTED})
        self.learn(fresh)
        return {}

    def learn(self, fresh: Batch) -> None:
        raise NotImplementedError

    # From observed steps to a train batch

    def update_corrector(self, fresh: Batch) -> None:
        self._guess()
        self.iteration_metrics |= self.correction.update(fresh)

    def _guess(self) -> None:
        """A corrector that had seen a trusted reward would show no error there, and flatter the estimated return."""
        if self._unguessed:
            self._guessed.append(self.correction.correct(join(self._unguessed))[Columns.REWARDS])
            self._unguessed = []

    def _executed_actions(self, choices: np.ndarray) -> np.ndarray:
        return action_features(self.nets.action_space, self.nets.actions(choices))

    def settle_auto(self, subject: str, own: bool) -> bool:
        """Settles `normalize: auto`, given what this learner's steps say. A trial replaces it, to follow its cell."""
        return own

    def update_normaliser(self, fresh: Batch) -> None:
        self.normaliser.update(
            fresh[Columns.OBS], fresh[Columns.REWARDS], lambda: self.correction.correct(fresh)[Columns.REWARDS]
        )
        self._give_units_to_module()

    def _give_units_to_module(self) -> None:
        self.nets.actions, self.nets.standard = self.normaliser.actions, self.normaliser.standard

    def in_network_units(self, corrected: Batch) -> Batch:
        """Normalises a batch, and adds its action masks. It comes last, so that correctors see the user's units."""
        batch = dict(corrected)
        batch[Columns.REWARDS] = (batch[Columns.REWARDS] + batch.pop(CHARGES, 0)) / self.normaliser.reward_size
        for column, mask in (Columns.OBS, MASK_KEY), (Columns.NEXT_OBS, NEXT_MASK):
            if (allowed := allowed_in(batch[column], self.nets.mask)) is not None:
                batch[mask] = allowed
            if standard := self.normaliser.standard:
                batch[column] = standard(batch[column])
        return batch

    def tensor(self, array: np.ndarray) -> Tensor:
        return as_tensor(array, self.device)

    def tensors(self, batch: Batch) -> dict[str, Tensor]:
        """Flags stay booleans, and indices integers."""
        return {
            name: as_tensor(column, self.device, np.float32 if column.dtype.kind == "f" else None)
            for name, column in batch.items()
        }

    # Gradient steps

    def scheduled(self, value: float | Schedule) -> float:
        """A key's value for this update. A schedule is read at the step where the fresh steps began, as in RLlib."""
        return value_at(value, self._steps_before)

    def add_optimizer(self, name: str, parameters: Iterable[Tensor], lr: float | Schedule, eps: float = 1e-8) -> None:
        listed = list(parameters)
        optimizer = adam(listed, self.scheduled(lr), eps)
        self.register_optimizer(optimizer_name=name, optimizer=optimizer, params=listed)
        if isinstance(lr, list | tuple):
            self._lr_schedules.append((optimizer, lr))

    def register_optimizer(self, *, optimizer: torch.optim.Optimizer, module_id: str = "", **keywords: Any) -> None:
        """There is one module, whatever `module_id` says."""
        super().register_optimizer(module_id=DEFAULT_MODULE_ID, optimizer=optimizer, **keywords)
        self.optimised = [
            (each, [parameter for group in each.param_groups for parameter in group["params"]])
            for each in dict(self.get_optimizers_for_module(DEFAULT_MODULE_ID)).values()
        ]
        self._has_schedule |= keywords.get("lr_or_lr_schedule") is not None

    def _resting(self) -> set[int]:
        """The ids of the parameters that this phase leaves alone."""
        if self.phase not in self._resting_by_phase:
            phases = self.nets.phases()
            others = (each for name in phases if name != self.phase for each in phases[name])
            self._resting_by_phase[self.phase] = set(map(id, others))
        return self._resting_by_phase[self.phase]

    @contextlib.contextmanager
    def gradient_based_update(self) -> Iterator[None]:
        """Around the steps on one fragment. Dropout and the like draw on torch's generator, so it follows the seed."""
        seed = self._torch_seed + self.timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        states = [generator.get_state() for generator in self._generators]
        try:
            for generator in self._generators:
                generator.manual_seed(seed)
            for optimizer, schedule in self._lr_schedules:
                for group in optimizer.param_groups:
                    group["lr"] = self.scheduled(schedule)
            self.before_gradient_based_update(timesteps=self.timesteps)
            yield
            self.after_gradient_based_update(timesteps=self.timesteps)
        finally:
            for generator, state in zip(self._generators, states, strict=True):
                generator.set_state(state)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        if self._has_schedule:  # otherwise RLlib's would only log the learning rates
            super().after_gradient_based_update(timesteps=timesteps)

    def forward(self, phase: str, batch: Tensors) -> Tensors:
        """Begins a step of that phase."""
        self.phase = phase
        return self.nets.forward_train(batch)

    def gradient_step(self, batch: Tensors, fwd_out: Tensors) -> None:
        """One step, of the phase that `fwd_out` was made in."""
        losses = self.compute_losses(fwd_out={DEFAULT_MODULE_ID: fwd_out}, batch={DEFAULT_MODULE_ID: batch})
        self.apply_gradients(self.postprocess_gradients(self.compute_gradients(losses)))

    def compute_gradients(self, loss_per_module: dict[str, Any], **_: Any) -> Gradients:
        losses = [*loss_per_module.values()]
        if not all(
            isinstance(loss, float | int) or (isinstance(loss, Tensor) and loss.numel() == 1) for loss in losses
        ):
            raise InputError(f"a loss must be one number, not {losses[0]!r:.60}. Return its mean over the batch.")
        tracked = [loss for loss in losses if isinstance(loss, Tensor) and loss.requires_grad]
        self._last_losses[self.phase] = losses
        if not tracked:
            self.metrics.log_value(NO_GRADIENT, 1, reduce="sum")
        resting, optimised = self._resting(), (each for _, parameters in self.optimised for each in parameters)
        parameters = [each for each in optimised if each.requires_grad and id(each) not in resting]
        if not (tracked and parameters):
            return {}
        gradients = torch.autograd.grad(tracked, parameters, allow_unused=True)
        return {each: gradient for each, gradient in zip(parameters, gradients, strict=True) if gradient is not None}

    def postprocess_gradients(self, gradients_dict: Gradients) -> Gradients:
        return self.postprocess_gradients_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, module_gradients_dict=gradients_dict
        )

    def postprocess_gradients_for_module(
        self, *, module_id: str, config: Any = None, module_gradients_dict: Gradients
    ) -> Gradients:
        """Clips their joint norm, where the algorithm has the key `grad_clip`."""
        if limit := self.config.grad_clip:
            norm = math.sqrt(sum(float(each.dot(each)) for each in map(torch.flatten, module_gradients_dict.values())))
            if norm > limit:
                return {each: gradient * (limit / norm) for each, gradient in module_gradients_dict.items()}
        return module_gradients_dict

    def apply_gradients(self, gradients_dict: Gradients) -> None:
        """Unlike RLlib's, it does not hide a non-finite gradient, which then fails the trial by name."""
        resting, gradients = self._resting(), {id(each): gradient for each, gradient in gradients_dict.items()}
        for optimizer, parameters in self.optimised:
            if moved := [
                each for each in parameters if id(each) not in resting and gradients.get(id(each)) is not None
            ]:
                shortcuts.step(optimizer, moved, [gradients[id(each)] for each in moved])

    # Metrics and state

    def report(self, fresh: Batch) -> LearnerReport:
        """Closes an iteration, whose steps are `fresh`, grouped by environment."""
        corrected = self.correction.correct(fresh)
        measured, self.iteration_metrics = self.iteration_metrics | self.measure(corrected), {}
        size = self.normaliser.reward_size
        metrics = {name: float(value) * size ** self.reward_powers.get(name, 0) for name, value in measured.items()}
        for name, value in self.metrics.logged().items():
            if name in metrics:
                raise InputError(f"the learner logs '{name}', which is a built-in metric. Choose another name.")
            metrics[name] = value
        for name, value in metrics.items():
            if name.endswith("loss"):
                require_finite(name.replace("_", " "), value)
        last_losses, self._last_losses = self._last_losses, {}
        for phase, losses in last_losses.items():  # a non-finite term need not show in the gradients
            require_finite(f"loss in the phase '{phase}'", [torch.as_tensor(loss).item() for loss in losses])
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
        if is_wanted(self, CORRECTOR_STATE, components, not_components):
            state |= self.correction.get_state()
        if is_wanted(self, PROGRESS_STATE, components, not_components):
            state[PROGRESS_STATE] = self.get_progress()
            state[NORMALISER_STATE] = self.normaliser.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        named = {
            f"{DEFAULT_MODULE_ID}_{name}": each for name, each in self.get_optimizers_for_module(DEFAULT_MODULE_ID)
        }
        super().set_state(upgrade.learner(state, self.nets, named))
        self.correction.set_state(state)
        if PROGRESS_STATE in state:
            self.set_progress(state[PROGRESS_STATE])
            self.normaliser.set_state(state.get(NORMALISER_STATE))
            self._give_units_to_module()
