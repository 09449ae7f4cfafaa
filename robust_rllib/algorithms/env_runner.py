"""An EnvRunner that samples straight into arrays."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import VectorizeMode
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns

from robust_rllib.connectors.columns import ENVIRONMENT, EPISODE_SEEDS, PREVIOUS_REWARDS, TRUSTED, Batch, take
from robust_rllib.connectors.perturb import PerturbedEnvRunner
from robust_rllib.connectors.ray_private import is_wanted
from robust_rllib.connectors.settings import reward_settings
from robust_rllib.environments.actions import action_space_problem
from robust_rllib.environments.checked_env import as_checked_env, closed_on_error
from robust_rllib.environments.episodes import Episodes, SeparateEpisodes, VectorEpisodes
from robust_rllib.environments.factory import running_statistics_problem
from robust_rllib.environments.observations import allowed_in
from robust_rllib.environments.vector import CheckedVectorEnv, SpreadInfo
from robust_rllib.errors import ContractError, InputError, require_finite
from robust_rllib.rewards.base import Context
from robust_rllib.spec.seeding import stream

SAMPLING_STATE = "sampling"
_LOGGER = logging.getLogger("robust_rllib")
_CLEAN_REWARDS, _ENV_STEPS = "clean_rewards", "env_steps"
_STEP_COLUMNS = (
    Columns.OBS,
    Columns.ACTIONS,
    Columns.T,
    EPISODE_SEEDS,
    Columns.NEXT_OBS,
    Columns.REWARDS,
    _CLEAN_REWARDS,
    TRUSTED,
    Columns.TERMINATEDS,
    Columns.TRUNCATEDS,
)


def _by_environment(column: Sequence[Any]) -> np.ndarray:
    """Takes a value for each step and environment to rows that are grouped by environment."""
    if len(column) == 1:
        return np.array(column[0])
    values = np.array(column)
    return values.swapaxes(0, 1).reshape(-1, *values.shape[2:])


class ArrayEnvRunner(PerturbedEnvRunner):
    """Trains through `collect`: RLlib's per-step episodes and connectors cost many times MuJoCo's physics.

    The inherited `sample` still returns episodes, for RLlib's evaluation.
    """

    def __init__(self, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._rng = stream(config.seed, "exploration", self.worker_index or 0)
        self._trusted_rng = stream(config.seed, "trusted", self.worker_index or 0)
        self._settings = reward_settings(config)
        self.has_perturbed = False
        self._last_readings = np.full(self.num_envs, np.nan)
        self._warmup_steps = getattr(config, "warmup_steps", 0)
        streams = [stream(config.seed, "environment", each) for each in self.environment_ids if self.trains]
        self._episodes: Episodes = VectorEpisodes(streams[0]) if self._native and streams else SeparateEpisodes(streams)

    @property
    def _native(self) -> bool:
        return VectorizeMode(self.config.gym_env_vectorize_mode) is VectorizeMode.VECTOR_ENTRY_POINT

    def make_env(self) -> None:
        self._entered = self._closed = False
        with closed_on_error():
            super().make_env()
            vector = self._adapt_whole(self.env.env) if self._native else self._adapt_each(self.env.unwrapped)
            if problem := action_space_problem(vector.single_action_space, self.config.name):
                raise InputError(f"{problem}.")
            if (trusted := reward_settings(self.config).trusted) and trusted.info:
                for env in self.environments:
                    env.trust(trusted.info)
        if problem := running_statistics_problem(self.environments[0]):
            _LOGGER.warning("%s.", problem)
        self.env.env = vector  # inside RLlib's own wrapper, which would close what it holds if it were freed

    def _adapt_whole(self, made: VectorEnv) -> VectorEnv:
        vector = CheckedVectorEnv(made, self.config.true_reward, scoring=self.config.in_evaluation)
        self.environments: list[Any] = [vector]
        if self.config.in_evaluation and vector.mode is not AutoresetMode.NEXT_STEP:
            raise InputError("RLlib's evaluation needs next-step autoreset. Evaluate `algorithm.policy()` instead.")
        return SpreadInfo(vector)

    def _adapt_each(self, made: VectorEnv) -> VectorEnv:
        if not isinstance(made, SyncVectorEnv):
            raise InputError("gym_env_vectorize_mode must be 'sync', or 'vector_entry_point' for a native one.")
        config = self.config
        self.environments = [as_checked_env(env, config.true_reward, scoring=config.in_evaluation) for env in made.envs]
        made.closed = True  # they have a new owner, and the old one would close them as it is freed
        return SyncVectorEnv([lambda env=env: env for env in self.environments])

    def close_environments(self) -> None:
        """The running episodes are kept, and new environments take them up if sampling goes on."""
        self._entered, self._closed = False, True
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
        if self._closed:
            self.make_env()
        causes, self._entered = self._episodes.enter(self.environments), True
        return causes

    def collect(self, steps_per_env: int, env_steps: int) -> tuple[Batch, np.ndarray]:
        """A fragment with observed rewards, grouped by environment; and, apart from it, the clean ones.

        `env_steps` is how many steps the whole algorithm has taken so far. A native vector environment may give
        up to one step more for each of its environments.
        """
        self.enter_environments()
        episodes, count, runners = self._episodes, self.num_envs, self.config.num_env_runners or 1
        policy, steps, resets, nows, taken = self.module.policy(env_steps), [], [], [], 0
        while taken < steps_per_env * count:
            now, observations, resetting = env_steps + taken * runners, episodes.observations, episodes.resetting
            if taken and self.module.is_annealing(now - count * runners):
                policy = self.module.policy(now)
            if now < self._warmup_steps:
                choices = policy.actions.choose_randomly(count, self._rng, allowed_in(observations, policy.mask))
            else:
                choices = policy.choose(observations, self._rng)
            steps.append((observations, choices, *episodes.step(policy.actions(choices))))
            nows.append(now)
            taken += count
            if resetting is not None:
                resets.append(resetting)
                taken -= int(resetting.sum())

        batch = dict(zip(_STEP_COLUMNS, map(_by_environment, zip(*steps, strict=True)), strict=True))
        batch[ENVIRONMENT] = np.array(self.environment_ids).repeat(len(steps))
        if self.perturb_rewards.reads_context:
            batch[_ENV_STEPS] = np.add.outer(np.arange(count), nows).ravel()
        if resets:
            batch = take(batch, ~_by_environment(resets))
        require_finite("observation from the environment", batch[Columns.NEXT_OBS])
        return self._observe(batch, policy.actions)

    def _observe(self, batch: Batch, executed: Callable[[np.ndarray], np.ndarray]) -> tuple[Batch, np.ndarray]:
        """Perturbs a fragment's rewards, and takes out the clean ones, but for those that are to be trusted."""
        clean, checked, context = batch.pop(_CLEAN_REWARDS), batch.pop(TRUSTED), None
        if self.perturb_rewards.reads_context:
            actions, env_steps = executed(batch[Columns.ACTIONS]).reshape(len(clean), -1), batch.pop(_ENV_STEPS)
            ends, starts = (batch[Columns.TERMINATEDS], batch[Columns.TRUNCATEDS]), batch[Columns.T] == 0
            context = Context(batch[Columns.OBS], actions, batch[Columns.NEXT_OBS], *ends, env_steps, starts)
        given = batch[Columns.REWARDS]
        if self._settings.perturbation:
            batch = self.perturb_rewards(batch=batch, episodes=[], context=context)
            self.has_perturbed = self.has_perturbed or not np.array_equal(given, batch[Columns.REWARDS], equal_nan=True)
        else:
            self.perturb_rewards.require_readings(given)
        if self.config.true_reward:
            require_finite("true reward from the environment", clean)
        elif self._settings.perturbation and np.isnan(clean).any():
            raise ContractError(
                "the environment gave a NaN reward, and a perturbation takes its reward to be the true one. Remove the "
                "perturbation, or set true_reward"
            )
        if not ((trusted := self._settings.trusted) and trusted.budget):
            del batch[EPISODE_SEEDS]
        if trusted and not trusted.budget:
            if trusted.rate:
                checked = np.where(self._trusted_rng.random(len(clean)) < trusted.rate, clean, np.nan)
            require_finite("trusted reward from the environment", checked[~np.isnan(checked)])
            batch[TRUSTED] = checked
        batch[PREVIOUS_REWARDS] = self._previous_readings(batch)
        return batch, clean

    def _previous_readings(self, observed: Batch) -> np.ndarray:
        """Each environment's first row takes its last reading of the fragments before."""
        readings, owners = observed[Columns.REWARDS], observed[ENVIRONMENT] - self.environment_ids[0]
        previous, changes = np.empty(len(readings)), owners[1:] != owners[:-1]
        firsts, lasts = np.concatenate([[True], changes]), np.concatenate([changes, [True]])
        previous[1:] = readings[:-1]
        previous[firsts] = self._last_readings[owners[firsts]]
        self._last_readings[owners[lasts]] = readings[lasts]
        return previous

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self.trains and is_wanted(self, SAMPLING_STATE, components, not_components):
            state[SAMPLING_STATE] = {
                "environments": list(self.environment_ids),
                "rng": self._rng.bit_generator.state,
                "trusted_rng": self._trusted_rng.bit_generator.state,
                "episodes": self._episodes.get_state(),
                "last_readings": self._last_readings.copy(),
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        saved = state.get(SAMPLING_STATE)
        if self.trains and saved and saved["environments"] == list(self.environment_ids):
            self._rng.bit_generator.state, self._entered = saved["rng"], False
            self._episodes.set_state(saved["episodes"])
            self._last_readings[:] = saved.get("last_readings", np.nan)  # formats 1 and 5 lack it
            if "trusted_rng" in saved:  # format 1 lacks it
                self._trusted_rng.bit_generator.state = saved["trusted_rng"]
