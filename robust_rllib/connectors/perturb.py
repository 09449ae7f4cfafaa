"""Perturbing rewards where they are sampled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.spaces.space_utils import clip_action, flatten_to_single_ndarray, unsquash_action

from robust_rllib.connectors.columns import ENVIRONMENT, take
from robust_rllib.connectors.ray_private import env_to_module_pipeline, is_wanted
from robust_rllib.connectors.settings import reward_seed, reward_settings
from robust_rllib.environments.observations import flattener
from robust_rllib.rewards.base import Context, Perturbation, apply, reads_context
from robust_rllib.rewards.building import build_perturbation, fills_missing
from robust_rllib.rewards.transitions import require_readings

PERTURBATION_STATE, CONTEXT_STATE = "perturbation", "perturbation_steps"
CLEAN_RETURN = "clean_return"


def as_executed(choices: Any, space: Any, config: AlgorithmConfig) -> Any:
    """RLlib stores the policy's own choices, and not what it gives the environment."""
    if config.normalize_actions:
        return unsquash_action(choices, space)
    return clip_action(choices, space) if config.clip_actions else choices


class EpisodeContexts:
    """The context of each step that RLlib's own runner takes.

    It keeps each environment's last observation, since later connectors rewrite those in an episode.
    """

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


class PerturbRewards(ConnectorV2):
    """An env-to-module connector that replaces each reward once, by its environment's perturbation.

    RLlib's runner calls it after every vector step with the episodes. The array runner calls it
    once per fragment, with no episodes and the steps in `batch`.
    """

    def __init__(self, perturbations: Mapping[int, Perturbation], missing: bool = False) -> None:
        """`missing` lets a reward be NaN."""
        super().__init__()
        self.perturbations, self._missing = perturbations, missing
        self.reads_context = any(map(reads_context, perturbations.values()))
        self.has_begun = False
        #: Set by RLlib's runner, if a context is read.
        self.contexts: EpisodeContexts | None = None

    def require_readings(self, clean: np.ndarray) -> None:
        require_readings("reward from the environment", clean, self._missing)

    def _observe(self, environment: int, clean: np.ndarray, context: Context | None) -> np.ndarray:
        self.require_readings(clean)
        self.has_begun = True
        observed = apply(self.perturbations[environment], clean, context)
        require_readings("reward from the perturbation", observed, self._missing)
        return observed

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[Any], metrics: Any = None, context: Any = None, **_: Any
    ) -> Any:
        if not episodes:
            observed = np.empty_like(batch[Columns.REWARDS])
            for environment in self.perturbations:
                rows = batch[ENVIRONMENT] == environment
                if rows.any():  # in a native vector environment, one may only have been reset
                    own = context and Context(**take(vars(context), rows))
                    observed[rows] = self._observe(environment, batch[Columns.REWARDS][rows], own)
            return batch | {Columns.REWARDS: observed}

        for environment, episode in zip(self.perturbations, episodes, strict=True):
            context = self.contexts.advance(environment, episode) if self.contexts else None
            if not len(episode):  # just reset, so it has no reward yet
                continue
            clean = float(episode.get_rewards(-1))
            episode.set_rewards(new_data=self._observe(environment, np.array([clean]), context)[0], at_indices=-1)
            # Unlike an episode's steps, `custom_data` survives a cut.
            episode.custom_data[CLEAN_RETURN] = episode.custom_data.get(CLEAN_RETURN, 0) + clean
            if episode.is_done and metrics is not None:
                metrics.log_value("clean_return_mean", episode.custom_data[CLEAN_RETURN], window=100)
        return batch


class PerturbedEnvRunner(SingleAgentEnvRunner):
    """RLlib's runner with `PerturbRewards` first in its pipeline, except in evaluation.

    The random streams are the runner's state, not the connector's: RLlib merges and broadcasts
    connector state, which would give every runner the same noise.
    """

    def __init__(self, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        first = (self.worker_index or 0) * self.num_envs
        self.environment_ids = range(first, first + self.num_envs)
        settings = reward_settings(config)
        self.perturb_rewards = PerturbRewards(self._perturbations(), fills_missing(settings))
        self.trains = not config.in_evaluation and bool(self.worker_index or not config.num_env_runners)
        if self.trains and settings.perturbation:
            env_to_module_pipeline(self).prepend(self.perturb_rewards)
            if self.perturb_rewards.reads_context:
                self.perturb_rewards.contexts = EpisodeContexts(self.env, config)

    def _perturbations(self, env_steps: int = 0) -> dict[int, Perturbation]:
        settings, seed = reward_settings(self.config), reward_seed(self.config)
        return {each: build_perturbation(settings, seed, each, reset_seed=env_steps) for each in self.environment_ids}

    def _join_at(self, env_steps: int) -> None:
        """RLlib saves no remote runner's state, so a new one would give the noise of the first steps again."""
        self.perturb_rewards.perturbations = self._perturbations(env_steps)
        if contexts := self.perturb_rewards.contexts:
            contexts.env_steps = env_steps

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self.trains and is_wanted(self, PERTURBATION_STATE, components, not_components):
            perturbations = self.perturb_rewards.perturbations
            state[PERTURBATION_STATE] = {key: perturbations[key].get_state() for key in perturbations}
            if contexts := self.perturb_rewards.contexts:
                state[CONTEXT_STATE] = contexts.env_steps
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        env_steps = state.get(NUM_ENV_STEPS_SAMPLED_LIFETIME)
        if env_steps and self.trains and not self.perturb_rewards.has_begun:
            self._join_at(int(env_steps))
        if (contexts := self.perturb_rewards.contexts) and CONTEXT_STATE in state:
            contexts.env_steps = state[CONTEXT_STATE]
        for environment, saved in state.get(PERTURBATION_STATE, {}).items():
            if environment in self.environment_ids:
                self.perturb_rewards.perturbations[environment].set_state(saved)
                self.perturb_rewards.has_begun = True
