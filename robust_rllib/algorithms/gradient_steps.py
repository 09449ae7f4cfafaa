"""Gradient steps through RLlib's own hooks, without the bookkeeping that its `update` puts around each."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import LR_KEY
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import (
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
    NUM_NON_TRAINABLE_PARAMETERS,
    NUM_TRAINABLE_PARAMETERS,
)
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from torch import Tensor

from robust_rllib.algorithms.refusals import USE_A_WRAPPER
from robust_rllib.connectors.ray_private import OnVisibleGpu, learner_pipeline
from robust_rllib.errors import InputError, require_finite
from robust_rllib.networks.kernels import make_convolutions_repeat, squared_norm
from robust_rllib.networks.mlp import Mlp
from robust_rllib.networks.training import adam, gradients_of
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.spec.settings import dotted

Tensors = Mapping[str, Tensor]
Gradients = dict[Tensor, Tensor]

NO_GRADIENT = "steps_without_gradient"
_RLLIBS_METRICS = (LR_KEY, NUM_TRAINABLE_PARAMETERS, NUM_NON_TRAINABLE_PARAMETERS)


class _IterationMeans(MetricsLogger):
    """RLlib's default is a moving average, which lags by many iterations and so looks like another number."""

    def log_value(self, key: Any, value: Any, *, reduce: str | None = None, **others: Any) -> None:
        super().log_value(key, value, reduce=reduce or ("ema" if others.get("ema_coeff") else "mean"), **others)


class SteppingLearner(OnVisibleGpu, TorchLearner):
    """A step moves every parameter that its loss depends on, except those of the module's other `phases`."""

    #: The kind of step that is being taken.
    phase = ""
    _has_schedule = False
    _optimised: Sequence[tuple[torch.optim.Optimizer, list[Tensor]]] = ()

    def build(self) -> None:
        self.metrics = _IterationMeans(stats_cls_lookup=self.config.stats_cls_lookup, root=False)
        super().build()
        self._generators = [torch.default_generator]
        if self.device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[self.device.index])
            make_convolutions_repeat()
        self._last_losses: dict[str, list[Any]] = {}
        self.nets = self.module[DEFAULT_MODULE_ID]
        self._resting_by_phase: dict[str, set[int]] = {}
        self.timesteps: dict[str, int] = {}
        self._torch_seed = draw_seed(stream(self.config.seed, "torch"))
        self._default_connectors = len(learner_pipeline(self))

    def refuse_idle(self) -> None:
        """What shows only once a subclass's `build` is done."""
        name = type(self).__name__
        if len(learner_pipeline(self)) != self._default_connectors:
            raise InputError(f"{name} adds a learner connector, which would have no effect. {USE_A_WRAPPER}")
        rounds = any(isinstance(each, Mlp) and each.inner for each in self.nets.modules())
        if self.config.precision != "float32" and not rounds:
            raise InputError(
                f"precision would have no effect, since {type(self.nets).__name__} builds no network with "
                "make_network. Remove it, and use torch.autocast in your own networks."
            )
        optimised = {id(parameter) for _, parameters in self._optimised for parameter in parameters}
        for key, parameter in self.nets.named_parameters():
            if parameter.requires_grad and id(parameter) not in optimised:
                raise InputError(
                    f"no optimiser of {name} has the parameter {key}, so it would never train. Register one in "
                    "configure_optimizers_for_module, or turn its requires_grad off."
                )

    def add_optimizer(self, name: str, parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> None:
        listed = list(parameters)
        self.register_optimizer(
            module_id=DEFAULT_MODULE_ID, optimizer_name=name, optimizer=adam(listed, lr, eps), params=listed
        )

    def register_optimizer(self, *, optimizer: torch.optim.Optimizer, module_id: str = "", **keywords: Any) -> None:
        """There is one module, whatever `module_id` says."""
        super().register_optimizer(module_id=DEFAULT_MODULE_ID, optimizer=optimizer, **keywords)
        self._optimised = [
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
        self.phase = phase
        return self.nets.forward_train(batch)

    def descend(self, batch: Tensors, fwd_out: Tensors) -> None:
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
        resting, optimised = self._resting(), (each for _, parameters in self._optimised for each in parameters)
        parameters = [each for each in optimised if each.requires_grad and id(each) not in resting]
        if not (tracked and parameters):
            return {}
        gradients = gradients_of(tracked, parameters)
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
            norm = sum(map(squared_norm, module_gradients_dict.values())) ** 0.5
            if norm > limit:
                return {each: gradient * (limit / norm) for each, gradient in module_gradients_dict.items()}
        return module_gradients_dict

    def apply_gradients(self, gradients_dict: Gradients) -> None:
        """Unlike RLlib's, it does not hide a non-finite gradient, which then fails the trial by name."""
        resting = self._resting()
        for optimizer, parameters in self._optimised:
            moves = False
            for parameter in parameters:
                gradient = None if id(parameter) in resting else gradients_dict.get(parameter)
                parameter.grad = None if gradient is None else _laid_out_as(parameter, gradient)
                moves |= gradient is not None
            if moves:
                optimizer.step()
                for parameter in parameters:
                    parameter.grad = None

    def require_finite_losses(self) -> None:
        """Each phase's last, since a non-finite term need not show in the gradients."""
        last, self._last_losses = self._last_losses, {}
        for phase, losses in last.items():
            require_finite(f"loss in the phase '{phase}'", [torch.as_tensor(loss).item() for loss in losses])

    def logged_metrics(self) -> dict[str, float]:
        """What a subclass has logged through `self.metrics` since the last call. RLlib gives NaN for the rest."""
        logged = self.metrics.compile()
        named = dotted({**logged.pop(DEFAULT_MODULE_ID, {}), **logged})
        own = {name: value for name, value in named.items() if not name.endswith(_RLLIBS_METRICS)}
        return {name: value for name, value in own.items() if np.size(value) != 1 or not np.isnan(value)}


def _laid_out_as(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Fused Adam reads a gradient's memory in order, whatever its strides."""
    return gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
