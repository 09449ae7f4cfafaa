"""Training one trial, from its last checkpoint to its record."""

import time
from typing import Any

import numpy as np
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_METRICS_LOGGER
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.algorithm import METRICS_KEY, ArrayAlgorithm
from robust_rllib.algorithms.gradient_steps import NO_GRADIENT
from robust_rllib.environments.adapter import closed_on_error
from robust_rllib.runner.trial.config import rllib_config
from robust_rllib.runner.trial.figures import last_fifth_means, versions
from robust_rllib.runner.trial.scoring import Scorer
from robust_rllib.seeding import stream
from robust_rllib.spec.trial import Trial
from robust_rllib.store.locks import exclusive
from robust_rllib.store.records import (
    Incident,
    Record,
    inexact_resume_note,
)
from robust_rllib.store.store import Store

MAX_CHECKPOINT_SHARE = 0.02  # of the time; a large replay buffer lengthens the interval


class TrialRun:
    def __init__(self, trial: Trial, store: Store, checkpoint_seconds: float, cpus: int = 1, gpus: float = 0) -> None:
        self.trial, self._store = trial, store
        self._checkpoint_seconds = checkpoint_seconds
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self.warnings: list[str] = []
        self._told: set[str] = set()
        self._policy: tuple[int, dict[str, np.ndarray]] | None = None
        self.curve: list[dict[str, float]] = []
        self._states: list[np.ndarray] = []
        self._cpu_seconds = 0.0
        budget = trial.setting.env_steps
        kept = min(trial.setting.keep_states, budget)
        self._state_steps = np.sort(stream(trial.seed, "kept states").choice(budget, kept, replace=False))
        with closed_on_error():
            self.algorithm: ArrayAlgorithm = rllib_config(trial, cpus, gpus).build_algo()
            self.algorithm.stop_at(budget)
            self._scorer = Scorer(trial, self.algorithm, self._warn_once)
            if saved := store.checkpoints(trial.id).load(self.warnings.append):
                self.algorithm.set_state(saved["algorithm"])
                self.curve, self._states, self._cpu_seconds = saved["curve"], saved["states"], saved["cpu_seconds"]
                self._scorer.failures = saved.get("failed_evaluations", [])
            store.clear_failure(trial.id)
        self.checkpointed_steps = self.env_steps

    @property
    def env_steps(self) -> int:
        return self.algorithm.ledger.env_steps

    def iterate(self) -> None:
        before, started = self.env_steps, time.process_time()
        row = self.algorithm.train()[METRICS_KEY]
        seconds = time.process_time() - started
        self._cpu_seconds += seconds
        row |= {"steps_per_cpu_second": (self.env_steps - before) / max(seconds, 1e-6)}
        if row.get(NO_GRADIENT):
            self._warn_once("has a loss with no gradient, which trains nothing. Look for `detach`, `item` or `no_grad`")
        for step, cause in self.algorithm.inexact_resumes:
            if step == before:
                self._warn_once(inexact_resume_note(cause))
        if self.env_steps >= self.trial.setting.env_steps:
            self._keep_policy()
        every = self.trial.setting.evaluation.every
        if every and self.env_steps // every > before // every:
            row |= self._scorer.in_passing()
        self.curve.append({"env_steps": self.env_steps, "timestamp": time.time()} | row)

        chosen = self._state_steps[slice(*np.searchsorted(self._state_steps, [before, self.env_steps]))]
        if len(chosen):
            self._states.append(self.algorithm.latest.batch[Columns.OBS][chosen - before])
        if time.monotonic() >= self._next_checkpoint:
            self.checkpoint()

    def _policy_arrays(self) -> dict[str, np.ndarray]:
        """Made once for a step count, since that may take seconds."""
        if not self._policy or self._policy[0] != self.env_steps:
            self._policy = self.env_steps, self.algorithm.policy().to_arrays()
        return self._policy[1]

    def _keep_policy(self) -> None:
        """Before any evaluation of it, which may fail, hang or crash."""
        with exclusive(self._store.files, self.trial.id):
            if not self._store.whole_record(self.trial.id):
                self._store.write_arrays("policies", self.trial.id, self._policy_arrays())

    def _warn_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.warnings.append(f"{self.trial.name} ({self.trial.id[:8]}) {text}.")

    def checkpoint(self) -> None:
        if self.env_steps == self.checkpointed_steps:
            return
        started = time.monotonic()
        # RLlib's loggers hold only timers here, in a form that changes from one Ray to the next.
        state: dict[str, Any] = self.algorithm.get_state()
        del state[COMPONENT_METRICS_LOGGER], state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_METRICS_LOGGER]
        saved = {"algorithm": state, "curve": self.curve, "states": self._states, "cpu_seconds": self._cpu_seconds}
        saved["failed_evaluations"] = self._scorer.failures
        self._store.checkpoints(self.trial.id).save(self.env_steps, saved)
        with exclusive(self._store.files, self.trial.id):
            if not self._store.whole_record(self.trial.id):
                self._store.write_curve(self.trial.id, self.curve)
        self.checkpointed_steps = self.env_steps
        interval = max(self._checkpoint_seconds, (time.monotonic() - started) / MAX_CHECKPOINT_SHARE)
        self._next_checkpoint = time.monotonic() + (interval if self._checkpoint_seconds else 0)

    def summary(self) -> Record:
        """The record that this trial would have if it ended now. Closes the training environments."""
        scores = self._scorer.final(self._policy_arrays())
        return Record(
            id=self.trial.id,
            seed=self.trial.seed,
            setting=self.trial.setting.to_dict(),
            env_steps=self.env_steps,
            cpu_seconds=self._cpu_seconds,
            evaluation_returns=scores.returns,
            finished_at=time.time(),
            versions=versions(),
            normalized=self.algorithm.normalized(),
            deterministic=self._scorer.deterministic,
            max_steps=scores.limit,
            cut_episodes=scores.cut,
            inexact_resumes=[Incident(env_steps=step, cause=cause) for step, cause in self.algorithm.inexact_resumes],
            failed_evaluations=[Incident(**each) for each in self._scorer.failures],
            **last_fifth_means(self.curve),
        )

    def finish(self) -> Record:
        """If two drivers train one trial, the first attempt to finish stands, with all its files."""
        self.checkpoint()  # if the evaluation fails, another attempt need only evaluate
        store, record = self._store, self.summary()
        with exclusive(store.files, record.id):
            if earlier := store.settled_record(record.id):
                return earlier
            store.write_curve(record.id, self.curve)
            store.write_arrays("policies", record.id, self._policy_arrays())
            if self._states:
                store.write_arrays("states", record.id, {"states": np.concatenate(self._states)})
            store.finish(record)
        return record

    def close(self) -> None:
        self.algorithm.stop()
