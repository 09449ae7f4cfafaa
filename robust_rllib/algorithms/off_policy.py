"""What the algorithms that learn from replay share."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.config import ArrayConfig
from robust_rllib.algorithms.learner import ArrayLearner
from robust_rllib.algorithms.metrics import LearnerReport, Replayed
from robust_rllib.algorithms.replay import ReplayBuffer
from robust_rllib.connectors.columns import REHEARSED, Batch
from robust_rllib.environments.scales import MIN_ROWS
from robust_rllib.spec.seeding import stream

MAX_SAMPLED_ROWS, MAX_SAMPLED_VALUES = 16_384, 2**24  # drawn and corrected at once, where a round has many updates
NORMALISER_INTERVAL = 1000  # steps between its updates


class ReplayConfig(ArrayConfig):
    def steps_per_round(self) -> int:
        return self.settings.train_every


class ReplayAlgorithm(ArrayAlgorithm):
    min_iteration_steps = 1000


class ReplayLearner(ArrayLearner):
    """Stores observed rewards, and corrects them with the current corrector when they are sampled.

    It decides when to train, and on which rows. An algorithm implements `train_on`.
    """

    reward_powers = {"q_loss": 2, "policy_loss": 1, "q_mean": 1}

    def build(self) -> None:
        super().build()
        self.replay = ReplayBuffer(
            self.settings.buffer_capacity, stream(self.config.seed, "replay"), self.nets.byte_columns
        )
        self._most_rows = min(MAX_SAMPLED_ROWS, MAX_SAMPLED_VALUES // len(self.nets.byte_columns))
        self.rng = stream(self.config.seed, "learner")
        self.updates = 0
        self._steps_after_warmup = 0
        self._shown_to_corrector = self._shown_to_normaliser = 0
        self._replayed: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def learn(self, fresh: Batch) -> None:
        settings, replay = self.settings, self.replay
        replay.add(fresh)
        if self.corrector and replay.added - self._shown_to_corrector >= settings.corrector_interval:
            self.update_corrector(self._corrector_batch(self.corrector.rehearses))
            self._shown_to_corrector = replay.added
        trains = replay.added > settings.warmup_steps
        urgent = trains and self._shown_to_normaliser < MIN_ROWS <= replay.added  # after a short warm-up
        if urgent or replay.added - self._shown_to_normaliser >= NORMALISER_INTERVAL:
            self.update_normaliser(replay.get(replay.since(self._shown_to_normaliser)))
            self._shown_to_normaliser = replay.added
        if not trains:
            return
        self._steps_after_warmup += len(fresh[Columns.REWARDS])
        due = self._steps_after_warmup * settings.gradient_steps // settings.train_every
        size = settings.train_batch_size
        if self.updates >= due:
            return
        with self.gradient_based_update():
            while self.updates < due:
                count = min(due - self.updates, max(1, self._most_rows // size))
                self.train_on(self._draw(count * size))

    def _corrector_batch(self, rehearses: bool) -> Batch:
        """The steps that the corrector has not seen, and then those that it rehearses."""
        unseen = self.replay.since(self._shown_to_corrector)
        if not rehearses:
            return self.replay.get(unseen)
        steps = np.append(unseen, self.replay.draw(self.settings.corrector_rehearsal))
        return self.replay.get(steps) | {REHEARSED: np.arange(len(steps)) >= len(unseen)}

    def _draw(self, rows: int) -> Batch:
        steps = self.replay.draw(rows)
        observed = self.replay.get(steps)
        corrected = self.correction.correct(observed)
        self._replayed.append((steps, observed[Columns.REWARDS], corrected[Columns.REWARDS]))
        return self.in_network_units(corrected)

    def minibatches(self, columns: dict[str, torch.Tensor]) -> list[dict[str, torch.Tensor]]:
        """Consecutive rows, `train_batch_size` at a time."""
        size = self.settings.train_batch_size
        if len(columns[Columns.OBS]) == size:
            return [columns]
        parts = zip(*(column.split(size) for column in columns.values()), strict=True)
        return [dict(zip(columns, part, strict=True)) for part in parts]

    def train_on(self, sampled: Batch) -> None:
        """Takes one gradient step on each of its `minibatches`, counting it in `updates`."""
        raise NotImplementedError

    def report(self, fresh: Batch) -> LearnerReport:
        replayed = Replayed(*map(np.concatenate, zip(*self._replayed, strict=True))) if self._replayed else None
        self._replayed = []
        return replace(super().report(fresh), replayed=replayed)

    def get_progress(self) -> dict[str, Any]:
        return {
            "replay": self.replay.get_state(),
            "rng": self.rng.bit_generator.state,
            "counts": (self.updates, self._steps_after_warmup, self._shown_to_corrector),
            "shown_to_normaliser": self._shown_to_normaliser,
        }

    def set_progress(self, progress: dict[str, Any]) -> None:
        self.replay.set_state(progress["replay"])
        self.rng.bit_generator.state = progress["rng"]
        self.updates, self._steps_after_warmup, self._shown_to_corrector = progress["counts"]
        self._shown_to_normaliser = progress.get("shown_to_normaliser", 0)
