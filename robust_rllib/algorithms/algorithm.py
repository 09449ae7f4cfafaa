"""The training loop that every algorithm here shares."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EPISODE_LEN_MEAN,
    EPISODE_RETURN_MEAN,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from robust_rllib.algorithms.checking import Checking
from robust_rllib.algorithms.config import ArrayConfig
from robust_rllib.algorithms.env_runner import SAMPLING_STATE
from robust_rllib.algorithms.metrics import RewardMetrics
from robust_rllib.algorithms.unsupported import refuse_unsupported_learner
from robust_rllib.connectors.columns import ENVIRONMENT, EPISODE_SEEDS, TIME, TRUSTED, Batch, join, take
from robust_rllib.connectors.perturb import PERTURBATION_STATE
from robust_rllib.connectors.ray_private import ExplainsFailedRunners, WithoutLogFolder, is_wanted
from robust_rllib.connectors.settings import reward_seed, reward_settings
from robust_rllib.errors import InputError
from robust_rllib.networks.devices import has_bfloat16, limit_threads
from robust_rllib.policy.policy import Policy
from robust_rllib.rewards.base import Diagnosing, Diagnosis
from robust_rllib.rewards.checks.checker import Checker
from robust_rllib.rewards.transitions import Transitions

#: The entry of a result that holds this package's metrics.
METRICS_KEY = "metrics"
REWARD_METRICS_STATE, REMOTE_RUNNERS_STATE, INEXACT_RESUMES_STATE = "ledger", "remote_runners", "inexact_resumes"
CHECKING_STATE = "checking"
EMULATED_PRECISION = "emulates bfloat16, which its device lacks, and is slower for it. Remove algorithm.precision"
_LOGGER = logging.getLogger("robust_rllib")


class LatestSteps:
    """The steps of the last iteration, with observed rewards."""

    def __init__(self, batch: Batch, algorithm: "ArrayAlgorithm") -> None:
        self.batch, self._algorithm = batch, algorithm

    def transitions(self) -> Transitions:
        batch = self.batch
        return self._algorithm.on_learner(lambda learner: learner.correction.transitions(batch))


class ArrayAlgorithm(WithoutLogFolder, ExplainsFailedRunners, Algorithm):
    """Alternates collecting a fragment and handing it to the learner."""

    #: An iteration is the fewest whole rounds that reach this many steps.
    min_iteration_steps = 1
    #: Whether training ends exactly on the step that `stop_at` names.
    shortens_last_round = True

    def setup(self, config: ArrayConfig) -> None:
        super().setup(config)
        config = self.config
        limit_threads(max(1, int(config.num_cpus_for_main_process)))
        self.reward_metrics = RewardMetrics(
            reward_settings(config),
            config.true_reward is not None,
            getattr(config, "buffer_capacity", 0),
            config.metrics_num_episodes_for_smoothing,
        )
        self._round_steps = config.steps_per_round()
        self._env_count = config.num_envs_per_env_runner * (config.num_env_runners or 1)
        self._local_learner = None if config.num_learners else self.on_learner(lambda learner: learner)
        # In one process and on one device, sharing the module makes syncing weights unnecessary.
        self._shares_module = not (config.num_env_runners or config.num_learners or config.num_gpus_per_learner)
        if self._shares_module:
            self.env_runner.module = self.on_learner(lambda learner: learner.module[DEFAULT_MODULE_ID])
        self.on_learner(refuse_unsupported_learner)
        self.emulates_precision = config.precision != "float32" and not self.on_learner(
            lambda learner: has_bfloat16(learner.device)
        )
        if self.emulates_precision:
            _LOGGER.warning("training %s.", EMULATED_PRECISION)
        self._sync_weights()
        self._planned_steps = self._step_budget = math.inf
        #: The step and the cause, each time that an environment did not go on exactly where it had left off.
        self.inexact_resumes: list[tuple[int, str]] = []
        self.checking = self._build_checking()

    def _build_checking(self) -> Checking | None:
        config, settings = self.config, reward_settings(self.config)
        if not (settings.trusted and settings.trusted.budget):
            return None
        learns = self.on_learner(lambda learner: bool(learner.corrector and learner.corrector.heeds_answers))
        knows_clean, gamma = bool(config.true_reward or settings.perturbation), config.settings.gamma
        checker = Checker(settings.trusted, reward_seed(config), learns=learns, gamma=gamma, exact=knows_clean)
        return Checking(settings.trusted, checker, knows_clean)

    def rewards_before_answers(self, steps: Transitions) -> np.ndarray:
        """As the corrector alone gives them, or else the readings."""
        return self.on_learner(lambda learner: learner.correction.before_answers(steps))

    def take_answers(self) -> None:
        """Learns from any answer that is new or has changed. Every iteration begins with this."""
        if not (checking := self.checking):
            return
        if not checking.reviewer:
            raise InputError(
                "trusted.budget: nobody can answer, since the true rewards are unknown. Set true_reward; or, for a "
                "person to answer, train through an experiment file or a CorrectedEnv."
            )
        if checking.checker.rounds:
            checking.take_answers(self.rewards_before_answers, self.reward_metrics.env_steps, self._planned_steps)
            self._give_offsets()

    def _give_offsets(self) -> None:
        offsets = self.checking and self.checking.checker.offsets
        self.on_learner(lambda learner: setattr(learner.correction, "offsets", offsets))

    def _offer_to_check(self, checking: Checking, grouped: Batch, seeds: np.ndarray, clean: np.ndarray) -> None:
        """`clean` is in the order of arrival."""
        pool, env_steps = checking.checker.pool, self.reward_metrics.env_steps
        played = self.on_learner(lambda learner: learner.nets.actions)(grouped[Columns.ACTIONS])
        pool.add(self.latest.transitions(), grouped[ENVIRONMENT], grouped[Columns.T], seeds, played)
        if checking.true_rewards:
            checking.true_rewards.add(np.arange(env_steps - len(clean), env_steps), clean, pool.times())
        checking.ask_if_due(self.rewards_before_answers, env_steps, self._planned_steps)

    def stop_at(self, env_steps: int) -> None:
        """Says how long training is to last. A budget of checks is spread over that many steps."""
        self._planned_steps, self._step_budget = env_steps, env_steps if self.shortens_last_round else math.inf

    @property
    def _iteration_steps(self) -> int:
        return math.ceil(self.min_iteration_steps / self._round_steps) * self._round_steps

    @property
    def cuts_next_iteration(self) -> bool:
        """Whether the budget shortens it, so that training parts there from that of any larger budget."""
        return self._step_budget - self.reward_metrics.env_steps < self._iteration_steps

    @property
    def cuts_last_iteration(self) -> bool:
        return math.isfinite(self._step_budget) and self._step_budget % self._iteration_steps > 0

    def has_perturbed(self) -> bool:
        """Whether any reward was changed since this was built."""
        return any(self._on_runners(lambda runner: runner.has_perturbed))

    def weights_digest(self) -> str:
        def digest(learner: Any) -> str:
            weights = (each.detach().cpu().double().numpy().tobytes() for each in learner.nets.parameters())
            return hashlib.sha256(b"".join(weights)).hexdigest()

        return self.on_learner(digest)

    def on_learner(self, function: Callable[[Any], Any]) -> Any:
        return next(iter(self.learner_group.foreach_learner(function))).get()

    def policy(self) -> Policy:
        """The current policy. Its `to_arrays` need neither Ray nor torch."""
        return self.on_learner(lambda learner: learner.nets.policy())

    def diagnosis(self) -> Diagnosis | None:
        """What the corrector makes of the noise, if it is one that says."""
        return self.on_learner(
            lambda learner: learner.corrector.diagnosis() if isinstance(learner.corrector, Diagnosing) else None
        )

    def leave_auto_to(self, decide: Callable[[str, bool], bool]) -> None:
        """`decide` gets a subject of `normalize: auto` and what this training's steps say, and has the last word."""
        self.on_learner(lambda learner: setattr(learner, "settle_auto", decide))

    def normalized(self) -> list[str]:
        return self.on_learner(lambda learner: learner.normaliser.normalized())

    def _sync_weights(self) -> None:
        """RLlib's own sync is asynchronous, and skips a runner that is busy; the runs would not repeat."""
        if not self._shares_module:
            weights = self.on_learner(lambda learner: learner.nets.get_state(inference_only=True))
            self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))

    def _on_runners(self, function: Callable[[Any], Any]) -> list[Any]:
        if not self.config.num_env_runners:
            return [function(self.env_runner)]
        results = self.env_runner_group.foreach_env_runner(function, local_env_runner=False)
        if not results:
            raise RuntimeError("no env runner answered; their errors are logged above")
        return results

    def _collect(self, steps_per_env: int, env_steps: int) -> list[tuple[Batch, np.ndarray]]:
        return self._on_runners(lambda runner: runner.collect(steps_per_env, env_steps))

    def _enter_environments(self) -> None:
        causes = self._on_runners(lambda runner: runner.enter_environments())
        for cause in sorted(set().union(*causes)):
            _LOGGER.warning(
                "training did not resume exactly at step %d, since %s.", self.reward_metrics.env_steps, cause
            )
            self.inexact_resumes.append((self.reward_metrics.env_steps, cause))

    def _learn(self, fresh: Batch, env_steps: int) -> None:
        """A learner in this process is called directly: its group's timers take a thirtieth of TD3's step."""
        data = TrainingData(batch=MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(fresh)}, len(fresh[ENVIRONMENT])))
        learner = self._local_learner or self.learner_group
        learner.update(training_data=data, timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: env_steps})

    def training_step(self) -> None:
        self.take_answers()
        self._enter_environments()
        start = env_steps = self.reward_metrics.env_steps
        batches, clean_rewards, seeds = [], [], []
        while env_steps < min(start + self.min_iteration_steps, self._step_budget):
            steps = min(self._round_steps, self._step_budget - env_steps)
            fragments, clean = zip(*self._collect(math.ceil(steps / self._env_count), env_steps), strict=True)
            batches.append(join(fragments))
            if self.checking:
                seeds.append(batches[-1].pop(EPISODE_SEEDS))
            if self.checking or TRUSTED in batches[-1]:
                batches[-1][TIME] = env_steps + np.arange(len(batches[-1][ENVIRONMENT]))
            clean_rewards += clean
            env_steps += sum(map(len, clean))
            self._learn(batches[-1], env_steps)
            self._sync_weights()
        self._close_iteration(join(batches), np.concatenate(clean_rewards), seeds)

    def _close_iteration(self, fresh: Batch, clean: np.ndarray, seeds: list[np.ndarray]) -> None:
        self.reward_metrics.record(clean)
        order = np.argsort(fresh[ENVIRONMENT], kind="stable")
        grouped = take(fresh, order) if (np.diff(order) < 0).any() else fresh  # images are costly to copy
        report = self.on_learner(lambda learner: learner.report(grouped))
        if report.guessed is not None:
            report = dataclasses.replace(report, guessed=report.guessed[order])
        self._iteration_metrics = self.reward_metrics.measure(grouped, clean[order], report) | report.metrics
        self.latest = LatestSteps(grouped, self)
        if self.checking:
            self._iteration_metrics["trusted_rewards"] = float(len(self.checking.checker.checked))
            self._offer_to_check(self.checking, grouped, np.concatenate(seeds)[order], clean)
        self.metrics.log_value((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), len(clean), reduce="lifetime_sum")

    def step(self) -> dict[str, Any]:
        result = super().step()
        steps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: self.reward_metrics.env_steps}
        result[ENV_RUNNER_RESULTS] = steps | {
            EPISODE_RETURN_MEAN: self.reward_metrics.smoothed("observed_return"),
            EPISODE_LEN_MEAN: self.reward_metrics.smoothed("episode_length"),
        }
        return result | steps | {METRICS_KEY: self._iteration_metrics}

    def get_state(self, components: Any = None, *, not_components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if is_wanted(self, REWARD_METRICS_STATE, components, not_components):
            state[REWARD_METRICS_STATE] = self.reward_metrics.get_state()
            state[INEXACT_RESUMES_STATE] = list(self.inexact_resumes)
        if self.checking and is_wanted(self, CHECKING_STATE, components, not_components):
            state[CHECKING_STATE] = self.checking.get_state()
        if self.config.num_env_runners and is_wanted(self, REMOTE_RUNNERS_STATE, components, not_components):
            state[REMOTE_RUNNERS_STATE] = self.env_runner_group.foreach_env_runner(
                lambda runner: runner.get_state([PERTURBATION_STATE, SAMPLING_STATE]), local_env_runner=False
            )
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._sync_weights()
        if REWARD_METRICS_STATE in state:
            self.reward_metrics.set_state(state[REWARD_METRICS_STATE])
            self.inexact_resumes = list(state.get(INEXACT_RESUMES_STATE, []))
        if self.checking and CHECKING_STATE in state:
            self.checking.set_state(state[CHECKING_STATE])
            self._give_offsets()
        for saved in state.get(REMOTE_RUNNERS_STATE, []):  # each runner takes only its own
            self.env_runner_group.foreach_env_runner(
                lambda runner, saved=saved: runner.set_state(saved), local_env_runner=False
            )
