"""The context of each step that RLlib's own runner takes."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.spaces.space_utils import clip_action, flatten_to_single_ndarray, unsquash_action

from robust_rllib.environments.observations import flattener
from robust_rllib.rewards.context import Context


def as_executed(choices: Any, space: Any, config: AlgorithmConfig) -> Any:
    """RLlib stores the policy's own choices, and not what it gives the environment."""
    if config.normalize_actions:
        return unsquash_action(choices, space)
    return clip_action(choices, space) if config.clip_actions else choices


class EpisodeContexts:
    """It keeps each environment's last observation, since later connectors rewrite those in an episode."""

    def __init__(self, env: Any, config: AlgorithmConfig) -> None:
        self._flatten, self._action_space = flattener(env.single_observation_space), env.single_action_space
        self._config = config
        self._last: dict[int, np.ndarray] = {}
        #: Of all runners, taking them to keep pace with this one.
        self.env_steps = 0

    def advance(self, environment: int, episode: Any) -> Context | None:
        """Call it after every step and reset. A reset has no context."""
        if not len(episode) and episode.t:  # cut from the last fragment, so its observation has been seen
            return None
        before, self._last[environment] = self._last.get(environment), self._flatten(episode.get_observations(-1))
        if not len(episode):
            return None
        action = flatten_to_single_ndarray(as_executed(episode.get_actions(-1), self._action_space, self._config))
        taken, self.env_steps = self.env_steps, self.env_steps + (self._config.num_env_runners or 1)
        return Context.of_step(
            before, action, self._last[environment], episode.is_terminated, episode.is_truncated, taken, episode.t == 1
        )
