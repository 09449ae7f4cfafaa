"""The corrector to recommend. It runs MRC, and repairs what the detectors find. docs/methods.md gives its rule."""

import copy
import dataclasses
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Diagnosis
from robust_rllib.rewards.checks.sample import TrustedSample
from robust_rllib.rewards.checks.selection import AS_READ, REPAIRED, Method, Starts, choose
from robust_rllib.rewards.correctors.mrc.corrector import EAGER_ROWS, MRC, NO_CHANGE, NO_FAULT, NOTHING_LEARNT
from robust_rllib.rewards.correctors.mrc.memory import FRESH_ROWS, Memory
from robust_rllib.rewards.correctors.mrc.misses import have_grown, no_misses
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.findings import Findings
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.transitions import Rows, Transitions
from robust_rllib.spec.seeding import draw_seed, stream

_GROWTH, _MOST_UNEXAMINED = 1.25, 8000  # in the rows seen, between two examinations
_SETTLED_GROWTH, _MOST_SETTLED = 2, 64_000  # the same, once two in a row have agreed
_MOST_NUMBERED, _BYTES = 1_000_000, 8  # rows, and the size of each one's reading


def _as_bytes(batch: Transitions) -> bytes:
    return batch.rewards.astype(float).tobytes()


class AutoCorrector(MRC):
    """The corrector to try first. It changes a reading only where that is safe, and learns from trusted rewards.

    Trusted rewards may show that the sensor drifts. To remove that, it must know when each row happened, so give every
    batch `times`. Without them it numbers the rows from 0 as `update` gets them. `correct` then takes any consecutive
    rows of those, and refuses others.

    Args:
        seed: For its networks, its trees and its sample of earlier rows.
        device: Has no effect. Its networks are too small to gain from a GPU, so they always run on the CPU.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import AutoCorrector, Transitions
        >>> rng = np.random.default_rng(0)
        >>> states = np.eye(4)[rng.integers(4, size=2000)]
        >>> clean = states @ [1.0, 2.0, 3.0, 4.0]
        >>> batch = Transitions(states, np.zeros((2000, 1)), states, np.where(rng.random(2000) < 0.2, 0, clean))
        >>> corrector = AutoCorrector(seed=0)
        >>> corrector.update(batch)["corrects"]
        1.0
        >>> np.allclose(corrector.correct(batch), clean)
        True
        >>> corrector.diagnosis().method
        'It repairs dropouts.'
    """

    heeds_answers = True

    def __init__(self, seed: int | None = 0, *, device: str = "cpu") -> None:
        super().__init__(seed=seed, device=device)
        self._seed, self._sample = seed, TrustedSample()
        self._findings, self._next_examination = Findings(), 0
        #: Until so many rows, findings that have settled stand while the misses stay like these.
        self._settled_until, self._examined_misses = 0, no_misses()
        self._has_repaired = False
        self._trusted_rows: Starts | None = None
        self._method: Method | None = None
        #: The number that the next row without a time will get. It is later than every row so far.
        self._next_time = 0.0
        #: The readings of the latest rows that it numbered itself, once time could matter.
        self._latest_rewards = b""

    def update(self, fresh: Transitions) -> dict[str, float]:
        """Learns from new steps, and from the `trusted` rewards among them.

        Args:
            fresh: Steps that it has not learnt from before, in time order.

        Returns:
            MRC's metrics, and `corrects`, which is 1 if it now changes any readings.
        """
        fresh, sample = self._checked(fresh), self._sample
        metrics = super().update(fresh)
        times = self._next_time + np.arange(len(fresh)) if fresh.times is None else fresh.times.astype(float)
        sample.add(fresh, times)
        self._next_time = max(self._next_time + len(fresh), float(times.max()) + 1)
        numbered = self._latest_rewards + _as_bytes(fresh) if sample and fresh.times is None else b""
        self._latest_rewards = numbered[-_BYTES * _MOST_NUMBERED :]
        self._read_sample()
        if self._trusted_rows and sample.take_if_grown():
            seed = draw_seed(stream(self._seed, "auto", sample.seen))
            self._method = choose(self._trusted_rows, sample.true, seed, self._method)
        corrects = any(self._findings.faults) if self._only_repairs else self._method != Method(AS_READ)
        return metrics | {"corrects": float(corrects)}

    def _learn(self, memory: Memory) -> None:
        super()._learn(memory)
        if self._memory is not memory:  # MRC has forgotten. The findings stand until there are rows to judge by
            self._next_examination, self._settled_until = FRESH_ROWS, 0
        elif memory.seen >= self._next_examination and not self._is_settled(memory.seen):
            self._examine()

    def _let_wait(self, memory: Memory) -> bool:
        """Findings that have not settled are examined when that is due, on a new fit."""
        return super()._let_wait(memory) and (self._settled_until > 0 or memory.seen < self._next_examination)

    def _is_settled(self, seen: int) -> bool:
        if self._model is None or seen >= self._settled_until:
            return False
        now, then = self._model.misses, self._examined_misses
        return not (have_grown(now, then) or have_grown(then, now))

    def _examine(self) -> None:
        before, self._findings = self._findings, self._run_detectors()
        if self._model and self._memory:
            seen, agrees = self._memory.seen, self._findings.repairs_as(before)
            self._next_examination = min(int(seen * _GROWTH), seen + _MOST_UNEXAMINED)
            # Repairs often stop for a passing flaw in the fit, so such findings never count as settled.
            self._has_repaired |= bool(self._findings.faults)
            has_stopped = self._has_repaired and not self._findings.faults
            if has_stopped and not agrees:
                self._next_examination = min(self._next_examination, seen + FRESH_ROWS)
            settles = agrees and not has_stopped and seen >= EAGER_ROWS
            self._settled_until = min(seen * _SETTLED_GROWTH, seen + _MOST_SETTLED) if settles else 0
            self._examined_misses = self._model.misses

    def _starts(self, rows: Rows, times: np.ndarray) -> Starts:
        readings = self._readings(rows)
        return Starts.of(readings, self._findings.repair(readings).rewards, times)

    def _read_sample(self) -> None:
        sample = self._sample
        self._trusted_rows = self._starts(sample.rows, sample.times) if sample else None

    def _times(self, batch: Transitions) -> np.ndarray:
        if batch.times is not None:
            return batch.times
        latest = self._next_time + np.arange(-len(batch), 0)
        if not (len(batch) and self._method and self._method.follows_time(len(self._sample))):
            return latest
        held = self._latest_rewards
        wanted = _as_bytes(batch)[-len(held) :]  # the batch may begin before the rows that are held
        before, found, after = held.rpartition(wanted)
        if not found or len(after) % _BYTES or (after and wanted in before):
            raise InputError(
                "auto is removing a drift that the trusted rewards show, so it must know when these rows happened. "
                "Give `times` to every Transitions, for `update` and for `correct`, such as each step's number. "
                "A corrector that wraps auto must pass them on, as `dataclasses.replace(batch, rewards=...)` does."
            )
        return latest - len(after) // _BYTES

    def correct(self, batch: Transitions) -> np.ndarray:
        """Estimates the clean rewards, and changes nothing in the corrector. A row's own trusted reward stands.

        Args:
            batch: Any steps, new or old, in any order.

        Returns:
            A finite reward for each row, of shape (rows,).

        Raises:
            InputError: It is removing drift, and the batch has no `times` and is no stretch of what `update` got.
        """
        batch = self._checked(batch)
        if self._method and self._trusted_rows and not self._only_repairs:
            rows = self._starts(self._rows(batch), self._times(batch))
            rewards = self._method(rows, self._trusted_rows, self._sample.true)
            if self._sample.is_of_last_steps:
                rewards = np.where(batch.ends, rewards, rows.starts[REPAIRED])
        else:
            rewards = self._corrected(self._rows(batch))
        return rewards if batch.trusted is None else np.where(np.isnan(batch.trusted), rewards, batch.trusted)

    @property
    def _only_repairs(self) -> bool:
        return self._method is None or self._method == Method(REPAIRED)

    def _correct_lone(self, row: Rows) -> float | None:
        return super()._correct_lone(row) if self._only_repairs else None

    def _corrected(self, rows: Rows) -> np.ndarray:
        return self._findings.repair(Readings.of(rows, self._lazy_opinion(rows))).rewards

    def _method_in_words(self) -> str:
        faults = self._findings.faults
        if self._only_repairs:
            names = " and ".join(dict.fromkeys(each.detector.name for each in faults))
            sentences = [f"It repairs {names}." if names else NO_CHANGE]
            if any(each.spares_ends for each in faults) and self._memory and self._memory.held().ends.any():
                sentences.append("It leaves the reading of an episode's last step, which may be a payout or a penalty.")
            return " ".join([*sentences, *(each.advice for each in self._findings.doubts)])
        if self._method and self._method != Method(AS_READ):
            words = f"It hands on {self._method.name}, since that fits the trusted rewards best."
        else:
            words = "It changes no reading, since no correction fits the trusted rewards better."
        if self._sample.is_of_last_steps:
            words += " That holds for episodes' last steps alone, where those fall. Check other steps too."
        return words

    def diagnosis(self) -> Diagnosis:
        findings = self._findings
        noise = findings.summary or (NO_FAULT if self._model else NOTHING_LEARNT)
        rate = sum(each.share for each in findings.faults if each.kind != Kind.NOISE)
        scatter = next((each.marks["size"] for each in findings.found if each.kind == Kind.NOISE), None)
        return Diagnosis(noise, self._method_in_words(), rate or None, scatter)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "sample": self._sample.get_state(),
            "method": self._method and dataclasses.asdict(self._method),
            "clock": {"rows": self._next_time, "latest_rewards": self._latest_rewards},
            "seed": self._seed,
            "findings": self._findings.get_state(),
            "next_examination": self._next_examination,
            "settled": [self._settled_until, self._examined_misses.copy()],
            "has_repaired": self._has_repaired,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._sample.set_state(state["sample"])
        self._method = state["method"] and Method.from_state(copy.deepcopy(state["method"]))
        self._next_time, self._latest_rewards = state["clock"]["rows"], state["clock"]["latest_rewards"]
        self._seed = state["seed"]
        self._settled_until, self._examined_misses = copy.deepcopy(state.get("settled", (0, no_misses())))
        self._has_repaired = state.get("has_repaired", False)
        if "findings" in state:
            self._findings, self._next_examination = Findings.from_state(state["findings"]), state["next_examination"]
        else:  # format 5
            self._examine()
        self._read_sample()
