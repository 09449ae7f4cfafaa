"""Joins steps into episodes, and holds those that a question may yet be asked about."""

from dataclasses import replace

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.choosing import spread_out
from robust_rllib.rewards.checks.questions import Episode
from robust_rllib.rewards.transitions import Transitions

MAX_STEPS, MAX_VALUES = 20_000, 8_000_000  # that are held
MAX_EPISODE_VALUES = 50_000_000  # in the observations of an episode that is to be judged whole
_OPENING, _EARLY = 3, 90  # the steps that open an episode, and how many of those are remembered
STRETCH = 1000  # steps, at which a longer episode is cut where single steps are checked


def _joined(parts: list[Episode]) -> Episode:
    first, last = parts[0], parts[-1]
    played = [each.played for each in parts if each.played is not None]
    return replace(
        first,
        observations=np.concatenate([*(each.observations[:-1] for each in parts), last.observations[-1:]]),
        actions=np.concatenate([each.actions for each in parts]),
        readings=np.concatenate([each.readings for each in parts]),
        times=np.concatenate([each.times for each in parts]),
        terminated=last.terminated,
        truncated=last.truncated,
        played=np.concatenate(played) if played and not first.offset else None,
    )


class EpisodePool:
    """`episodes` are in the order of their ends. Once it is full, the latest stay, with the most varied of the rest."""

    def __init__(self, whole_episodes: bool) -> None:
        self.episodes: list[Episode] = []
        #: How many of the last ones are all the episodes that ended over some stretch of time.
        self._unbroken = 0
        #: The readings with which the first episodes opened, when a bonus was least likely.
        self.early = np.zeros(0)
        self._whole_episodes = whole_episodes
        self._running: dict[int, list[Episode]] = {}

    @property
    def latest(self) -> list[Episode]:
        """The episodes since the last `mark`, or the latest of them. None is left out for what happened in it."""
        return self.episodes[len(self.episodes) - self._unbroken :]

    def mark(self) -> None:
        self._unbroken = 0

    def times(self) -> np.ndarray:
        """Of every step that it holds."""
        held = [*self.episodes, *(part for parts in self._running.values() for part in parts)]
        return np.concatenate([np.zeros(0, int), *(each.times for each in held)])

    def add(
        self,
        steps: Transitions,
        environments: np.ndarray,
        positions: np.ndarray,
        seeds: np.ndarray | None = None,
        played: np.ndarray | None = None,
    ) -> None:
        """`steps` have their `times` and ends, and are grouped by environment. The rest have an entry for each.

        `positions` number the steps within their episodes, from 0. `seeds` are their episodes', or negative where
        unknown. `played` are the actions as the environment got them.
        """
        assert steps.times is not None and steps.terminated is not None and steps.truncated is not None
        self.early = np.append(self.early, steps.rewards[positions < _OPENING])[:_EARLY]
        breaks = (np.diff(environments) != 0) | (positions[1:] == 0) | steps.ends[:-1]
        if not self._whole_episodes:
            breaks |= positions[1:] % STRETCH == 0
        starts = np.append(0, np.flatnonzero(breaks) + 1)
        for start, stop in zip(starts, [*starts[1:], len(steps)], strict=True):
            observations = steps.observations[start:stop], steps.next_observations[stop - 1 : stop]
            part = Episode(
                np.concatenate(observations, dtype=np.float32).reshape(stop - start + 1, -1),
                steps.actions[start:stop].reshape(stop - start, -1),
                steps.rewards[start:stop],
                steps.times[start:stop],
                bool(steps.terminated[stop - 1]),
                bool(steps.truncated[stop - 1]),
                int(positions[start]),
                None if seeds is None or seeds[start] < 0 else int(seeds[start]),
                None if played is None else played[start:stop],
            )
            self._extend(int(environments[start]), part)
        self._thin()

    def _extend(self, environment: int, part: Episode) -> None:
        parts = self._running.pop(environment, [])
        if parts and parts[-1].offset + len(parts[-1]) != part.offset:  # that episode was abandoned
            parts = []
        parts, length = [*parts, part], part.offset + len(part)
        if self._whole_episodes and parts[0].offset:  # its beginning was not seen
            return
        if self._whole_episodes and length * part.observations.shape[1] > MAX_EPISODE_VALUES:
            raise InputError(
                f"trusted.per: an episode has reached {length:,} steps, whose observations are more than the "
                f"{MAX_EPISODE_VALUES:,} values that a question may hold. Add a time limit, or write `per: step`."
            )
        if part.terminated or part.truncated or not (self._whole_episodes or length % STRETCH):
            self.episodes.append(_joined(parts))
            self._unbroken += 1
        else:
            self._running[environment] = parts

    def _thin(self) -> None:
        """A true success may be rare and early, so the older episodes are kept by how they differ where best paid."""
        if not self.episodes:
            return
        lengths = np.array([len(each) for each in self.episodes])
        capacity = min(MAX_STEPS, MAX_VALUES // self.episodes[0].observations.shape[1])
        if lengths.sum() <= capacity:
            return
        newer = max(int(np.sum(np.cumsum(lengths[::-1]) <= capacity / 2)), 1)
        older = self.episodes[:-newer]
        if older:
            readings = [np.nan_to_num(each.readings) for each in older]
            peaks = np.array([each.max() for each in readings])
            points = np.array([each.observations[1 + own.argmax()] for each, own in zip(older, readings, strict=True)])
            order = spread_out(points / (points.std(0) + 1e-9), peaks - peaks.min() + 1e-9, min(len(older), 200))
            older = [older[index] for index in np.sort(order[np.cumsum(lengths[order]) <= capacity / 4])]
        self.episodes, self._unbroken = older + self.episodes[-newer:], min(self._unbroken, newer)
