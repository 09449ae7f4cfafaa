"""Runs MRC, and repairs what the detectors find in its opinion."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from robust_rllib.rewards.checks.sample import TrustedSample
from robust_rllib.rewards.correctors import mrc
from robust_rllib.rewards.correctors.auto.choice import choose
from robust_rllib.rewards.correctors.auto.clock import Clock
from robust_rllib.rewards.correctors.auto.methods import AS_READ, REPAIRED, Method, Starts
from robust_rllib.rewards.correctors.mrc import memory
from robust_rllib.rewards.diagnosis import Diagnosis
from robust_rllib.rewards.faults.detector import Kind, Task
from robust_rllib.rewards.faults.findings import Findings
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.seeding import draw_seed, stream

_GROWTH, _MOST_UNEXAMINED = 1.25, 8000  # in the rows seen, between two examinations


def _can_end_early(rows: memory.Rows) -> bool:
    """Many environments terminate at a fixed horizon, which is no early end."""
    lengths = np.diff(np.flatnonzero(rows.ends[-memory.RECENT_ROWS :]))
    return bool(rows.terminated.any() and (len(lengths) < 2 or np.ptp(lengths) > 0))


def _once(phrases: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(phrases))


class AutoCorrector(mrc.MRC):
    """Changes a reading only where that is safe, and learns from trusted rewards if it is given any."""

    def __init__(self, seed: int | None = 0, *, device: str = "cpu") -> None:
        super().__init__(seed=seed, device=device)
        self._seed, self._sample = seed, TrustedSample()
        self._findings, self._next_examination = Findings(), 0
        self._trusted_rows: Starts | None = None
        self._method: Method | None = None
        self._clock, self._action_columns = Clock(), (0, 0)

    def update(self, fresh: Transitions) -> dict[str, float]:
        fresh, sample = self._checked(fresh), self._sample
        first, count = (np.size(column) // len(fresh) for column in (fresh.observations, fresh.actions))
        self._action_columns = first, first + count
        metrics = super().update(fresh)
        sample.add(fresh, self._clock.advance(fresh))
        self._read_sample()
        if self._trusted_rows and sample.take_if_grown():
            seed = draw_seed(stream(self._seed, "auto", sample.seen))
            self._method = choose(self._trusted_rows, sample.true, seed, self._method)
        method = self._method or Method(REPAIRED)
        corrects = any(self._findings.faults) if method == Method(REPAIRED) else method != Method(AS_READ)
        return metrics | {"corrects": float(corrects)}

    def _learn(self, remembered: memory.Memory) -> None:
        super()._learn(remembered)
        if self._memory is not remembered:  # MRC has forgotten. The findings stand until there are rows to judge by
            self._next_examination = memory.FRESH_ROWS
        elif remembered.seen >= self._next_examination:
            self._examine()

    def _examine(self) -> None:
        if self._model is None or self._memory is None:
            self._findings = Findings()
            return
        rows, seen = self._memory.in_order(), self._memory.seen
        task = Task(self._model.units.reward_scale, _can_end_early(rows), slice(*self._action_columns))
        self._findings = Findings.of(self._with_opinion(rows), task)
        self._next_examination = min(int(seen * _GROWTH), seen + _MOST_UNEXAMINED)

    def _with_opinion(self, rows: memory.Rows) -> Readings:
        return Readings(rows.features, rows.rewards, rows.previous, rows.ends, self.opinion(rows))

    def _starts(self, rows: memory.Rows, times: np.ndarray) -> Starts:
        readings = self._with_opinion(rows)
        return Starts.of(readings, self._findings.repair(readings).rewards, times)

    def _read_sample(self) -> None:
        sample = self._sample
        self._trusted_rows = self._starts(sample.rows, sample.times) if sample else None

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch)
        timed = self._method and self._method.window
        rows = self._starts(self._rows(batch), self._clock.times_of(batch) if timed else np.zeros(len(batch)))
        rewards = rows.starts[REPAIRED]
        if self._method and self._trusted_rows:
            chosen = self._method(rows, self._trusted_rows, self._sample.true)
            rewards = np.where(batch.ends, chosen, rewards) if self._sample.is_of_last_steps else chosen
        return np.where(np.isnan(batch.known()), rewards, batch.known())

    def diagnosis(self) -> Diagnosis:
        found, faults = self._findings.found, self._findings.faults
        if self._method == Method(AS_READ):
            method = "none, since the trusted rewards show no gain from any"
        elif self._method and self._method != Method(REPAIRED):
            method = f"{self._method.name}, chosen on the trusted rewards"
        elif self._model is None:
            method = "none, since there is nothing to go on"
        else:
            repairs = f"repairing {_once(each.detector.name for each in faults)}" if faults else "none"
            method = ". ".join([repairs, *(each.advice for each in self._findings.doubts)])
        if self._method not in (None, Method(REPAIRED)) and self._sample.is_of_last_steps:
            method += ". That holds for episodes' last steps alone, where those fall. Check other steps too"
        noise = _once(f"{'possible ' * bool(each.doubt)}{each.detector.name}" for each in found)
        rate = sum(each.share for each in faults if each.kind != Kind.NOISE)
        scatter = next((each.marks["size"] for each in found if each.kind == Kind.NOISE), None)
        return Diagnosis(
            noise or ("no sign of a fault in the readings" if self._model else super().diagnosis().noise),
            method,
            rate or None,
            scatter,
        )

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "sample": self._sample.get_state(),
            "method": self._method and dataclasses.asdict(self._method),
            "clock": dataclasses.asdict(self._clock),
            "seed": self._seed,
            "findings": self._findings.get_state(),
            "next_examination": self._next_examination,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._sample.set_state(state["sample"])
        self._method = state["method"] and Method.from_state(copy.deepcopy(state["method"]))
        self._clock, self._seed = Clock(**state["clock"]), state["seed"]
        if "findings" in state:
            self._findings, self._next_examination = Findings.from_state(state["findings"]), state["next_examination"]
        else:  # format 5
            self._examine()
        self._read_sample()
