"""Runs MRC, and decides what to do with its opinion."""

import copy
import dataclasses
from typing import Any

import numpy as np

from robust_rllib.rewards import mrc
from robust_rllib.rewards.auto.choice import choose
from robust_rllib.rewards.auto.clock import Clock
from robust_rllib.rewards.auto.evidence import objection
from robust_rllib.rewards.auto.methods import AS_READ, MODE, MRC, NOTHING, Method, Rows
from robust_rllib.rewards.diagnosis import Diagnosis
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.rewards.trusted_sample import TrustedSample
from robust_rllib.seeding import draw_seed, stream


class AutoCorrector(mrc.MRC):
    """Corrects only what it has evidence for, and learns from trusted rewards if it is given any."""

    def __init__(self, seed: int | None = 0, *, device: str = "cpu") -> None:
        super().__init__(seed=seed, device=device)
        self._seed, self._sample = seed, TrustedSample()
        self._trusted_rows: Rows | None = None
        self._method: Method | None = None
        self._clock = Clock()

    def update(self, fresh: Transitions) -> dict[str, float]:
        fresh, sample = self._checked(fresh), self._sample
        metrics = super().update(fresh)
        sample.add(fresh, self._clock.advance(fresh))
        self._read_sample()
        if self._trusted_rows and sample.take_if_grown():
            seed = draw_seed(stream(self._seed, "auto", sample.seen))
            self._method = choose(self._trusted_rows, sample.true, self._untrusted_start, seed, self._method)
        return metrics | {"corrects": float(self._method_in_use() != Method(AS_READ))}

    @property
    def _untrusted_start(self) -> str:
        return AS_READ if objection(self._model) else MRC

    def _method_in_use(self) -> Method:
        return self._method or Method(self._untrusted_start)

    def _read_sample(self) -> None:
        sample = self._sample
        self._trusted_rows = self._rows(sample.features, sample.observed, sample.times) if sample else None

    def _rows(self, features: np.ndarray, observed: np.ndarray, times: np.ndarray) -> Rows:
        opinion = self._opinion(features, observed)
        starts = {
            AS_READ: np.where(opinion.missing, opinion.corrected, observed),
            MRC: opinion.corrected,
            MODE: np.where(opinion.is_signal, opinion.modes, opinion.corrected),
            NOTHING: np.zeros(len(observed)),
        }
        return Rows(features, times, starts, opinion.modes, opinion.is_signal, starts[self._untrusted_start])

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch)
        timed = self._method and self._method.window
        rows = self._rows(
            self._features(batch), batch.rewards, self._clock.times_of(batch) if timed else np.zeros(len(batch))
        )
        rewards = rows.fallback
        if self._method and self._trusted_rows:
            rewards = self._method(rows, self._trusted_rows, self._sample.true)
        return np.where(np.isnan(batch.known()), rewards, batch.known())

    def diagnosis(self) -> Diagnosis:
        if self._method == Method(AS_READ):
            method = "none, since the trusted rewards show no gain from any"
        elif self._method:
            method = f"{self._method.name}, chosen on the trusted rewards"
        else:
            method = f"none, since {reason}" if (reason := objection(self._model)) else MRC
        return dataclasses.replace(super().diagnosis(), method=method)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "sample": self._sample.get_state(),
            "method": self._method and dataclasses.asdict(self._method),
            "clock": dataclasses.asdict(self._clock),
            "seed": self._seed,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._sample.set_state(state["sample"])
        self._method = state["method"] and Method.from_state(copy.deepcopy(state["method"]))
        self._clock, self._seed = Clock(**state["clock"]), state["seed"]
        self._read_sample()
