"""One corrector, and the steps on their way to it from every wrapper that shares it."""

import math
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Corrector, corrected_by
from robust_rllib.rewards.checks.offsets import with_answers
from robust_rllib.rewards.transitions import Rows, Transitions, require_readings
from robust_rllib.wrappers.budget import Budget, OtherTerms, Terms
from robust_rllib.wrappers.rows import REWARD, TRUSTED, Row, columns_from, transitions_from

#: The keys that a budget adds to `info`.
CHARGE_KEY, NUMBER_KEY = "charge", "step_number"
_NOW = np.finfo(float).max  # a step being taken is later than any that was learnt from


class SharedCorrector:
    """Corrects each step as it comes, and has the corrector learn from it only afterwards."""

    def __init__(self, corrector: Corrector, update_every: int) -> None:
        self.corrector, self.update_every = corrector, update_every
        self.trusted_steps = self._copies = 0
        self._has_updated = False
        self._pending: dict[int, list[Row]] = defaultdict(list)
        self._pending_count = 0
        self.budget = _budgets.get(id(corrector))
        self._reads_info = False
        self._takes_lone_rows = "_correct_lone" in vars(type(corrector))

    def trust(self, source: str | Terms) -> None:
        """Notes where one of its wrappers gets true rewards: from a key of `info`, or as answers."""
        if self.budget if isinstance(source, str) else self._reads_info:
            raise InputError(
                "one corrector cannot have both a budget and a key of `info`. Give the CorrectedEnvs that share it the "
                "same `trusted`."
            )
        if isinstance(source, str):
            self._reads_info = True
        elif self.budget is None:
            self.budget = _budgets[id(self.corrector)] = Budget(source, self.corrector.heeds_answers)
            weakref.finalize(self.corrector, _budgets.pop, id(self.corrector))
        elif self.budget.terms != source:
            raise InputError(
                f"this corrector already has {self.budget.terms} from another CorrectedEnv. Give the same again, or "
                "leave out `trusted`: those that share a corrector share its budget."
            )

    def enrol(self, copies: int) -> int:
        """The first of their numbers, by which each one's steps are kept in sequence."""
        self._copies += copies
        return self._copies - copies

    def correct(
        self, rows: list[Row], copies: Sequence[int], learn: bool
    ) -> tuple[Sequence[float] | np.ndarray, dict[str, np.ndarray]]:
        """A reward for each row, which is a step of one of the `copies`. Also returns what `info` gains."""
        trusted_steps, has_gaps = 0, False
        for row in rows:
            trusted_steps += not math.isnan(row[TRUSTED])
            if not math.isfinite(row[REWARD]):
                require_readings("reward", row[REWARD], self.corrector.fills_missing)
                has_gaps = True
        # With nothing learnt, a gap is filled from the readings beside it.
        beside = self._pending_rows() if has_gaps and not self._has_updated else []
        rewards, info = self._corrected(beside + rows)[len(beside) :], {}
        if budget := self.budget:
            steps = transitions_from(columns_from(rows))
            rewards, info[CHARGE_KEY] = with_answers(budget.checker.offsets, steps, np.asarray(rewards))
            rewards = rewards + info[CHARGE_KEY]
            info[NUMBER_KEY] = budget.recorder.add(rows, copies, steps.ends, learn)
        self.trusted_steps += trusted_steps
        if learn:
            for copy, row in zip(copies, rows, strict=True):
                self._pending[copy].append(row)
            self._pending_count += len(copies)
            if self._pending_count >= self.update_every:
                self.corrector.update(transitions_from(columns_from(self._pending_rows())))
                self._pending, self._pending_count, self._has_updated = defaultdict(list), 0, True
                if budget:
                    budget.deter(self.before_answers)
        return rewards, info

    def _corrected(self, rows: list[Row]) -> Sequence[float] | np.ndarray:
        if self._takes_lone_rows and len(rows) == 1 and math.isnan(rows[0][TRUSTED]):
            reward = self.corrector._correct_lone(Rows.lone(rows[0]))
            if reward is not None and math.isfinite(reward):
                return [reward]
        return corrected_by(self.corrector, transitions_from(columns_from(rows), np.array([_NOW] * len(rows))))

    def before_answers(self, steps: Transitions) -> np.ndarray:
        """Their rewards as the corrector alone would give them now."""
        return corrected_by(self.corrector, replace(steps.take(slice(None)), times=np.full(len(steps), _NOW)))

    def correct_again(self, steps: Transitions) -> np.ndarray:
        rewards = corrected_by(self.corrector, steps.take(slice(None)))
        return np.add(*with_answers(self.budget.checker.offsets if self.budget else None, steps, rewards))

    def _pending_rows(self) -> list[Row]:
        """Copy after copy: correctors tell lasting errors from noise by their neighbours in time."""
        return [row for copy in sorted(self._pending) for row in self._pending[copy]]

    def get_state(self) -> dict[str, Any]:
        return {
            "corrector": self.corrector.get_state(),
            "pending": dict(self._pending),
            "has_updated": self._has_updated,
            "trusted_steps": self.trusted_steps,
        } | ({"budget": self.budget.get_state()} if self.budget else {})

    def set_state(self, state: dict[str, Any]) -> None:
        saved = Terms.of(**state["budget"]["terms"]) if "budget" in state else None
        if saved and not (self.budget and self.budget.terms.cover(saved)):
            raise OtherTerms(
                f"holds questions and answers. Load it into a CorrectedEnv that has {saved}, as it had, or the same "
                "with a larger budget."
            )
        self.corrector.set_state(state["corrector"])
        self._pending, self._has_updated = defaultdict(list, state["pending"]), state["has_updated"]
        self._pending_count = sum(map(len, self._pending.values()))
        self.trusted_steps = state["trusted_steps"]
        if self.budget and saved:
            self.budget.set_state(state["budget"])


# By identity, since a user's corrector need not be hashable. Each keeps its corrector alive, so no id is reused.
_in_use: weakref.WeakValueDictionary[int, SharedCorrector] = weakref.WeakValueDictionary()
# Answers are a person's work, so they last as long as their corrector does, though its wrappers may all be gone.
_budgets: dict[int, Budget] = {}


def shared_corrector(corrector: Corrector, update_every: int) -> SharedCorrector:
    shared = _in_use.setdefault(id(corrector), SharedCorrector(corrector, update_every))
    if shared.update_every != update_every:
        raise InputError(
            f"this corrector already learns every {shared.update_every:,} steps in another CorrectedEnv. "
            "Give those that share it the same update_every."
        )
    return shared
