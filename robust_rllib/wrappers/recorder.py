"""Follows each copy of an environment through its episodes, so that questions can be asked about them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_rllib.rewards.checks.pool import MAX_EPISODE_VALUES, EpisodePool
from robust_rllib.rewards.checks.questions import Episode
from robust_rllib.wrappers.rows import Row, columns_from, transitions_from

_BATCH = 1000  # steps, which the pool is given at once
_SAVED = ("was_cut", "time", "env_steps", "_is_evaluating")


@dataclass
class _Running:
    seed: int | None = None
    steps: int = 0
    #: Its steps with their times, as long as no copy has learnt since it began.
    evaluated: list[Row] = field(default_factory=list)


class Recorder:
    """Steps that are learnt from go to the `pool`. Whole episodes since the last of those make the `evaluation`."""

    def __init__(self, pool: EpisodePool) -> None:
        self.pool = pool
        #: Whether a reset has cut one of the evaluation's episodes short.
        self.was_cut = False
        #: Its latest episodes, as far as they hold no more than `MAX_EPISODE_VALUES` observed values.
        self._ended: list[Episode] = []
        self._evaluated_values = 0
        #: How many steps were taken, and how many of those were learnt from.
        self.time = self.env_steps = 0
        self._running: dict[int, _Running] = {}
        #: By copy, the steps that the pool has yet to get, each followed by its time, its position and its seed.
        self._fresh: dict[int, list[Row]] = defaultdict(list)
        self._is_evaluating = False

    @property
    def evaluation(self) -> list[Episode]:
        """Those that began before any that is still under way. Of the later ones, only the short have ended."""
        until = min((each.evaluated[0][-1] for each in self._running.values() if each.evaluated), default=self.time)
        return [each for each in self._ended if each.times[0] < until]

    def begin(self, copies: Sequence[int], seeds: Sequence[int | None]) -> None:
        for copy, seed in zip(copies, seeds, strict=True):
            self.was_cut |= bool(self._running.get(copy, _Running()).evaluated)
            self._running[copy] = _Running(seed)

    def add(self, rows: Sequence[Row], copies: Sequence[int], ends: np.ndarray, learn: bool) -> np.ndarray:
        """Returns the number that each step got."""
        if learn == self._is_evaluating:
            self.flush()  # the pool finds a gap in an episode only between two batches
            self.forget_evaluation()
            self._is_evaluating = not learn
        for row, copy, end in zip(rows, copies, ends, strict=True):
            if running := self._running.get(copy):  # or else its beginning is unknown
                if learn:
                    self._fresh[copy].append((*row, self.time, running.steps, running.seed))
                elif len(running.evaluated) == running.steps:
                    self._evaluate(running, row, end)
                running.steps += 1
            if end:
                self._running[copy] = _Running()
            self.time += 1
        self.env_steps += learn * len(copies)
        if learn and self.env_steps % _BATCH < len(copies):
            self.flush()
        return np.arange(self.time - len(copies), self.time)

    def _evaluate(self, running: _Running, row: Row, end: bool) -> None:
        running.evaluated.append((*row, self.time))
        if len(running.evaluated) * len(row[0]) > MAX_EPISODE_VALUES:
            self.forget_evaluation()  # without its longest episode it would be no fair sample
        elif end:
            *columns, times = columns_from(running.evaluated)
            steps = transitions_from(columns)
            assert steps.terminated is not None and steps.truncated is not None
            observations = np.concatenate([steps.observations, steps.next_observations[-1:]])
            ends = bool(steps.terminated[-1]), bool(steps.truncated[-1])
            self._ended.append(
                Episode(observations, steps.actions, steps.rewards, times, *ends, 0, running.seed, steps.actions)
            )
            self._evaluated_values += observations.size
            while self._evaluated_values > MAX_EPISODE_VALUES:
                self._evaluated_values -= self._ended.pop(0).observations.size

    def forget_evaluation(self) -> None:
        self._ended, self._evaluated_values, self.was_cut = [], 0, False
        for running in self._running.values():
            running.evaluated = []

    def flush(self) -> None:
        """Brings the pool up to date."""
        fresh, self._fresh = self._fresh, defaultdict(list)
        if fresh:
            *columns, times, positions, seeds = columns_from([row for rows in fresh.values() for row in rows])
            copies = np.repeat(list(fresh), [len(rows) for rows in fresh.values()])
            steps = transitions_from(columns, times)
            self.pool.add(
                steps, copies, positions, np.array([-1 if each is None else each for each in seeds]), steps.actions
            )

    def get_state(self) -> dict[str, Any]:
        """All but the pool, which it brings up to date."""
        self.flush()
        return {name: getattr(self, name) for name in _SAVED} | {"evaluation": self.evaluation}

    def set_state(self, state: dict[str, Any], pool: EpisodePool) -> None:
        """The episodes that are under way are no part of that state, and so are left out."""
        vars(self).update({name: state[name] for name in _SAVED}, _ended=state["evaluation"])
        self.pool, self._fresh = pool, defaultdict(list)
        self._evaluated_values = sum(each.observations.size for each in self._ended)
        self._running = {copy: each for copy, each in self._running.items() if not each.steps}
