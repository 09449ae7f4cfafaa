"""The network behind RE, DRC and GDRC."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from pydantic import field_validator

from robust_rllib.environments.scales import FeatureScale
from robust_rllib.errors import require_finite
from robust_rllib.networks import shortcuts
from robust_rllib.networks.devices import as_tensor
from robust_rllib.networks.mlp import Mlp, load_vector, to_vector
from robust_rllib.networks.shortcuts import MOMENTS
from robust_rllib.networks.training import adam
from robust_rllib.rewards.base import Seed
from robust_rllib.rewards.transitions import Inputs, Transitions
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.settings import Settings
from robust_rllib.spec.trial import Switch, SwitchKey

#: From the network's outputs for a batch, with shape (rows, outputs), to their mean loss.
Loss = Callable[[torch.Tensor], torch.Tensor]


class CriticKeywords(TypedDict, total=False):
    """The keywords that RE, DRC and GDRC pass on to their `Critic`."""

    hidden: Sequence[int]
    lr: float
    steps: int
    inputs: Inputs
    normalize_inputs: Switch
    wide_bounds: bool
    seed: int | None
    device: str | torch.device


class TrialArguments(Settings):
    """Those of a critic's arguments that its section lacks, since a trial supplies them."""

    normalize_inputs: SwitchKey = "auto"
    wide_bounds: bool = False
    seed: Seed = 0
    device: Any = "cpu"

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: Any) -> Any:
        try:
            torch.device(device)
        except (RuntimeError, TypeError):
            raise ValueError(f"{device!r:.60} is not a device of torch's. Write 'cpu' or 'cuda'") from None
        return device


class Critic:
    """A tanh network over transitions, built when the first ones show how wide they are.

    Inputs in raw units would saturate it, so by default those are standardised.
    """

    def __init__(
        self,
        outputs: int,
        *,
        hidden: Sequence[int] = (64, 64),
        lr: float = 1e-3,
        steps: int = 40,
        inputs: Inputs = "sas",
        normalize_inputs: Switch = "auto",
        wide_bounds: bool = False,
        seed: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.device = device
        self._sizes = (*hidden, outputs)
        self._lr, self._steps, self.inputs, self._seed = lr, steps, inputs, seed
        self._width: int | None = None
        self._scale = FeatureScale(normalize_inputs, wide_bounds)

    @property
    def trained(self) -> bool:
        return self._width is not None

    def _build(self, width: int) -> None:
        self._width = width
        rng = stream(self._seed, "reward critic", self._sizes[-1])
        self._net = Mlp((width, *self._sizes), "tanh", rng).to(self.device)
        self._optimizer = adam(self._net.parameters(), self._lr)

    def fit(self, fresh: Transitions, loss: Loss) -> float:
        """Takes the full-batch steps, and returns the mean loss after them."""
        raw = fresh.features(self.inputs)
        self._scale.update(raw)
        features = as_tensor(self._scale(raw), self.device)
        if not self.trained:
            self._build(features.shape[1])
        parameters = [*self._net.parameters()]
        for _ in range(self._steps):
            shortcuts.step(self._optimizer, parameters, torch.autograd.grad(loss(self._net(features)), parameters))
        with torch.no_grad():
            value = float(loss(self._net(features)))
        require_finite("reward critic loss", value)
        return value

    @torch.no_grad()
    def predict(self, batch: Transitions) -> np.ndarray:
        return self._net(as_tensor(self._scale(batch.features(self.inputs)), self.device)).cpu().numpy()

    def get_state(self) -> dict[str, Any]:
        state = {"width": self._width, "scale": self._scale.get_state()}
        if not self.trained:
            return state
        parameters = [*self._net.parameters()]
        kept = [self._optimizer.state[each] for each in parameters]
        moments = {name: to_vector([each[name] for each in kept]) for name in MOMENTS}
        moments["step"] = kept[0]["step"].numpy(force=True).copy()
        return state | {"weights": {"weights": to_vector(parameters)}, "moments": {0: moments}}

    @torch.inference_mode(False)
    def set_state(self, state: dict[str, Any]) -> None:
        self._width = state["width"]
        self._scale.set_state(state.get("scale"))
        if self._width is None:
            return
        self._build(self._width)
        parameters, moments = [*self._net.parameters()], state["moments"][0]
        load_vector(state["weights"]["weights"], parameters)
        for each in parameters:
            self._optimizer.state[each] = {name: torch.empty_like(each) for name in MOMENTS}
            self._optimizer.state[each]["step"] = each.new_tensor(moments["step"])
        for name in MOMENTS:
            load_vector(moments[name], [self._optimizer.state[each][name] for each in parameters])
