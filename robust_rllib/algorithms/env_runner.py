"""An EnvRunner that samples straight into arrays."""

import contextlib
import logging
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns

from robust_rllib.connectors.columns import ENVIRONMENT, Batch
from robust_rllib.connectors.perturb import PerturbedEnvRunner
from robust_rllib.environments.actions import action_space_problem
from robust_rllib.environments.adapter import adapted, closed_on_error
from robust_rllib.environments.episode import RunningEpisode
from robust_rllib.environments.making import running_statistics_problem
from robust_rllib.errors import InputError, require_finite
from robust_rllib.seeding import stream

SAMPLING_STATE = "sampling"
_LOGGER = logging.getLogger("robust_rllib")
_CLEAN_REWARDS = "clean_rewards"
_STEP_COLUMNS = (
    Columns.T,
    Columns.OBS,
    Columns.ACTIONS,
    Columns.NEXT_OBS,
    Columns.REWARDS,
    _CLEAN_REWARDS,
    Columns.TERMINATEDS,
    Columns.TRUNCATEDS,
)


class ArrayEnvRunner(PerturbedEnvRunner):
    """Trains through `collect`: RLlib's per-step episodes and connectors cost many times MuJoCo's physics.

    The inherited `sample` still returns episodes, for RLlib's evaluation.
    """

    def __init__(self, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._rng = stream(config.seed, "exploration", self.worker_index or 0)
        self._warmup_steps = getattr(config, "warmup_steps", 0)
        trained_in = self.environment_ids if self.trains else []
        self._episodes = [RunningEpisode(stream(config.seed, "environment", each)) for each in trained_in]

    def make_env(self) -> None:
        config, self._entered = self.config, False
        with closed_on_error():
            super().make_env()
            made = self.env.unwrapped
            if not isinstance(made, SyncVectorEnv):
                raise InputError("environments are stepped one by one. Leave gym_env_vectorize_mode at 'sync'.")
            self.environments = [adapted(env, config.true_reward, scoring=config.in_evaluation) for env in made.envs]
            made.closed = True  # they have a new owner, and the old one would close them as it is freed
            if problem := action_space_problem(made.single_action_space, config.name):
                raise InputError(f"{problem}.")
            whole = np.dtype(made.single_action_space.dtype).kind != "f"
            if config.in_evaluation and config.normalize_actions and whole and config.name == "sac":
                raise InputError("RLlib's evaluation cannot scale integer actions. Evaluate `algorithm.policy()`.")
        if problem := running_statistics_problem(self.environments[0]):
            _LOGGER.warning("%s.", problem)
        self.env: Any = DictInfoToList(SyncVectorEnv([lambda env=env: env for env in self.environments]))

    def close_environments(self) -> None:
        """The running episodes are kept, and new environments take them up if sampling goes on."""
        self._entered = False
        with contextlib.ExitStack() as closing:  # every one, even if some fail to
            closing.callback(self.env.close)
            for env in self.environments:
                closing.callback(env.close)

    def stop(self) -> None:
        if self.env is not None:
            self.close_environments()

    def enter_environments(self) -> set[str]:
        """Begins or rebuilds the episodes, unless they are running. Returns why, for any that is not as it was."""
        if self._entered:
            return set()
        if self.env.closed:
            self.make_env()
        causes = [episode.enter(env) for episode, env in zip(self._episodes, self.environments, strict=True)]
        self._entered = True
        return {cause for cause in causes if cause}

    def collect(self, steps_per_env: int, env_steps: int) -> tuple[Batch, np.ndarray]:
        """A fragment with observed rewards, grouped by environment; and, apart from it, the clean ones.

        `env_steps` is how many steps the whole algorithm has taken so far.
        """
        self.enter_environments()
        episodes = self._episodes
        steps_per_vector_step = len(episodes) * (self.config.num_env_runners or 1)
        rows: list[list[tuple[Any, ...]]] = [[] for _ in episodes]
        policy = self.module.policy(env_steps)
        for step in range(steps_per_env):
            now = env_steps + step * steps_per_vector_step
            if step and policy.head == "greedy":  # epsilon falls with every step
                policy = self.module.policy(now)
            observations = np.array([episode.observation for episode in episodes])
            if now < self._warmup_steps:
                choices = policy.actions.choose_randomly(len(episodes), self._rng)
            else:
                choices = policy.choose(observations, self._rng)
            for own, episode, choice, action in zip(rows, episodes, choices, policy.actions(choices), strict=True):
                own.append((episode.t, episode.observation, choice, *episode.step(action)))

        columns = zip(*(row for own in rows for row in own), strict=True)
        batch = {name: np.array(column) for name, column in zip(_STEP_COLUMNS, columns, strict=True)}
        batch[ENVIRONMENT] = np.repeat(self.environment_ids, steps_per_env)
        require_finite("observation from the environment", batch[Columns.NEXT_OBS])
        clean = batch.pop(_CLEAN_REWARDS)
        batch = self.perturb_rewards(batch=batch, episodes=[])
        require_finite("true reward from the environment", clean)
        return batch, clean

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self.trains and self._check_component(SAMPLING_STATE, components, not_components):
            state[SAMPLING_STATE] = {
                "environments": list(self.environment_ids),
                "rng": self._rng.bit_generator.state,
                "episodes": [episode.get_state() for episode in self._episodes],
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        saved = state.get(SAMPLING_STATE)
        if self.trains and saved and saved["environments"] == list(self.environment_ids):
            self._rng.bit_generator.state, self._entered = saved["rng"], False
            for episode, saved_episode in zip(self._episodes, saved["episodes"], strict=True):
                episode.set_state(saved_episode)
