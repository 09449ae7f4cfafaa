"""What `normalize` does to a trial's observations, actions and rewards."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.observations import has_wide_bounds
from robust_rllib.scales import FeatureScale, RewardScale
from robust_rllib.spec.environment import Normalize


class Normaliser:
    """It sits between the steps, which stay in the user's units, and the networks.

    `squashed` choices lie in [-1, 1], so they are scaled to the action space whatever `normalize` says.
    """

    def __init__(
        self, switches: Normalize, observation_space: gym.Space, action_space: gym.Space, *, squashed: bool, clips: bool
    ) -> None:
        self.observations = FeatureScale(switches.observations, has_wide_bounds(observation_space))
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
        self.observations.update(observations)
        self.rewards.judge(observed)
        if self.rewards.switch is True:
            self.rewards.update(correct())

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
        self.rewards.set_state(state and state["rewards"])
        if state:
            self.actions = ActionMap.from_arrays(state["actions"], self._squashed)
        else:
            self.actions = ActionMap.of_format_1(self.actions.space, self._squashed, self.actions.clips)
