"""Training one trial, from its last checkpoint to its record."""

import functools
import platform
import time
from importlib.metadata import version
from typing import Any

import numpy as np
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_METRICS_LOGGER
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.algorithm import METRICS_KEY, ArrayAlgorithm
from robust_rllib.environments.adapter import closed_on_error
from robust_rllib.environments.making import make_env
from robust_rllib.policy.evaluation import Scores, evaluate
from robust_rllib.runner.trial_config import rllib_config
from robust_rllib.seeding import stream
from robust_rllib.spec.trial import Trial
from robust_rllib.store.locks import exclusive
from robust_rllib.store.records import (
    LAST_FIFTH_BEGINS,
    Incident,
    Record,
    cut_note,
    failed_evaluation_note,
    inexact_resume_note,
)
from robust_rllib.store.store import Store
from robust_rllib.version import VERSION

MAX_CHECKPOINT_SHARE = 0.02  # of the time; a large replay buffer lengthens the interval
_LIBRARIES = ("ray", "torch", "numpy", "gymnasium", "mujoco")
_LAST_FIFTH = ("reward_error", "observed_error", "observed_return", "corrected_return")


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), "robust-rllib": VERSION} | {name: version(name) for name in _LIBRARIES}


class TrialRun:
    def __init__(self, trial: Trial, store: Store, checkpoint_seconds: float, cpus: int = 1, gpus: float = 0) -> None:
        self.trial, self._store = trial, store
        self._checkpoint_seconds = checkpoint_seconds
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self.warnings: list[str] = []
        self._told: set[str] = set()
        self._failed_evaluations: list[dict[str, Any]] = []
        self.curve: list[dict[str, float]] = []
        self._states: list[np.ndarray] = []
        self._cpu_seconds = 0.0
        budget = trial.setting.env_steps
        kept = min(trial.setting.keep_states, budget)
        self._state_steps = np.sort(stream(trial.seed, "kept states").choice(budget, kept, replace=False))
        with closed_on_error():
            self.algorithm: ArrayAlgorithm = rllib_config(trial, cpus, gpus).build_algo()
            self.algorithm.stop_at(budget)
            if saved := store.checkpoints(trial.id).load(self.warnings.append):
                self.algorithm.set_state(saved["algorithm"])
                self.curve, self._states, self._cpu_seconds = saved["curve"], saved["states"], saved["cpu_seconds"]
                self._failed_evaluations = saved.get("failed_evaluations", [])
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
        for step, cause in self.algorithm.inexact_resumes:
            if step == before:
                self._warn_once(inexact_resume_note(cause))
        if self.env_steps >= self.trial.setting.env_steps:
            self._keep_policy()
        every = self.trial.setting.evaluation.every
        if every and self.env_steps // every > before // every:
            row |= self._evaluate_in_passing()
        self.curve.append({"env_steps": self.env_steps, "timestamp": time.time()} | row)

        chosen = self._state_steps[slice(*np.searchsorted(self._state_steps, [before, self.env_steps]))]
        if len(chosen):
            self._states.append(self.algorithm.latest.batch[Columns.OBS][chosen - before])
        if time.monotonic() >= self._next_checkpoint:
            self.checkpoint()

    def _keep_policy(self) -> None:
        """Before any evaluation of it, which may fail, hang or crash."""
        with exclusive(self._store.files, self.trial.id):
            if not self._store.whole_record(self.trial.id):
                self._store.write_arrays("policies", self.trial.id, self.algorithm.policy().to_arrays())

    def _warn_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.warnings.append(f"{self.trial.name} ({self.trial.id[:8]}) {text}.")

    def _evaluate_in_passing(self) -> dict[str, float]:
        """Training goes on whatever becomes of it. A lone environment may be a simulator's only client."""
        runner = self.algorithm.env_runner
        if len(runner.environments) == 1 and not runner.environments[0].coexists:
            runner.close_environments()
        try:
            scores = self._evaluate()
        except Exception as error:  # evaluating runs the user's code
            cause = f"{type(error).__name__}: {error}"[:300]
            self._failed_evaluations.append({"env_steps": self.env_steps, "cause": cause})
            self._warn_once(failed_evaluation_note(cause))
            return {}
        if not scores.cut:
            return {"evaluation_return": float(np.mean(scores.returns))}
        self._warn_once(cut_note(scores.limit))
        return {"evaluation_return": float(np.mean(scores.returns)), "evaluation_cut_episodes": scores.cut}

    def _evaluate(self) -> Scores:
        setting = self.trial.setting
        with make_env(setting.evaluation_environment) as env:
            return evaluate(
                self.algorithm.policy(),
                env,
                episodes=setting.evaluation.episodes,
                deterministic=setting.deterministic_evaluation,
                seed=self.trial.seed,
                max_steps=setting.evaluation.max_steps,
            )

    def checkpoint(self) -> None:
        if self.env_steps == self.checkpointed_steps:
            return
        started = time.monotonic()
        # RLlib's loggers hold only timers here, in a form that changes from one Ray to the next.
        state: dict[str, Any] = self.algorithm.get_state()
        del state[COMPONENT_METRICS_LOGGER], state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_METRICS_LOGGER]
        saved = {"algorithm": state, "curve": self.curve, "states": self._states, "cpu_seconds": self._cpu_seconds}
        saved["failed_evaluations"] = self._failed_evaluations
        self._store.checkpoints(self.trial.id).save(self.env_steps, saved)
        with exclusive(self._store.files, self.trial.id):
            if not self._store.whole_record(self.trial.id):
                self._store.write_curve(self.trial.id, self.curve)
        self.checkpointed_steps = self.env_steps
        interval = max(self._checkpoint_seconds, (time.monotonic() - started) / MAX_CHECKPOINT_SHARE)
        self._next_checkpoint = time.monotonic() + (interval if self._checkpoint_seconds else 0)

    def _last_fifth(self, name: str) -> float | None:
        starts = [0, *(row["env_steps"] for row in self.curve)]
        begins, values, weights = LAST_FIFTH_BEGINS * self.env_steps, [], []
        for start, row in zip(starts, self.curve, strict=False):
            if name in row and row["env_steps"] > begins:
                values.append(row[name])
                steps_inside = row["env_steps"] - max(start, begins)
                weights.append(row["episodes"] if name.endswith("return") else steps_inside)
        return float(np.average(values, weights=weights)) if values else None

    def summary(self) -> Record:
        """The record that this trial would have if it ended now. Closes the training environments."""
        self.algorithm.env_runner.close_environments()
        scores = self._evaluate()
        return Record(
            id=self.trial.id,
            seed=self.trial.seed,
            setting=self.trial.setting.to_dict(),
            env_steps=self.env_steps,
            cpu_seconds=self._cpu_seconds,
            evaluation_returns=scores.returns,
            finished_at=time.time(),
            versions=_versions(),
            normalized=self.algorithm.normalized(),
            max_steps=scores.limit,
            cut_episodes=scores.cut,
            inexact_resumes=[Incident(env_steps=step, cause=cause) for step, cause in self.algorithm.inexact_resumes],
            failed_evaluations=[Incident(**each) for each in self._failed_evaluations],
            **{name: self._last_fifth(name) for name in _LAST_FIFTH},
        )

    def finish(self) -> Record:
        """If two drivers train one trial, the first attempt to finish stands, with all its files."""
        self.checkpoint()  # if the evaluation fails, another attempt need only evaluate
        store, record = self._store, self.summary()
        with exclusive(store.files, record.id):
            if earlier := store.settled_record(record.id):
                return earlier
            store.write_curve(record.id, self.curve)
            store.write_arrays("policies", record.id, self.algorithm.policy().to_arrays())
            if self._states:
                store.write_arrays("states", record.id, {"states": np.concatenate(self._states)})
            store.finish(record)
        return record

    def close(self) -> None:
        self.algorithm.stop()
