"""What `normalize` does to a trial's observations, actions and rewards."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.observations import columns_of, has_wide_bounds
from robust_rllib.environments.scales import FeatureScale, RewardScale, Standard
from robust_rllib.spec.trial import Normalize


class Normaliser:
    """It sits between the steps, which stay in the user's units, and the networks.

    `squashed` choices lie in [-1, 1], so they are scaled to the action space whatever `normalize` says.
    The columns marked in `images` are scaled by the network that reads them, and are left alone here.
    """

    def __init__(
        self,
        switches: Normalize,
        observation_space: Box,
        action_space: gym.Space,
        *,
        squashed: bool,
        clips: bool,
        images: np.ndarray,
    ) -> None:
        self._features = ~images
        wide_bounds = has_wide_bounds(columns_of(observation_space, self._features))
        self.observations = FeatureScale(self._features.any().item() and switches.observations, wide_bounds)
        #: Of whole rows; None while they are left as they are.
        self.standard: Standard | None = None
        self.rewards = RewardScale(switches.rewards)
        self.actions = ActionMap.of(action_space, squashed or switches.actions, clips)
        self._squashed = squashed

    @property
    def reward_size(self) -> float:
        return self.rewards.size or 1

    def update(self, observations: np.ndarray, observed: np.ndarray, correct: Callable[[], np.ndarray]) -> None:
        """The observed rewards settle `auto`, so that methods on one noise are treated alike.

        The corrected ones set the size, since they are the ones learnt from.
        """
        self.observations.update(observations[:, self._features])
        self._widen_standard()
        self.rewards.judge(observed[~np.isnan(observed)])
        if self.rewards.switch is True:
            self.rewards.update(correct())

    def _widen_standard(self) -> None:
        standard = self.observations.standard
        self.standard = standard.among(self._features) if standard and not self._features.all() else standard

    def normalized(self) -> list[str]:
        """The keys of `normalize` that are changing something."""
        changes = {
            "observations": self.observations.standard is not None,
            "actions": self.actions.stretch is not None and not self._squashed,
            "rewards": self.rewards.size is not None,
        }
        return [name for name in changes if changes[name]]

    def get_state(self) -> dict[str, Any]:
        return {
            "observations": self.observations.get_state(),
            "rewards": self.rewards.get_state(),
            "actions": self.actions.to_arrays(),
        }

    def set_state(self, state: dict[str, Any] | None) -> None:
        """A checkpoint of format 1 has none, and goes on as it began."""
        self.observations.set_state(state and state["observations"])
        self._widen_standard()
        self.rewards.set_state(state and state["rewards"])
        if state:
            self.actions = ActionMap.from_arrays(state["actions"])
        else:
            self.actions = ActionMap.of_format_1(self.actions.space, self._squashed, self.actions.clips)
