"""Training one trial, from its last checkpoint to its record."""

import functools
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP, COMPONENT_METRICS_LOGGER
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.algorithm import EMULATED_PRECISION, METRICS_KEY, ArrayAlgorithm
from robust_rllib.algorithms.metrics import NO_GRADIENT
from robust_rllib.environments.checked_env import closed_on_error
from robust_rllib.policy.evaluation import Scores
from robust_rllib.reporting.collapses import may_have_fallen
from robust_rllib.runner.trial.budget import Budget
from robust_rllib.runner.trial.config import algorithm_config, inherited_parts, rllib_config
from robust_rllib.runner.trial.resolving import Resolved, resolve
from robust_rllib.runner.trial.resuming import Arrays, CheckpointChoice, History, require_savable
from robust_rllib.runner.trial.scoring import Scorer, last_fifth_means, trusted_uneven, trusted_use
from robust_rllib.runner.trial.starting import begin_with, networks_of
from robust_rllib.runner.trial.usage import Usage, versions
from robust_rllib.spec.algorithms import steps_before_training
from robust_rllib.spec.part import import_class
from robust_rllib.spec.revisions import RECOMMENDED_PART, TABLES, sections
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.trial import Trial
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.checkpoints import UnloadableCheckpoint
from robust_rllib.store.normalize_decisions import NormalizeDecisions
from robust_rllib.store.outdated import Origin
from robust_rllib.store.records import (
    MISSING_METRIC,
    Best,
    Diagnosis,
    Incident,
    Record,
    TrustedUse,
    Waiting,
    inexact_resume_note,
)
from robust_rllib.store.redo import Redo
from robust_rllib.store.sources import source_of
from robust_rllib.store.store import Store
from robust_rllib.store.unpickling import Allowed

MAX_CHECKPOINT_SHARE = 0.02  # of the time; a large replay buffer lengthens the interval


class TrialRun:
    def __init__(
        self,
        trial: Trial,
        store: Store,
        checkpoint_seconds: float,
        cpus: int = 1,
        gpus: float = 0,
        *,
        keep_checkpoint: bool = False,
        redo: Redo | None = None,
        folders: Sequence[str] = (),
        resolved: Resolved | None = None,
    ) -> None:
        """`folders` are where the user's modules and files are looked for. `resolved` is of the trial's setting."""
        setting, self._redo = trial.setting, redo or Redo(store)
        self.trial, self._store, self._kept = trial, self._redo.place(trial.id), store.kept(trial)
        # One that was kept for the result being replaced must not outlive that.
        self._keeps = keep_checkpoint or (trial.id in self._redo.replaces and setting.env_steps in self._kept.steps())
        self._checkpoint_seconds = checkpoint_seconds
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self.warnings: list[str] = []
        self._told: set[str] = set()
        self._policy: tuple[int, Arrays] | None = None
        self._final_scores: Scores | None = None
        count = min(setting.keep_states, setting.env_steps)
        self._state_steps = np.sort(stream(trial.seed, "kept states").choice(setting.env_steps, count, replace=False))
        self._usage, self._folders = Usage(setting.to_dict(), folders), folders
        with closed_on_error():
            self._resolved = resolved = resolved or resolve(setting, source_of(setting, store))
            config = rllib_config(replace(trial, setting=resolved.setting), cpus, gpus)
            self.algorithm: ArrayAlgorithm = config.build_algo()
            if resolved.source:
                begin_with(resolved.source, self.algorithm)
            self.algorithm.stop_at(setting.env_steps)
            decide = NormalizeDecisions(store.files, setting).decide
            self.algorithm.leave_auto_to(functools.partial(decide, trial.seed, self._origin, self._fingerprints))
            # Output layers of zeros rightly stay so until a reward comes, so unmoved weights then tell nothing.
            waits = getattr(self.algorithm.config, "zero_output_layers", False)
            self._initial_weights = None if waits else self.algorithm.weights_digest()
            self.history = History(self._fresh_origin())
            self._allowed = self._what_may_be_loaded()
            self._resume()
            self._scorer = Scorer(trial, self.algorithm, self.history, self._warn_once)
            self._budget = None
            if self.algorithm.checking:
                self._budget = Budget(self.algorithm, store.files, trial.id, self.history, self._warn_once)
                self._store.stop_waiting(trial.id)
            self._store.clear_failure(trial.id)
        self.checkpointed_steps = self._first_step = self.env_steps
        if self.algorithm.emulates_precision:
            self._warn_once(EMULATED_PRECISION)

    def _fresh_origin(self) -> Origin:
        setting, choice, source = self._resolved.setting, self._resolved.choice, self._resolved.source
        origin = Origin.today(setting.to_dict(), inherited_parts(setting) + [RECOMMENDED_PART] * bool(choice))
        return origin.model_copy(update={"choice": choice, "start": source.start if source else None})

    def _what_may_be_loaded(self) -> Allowed:
        parts = (each["type"] for kind, each in sections(self.trial.setting.to_dict()) if kind in TABLES)
        if classes := [import_class(name, object) for name in parts if ":" in name]:
            require_savable("this trial", self._state)
        return Allowed.of(classes, self._state)

    def _fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        """What this process has loaded counts, whatever has become of its file since."""
        return UserCode(self._folders).fingerprints(names) | self._usage.fingerprints()

    def _resume(self) -> None:
        origin, warn = self.history.origin, self.warnings.append
        choice = CheckpointChoice(self.trial, origin, self._redo, self._allowed, self._fingerprints, warn)
        if saved := choice.choose(algorithm_config(self._resolved.setting.algorithm).settings):
            with UnloadableCheckpoint.on_error(saved.where, passing=(OSError,)):
                self.algorithm.set_state(saved.algorithm)
                saved.history.restore_generators()
            self.history = saved.history

    def _origin(self) -> Origin:
        return self.history.origin.having_used(self._usage.fingerprints())

    @property
    def env_steps(self) -> int:
        return self.algorithm.reward_metrics.env_steps

    @property
    def curve(self) -> list[dict[str, float]]:
        return self.history.curve

    def iterate(self) -> None:
        if self.algorithm.cuts_next_iteration:
            self._keep_checkpoint()
        history, before, started = self.history, self.env_steps, time.process_time()
        row = self.algorithm.train()[METRICS_KEY]
        seconds = time.process_time() - started
        history.cpu_seconds += seconds
        history.perturbed = history.perturbed or self.algorithm.has_perturbed()
        row |= {"steps_per_cpu_second": (self.env_steps - before) / max(seconds, 1e-6)}
        if before == self._first_step:
            self._usage.got_going()
        if not before and self._allowed.packages:  # many parts build their state at their first update
            require_savable("this trial", self._state, self._allowed)
        if self._budget:
            self._budget.note_answers()
        if row.get(NO_GRADIENT):
            self._warn_once("has a loss with no gradient, which trains nothing. Look for `detach`, `item` or `no_grad`")
        for step, cause in self.algorithm.inexact_resumes:
            if step == before:
                self._warn_once(inexact_resume_note(cause))
        if self.env_steps >= self.trial.setting.env_steps:  # before any evaluation, which may fail, hang or crash
            self._store.write_arrays("policies", self.trial.id, self._policy_arrays(), unfinished=True)
        every = self.trial.setting.evaluation.every
        if every and self.env_steps // every > before // every:
            row |= self._scorer.in_passing()
        self.curve.append({"env_steps": self.env_steps, "timestamp": time.time()} | row)

        chosen = self._state_steps[slice(*np.searchsorted(self._state_steps, [before, self.env_steps]))]
        if len(chosen):
            history.states.append(self.algorithm.latest.batch[Columns.OBS][chosen - before])
        if time.monotonic() >= self._next_checkpoint:
            self.checkpoint()

    def _policy_arrays(self) -> Arrays:
        """Made once for a step count, since that may take seconds."""
        if not self._policy or self._policy[0] != self.env_steps:
            self._policy = self.env_steps, self.algorithm.policy().to_arrays()
        return self._policy[1]

    def _warn_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.warnings.append(f"{self.trial.title} {text}.")

    def _state(self) -> dict[str, Any]:
        # RLlib's loggers hold only timers here, in a form that changes from one Ray to the next.
        state: dict[str, Any] = self.algorithm.get_state()
        del state[COMPONENT_METRICS_LOGGER], state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_METRICS_LOGGER]
        if self._usage.has_user_code:
            self.history.note_generators()
        return {"algorithm": state} | self.history.get_state(self._origin())

    def _keep_checkpoint(self) -> None:
        """Call it where a larger budget would have come the same way."""
        if self._keeps and self.env_steps:
            self._kept.save(self.trial.setting.env_steps, self._state())

    def checkpoint(self) -> None:
        if self.env_steps == self.checkpointed_steps:
            return
        started = time.monotonic()
        self._store.checkpoints(self.trial.id).save(self.env_steps, self._state())
        self._store.write_curve(self.trial.id, self.curve, unfinished=True)
        self.checkpointed_steps = self.env_steps
        interval = max(self._checkpoint_seconds, (time.monotonic() - started) / MAX_CHECKPOINT_SHARE)
        self._next_checkpoint = time.monotonic() + (interval if self._checkpoint_seconds else 0)

    def waiting(self) -> Waiting | None:
        """What it must wait for before `iterate` or `finish`, if anything. Then all is saved, and it may be closed."""
        if not self._budget:
            return None
        if is_trained := self.env_steps >= self.trial.setting.env_steps:
            self.checkpoint()
            self._scores()
        if not (awaited := self._budget.awaited_at_end() if is_trained else self._budget.awaited_in_training()):
            return None
        self.checkpoint()
        waiting = Waiting(env_steps=self.env_steps, questions=awaited, is_final=is_trained, origin=self._origin())
        self._store.wait(self.trial.id, waiting)
        return waiting

    def _scores(self) -> Scores:
        """Once training is over, the final policy is scored only once, and asked about if there are checks left."""
        if self._final_scores:
            return self._final_scores
        self._usage.begin_evaluation()
        if self.env_steps < self.trial.setting.env_steps:
            return self._scorer.final(self._policy_arrays())
        scorer, policy = self._scorer, self._policy_arrays()
        self._final_scores = self._budget.score_and_ask(scorer, policy) if self._budget else scorer.final(policy)
        return self._final_scores

    def _trusted_use(self) -> TrustedUse | None:
        if self._budget:
            return self._budget.use()
        return trusted_use(self.algorithm.reward_metrics) if self.trial.setting.trusted else None

    def summary(self) -> Record:
        """The record that this trial would have if it ended now. Closes the training environments."""
        algorithm, history, noise = self.algorithm, self.history, self.trial.setting.perturbation
        scores, origin = self._scores(), self._origin()
        in_warm_up = self.env_steps < steps_before_training(algorithm.config.settings.parameters())
        return Record(
            id=self.trial.id,
            seed=self.trial.seed,
            setting=self._resolved.setting.to_dict(),
            env_steps=self.env_steps,
            cpu_seconds=history.cpu_seconds,
            evaluation_returns=scores.returns,
            finished_at=time.time(),
            versions=self._usage.versions | versions(),
            normalized=algorithm.normalized(),
            deterministic=self._scorer.deterministic,
            max_steps=scores.limit,
            cut_episodes=scores.cut,
            inexact_resumes=[Incident(env_steps=step, cause=cause) for step, cause in algorithm.inexact_resumes],
            failed_evaluations=[Incident(**each) for each in history.failed_evaluations],
            origin=origin,
            may_have_fallen=may_have_fallen(self.curve),
            keeps_networks=True,
            never_trained=in_warm_up or algorithm.weights_digest() == self._initial_weights,
            unperturbed=bool(noise and noise.type != "clean" and not history.perturbed),
            continued_from=history.continued_from,
            device=algorithm.on_learner(lambda learner: learner.device.type),
            diagnosis=Diagnosis(**vars(found)) if (found := algorithm.diagnosis()) else None,
            trusted=self._trusted_use(),
            trusted_uneven=trusted_uneven(algorithm.reward_metrics),
            missing_in_evaluation=scores.missing,
            evaluation_missing_share=scores.missing_share,
            missing_in_earlier_evaluations=any(MISSING_METRIC in row for row in self.curve),
            **last_fifth_means(self.curve),
        )

    def _with_best(self, record: Record) -> tuple[Record, Arrays]:
        """The last policy competes too, unless too much of its score is missing, and wins a tie."""
        last = record.score, self.env_steps, self._policy_arrays()
        earlier = self.history.best or last
        score, env_steps, policy = earlier if record.too_much_missing or earlier[0] > last[0] else last
        return record.model_copy(update={"best": Best(env_steps=env_steps, score=score)}), policy

    def finish(self) -> Record:
        """If two drivers train one trial, the first attempt to finish stands, with all its files."""
        self.checkpoint()  # if the evaluation fails, another attempt need only evaluate
        if not self.algorithm.cuts_last_iteration:
            self._keep_checkpoint()
        record, arrays = self.summary(), {"policies": self._policy_arrays(), "networks": networks_of(self.algorithm)}
        if self.trial.setting.evaluation.keep_best:
            record, arrays["best-policies"] = self._with_best(record)
        if self.history.states:
            arrays["states"] = {"states": np.concatenate(self.history.states)}
        standing = self._redo.finish(record, self.curve, arrays)
        if self._budget:
            self._budget.follow(standing.checks)
        return standing

    def close(self) -> None:
        self._usage.close()
        self.algorithm.stop()
