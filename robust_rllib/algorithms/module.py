"""The RLModule of an algorithm that acts through a `Policy`."""

from typing import Any, ClassVar

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from robust_rllib.environments.actions import ActionMap
from robust_rllib.policy.policy import Policy, units_from_arrays, units_to_arrays
from robust_rllib.scales import Standard
from robust_rllib.seeding import stream

UNITS_STATE = "units"


class ModuleWithUnits(TorchRLModule):
    """The learner sets `actions` and `standard`. They travel with the weights, which mean nothing without them."""

    #: Whether choices lie in [-1, 1].
    squashed: ClassVar[bool] = False

    def setup(self) -> None:
        super().setup()
        self._take_units(None)

    def _take_units(self, arrays: dict[str, Any] | None) -> None:
        """Weights that come without units are of format 1."""
        self.standard: Standard | None
        if arrays:
            self.actions, self.standard = units_from_arrays(arrays, self.squashed)
        else:
            clips = self.model_config.get("clip_actions", True)
            self.actions, self.standard = ActionMap.of_format_1(self.action_space, self.squashed, clips), None

    def policy(self, env_steps: int | None = None) -> Policy:
        """The current weights, exploring as after `env_steps` steps, or as at the end of training."""
        raise NotImplementedError

    def get_state(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return super().get_state(*arguments, **keywords) | {UNITS_STATE: units_to_arrays(self.actions, self.standard)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state({name: value for name, value in state.items() if name != UNITS_STATE})
        self._take_units(state.get(UNITS_STATE))


class PolicyModule(ModuleWithUnits):
    """`forward_inference` and `forward_exploration` take observations and give actions in the environment's units."""

    def setup(self) -> None:
        super().setup()
        self.initial_rng = stream(self.model_config["seed"], "network")
        self._exploration_rng = stream(self.model_config["seed"], "module exploration")

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: torch.from_numpy(self.policy().act(batch[Columns.OBS].cpu().numpy()))}

    def _forward_exploration(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        actions = self.policy().act(batch[Columns.OBS].cpu().numpy(), self._exploration_rng)
        return {Columns.ACTIONS: torch.from_numpy(actions)}
