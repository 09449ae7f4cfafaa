"""What is asked of whoever checks rewards, and the episodes that it is asked about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robust_rllib.rewards.checks.draws import Draw
from robust_rllib.rewards.checks.levels import Level, level_of
from robust_rllib.rewards.transitions import Transitions

#: The true reward or return, by a question's id. None marks one that was skipped, and an open one is absent.
Answers = Mapping[str, float | None]
LARGEST_ANSWER = 1e30  # so that it fits float32
#: Why a question was asked.
NEW, UNSURE, DRAWN, FOLLOW_UP = "new", "unsure", "drawn at random", "follow-up"
_STEPS_BEFORE, _STEPS_AFTER = 50, 10  # that a question about one step keeps, to show it in its context


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode, or consecutive steps of one, that a `Question` is about. It holds no true reward.

    `CorrectedEnv` gives each observation and action in the environment's own shape, rounded to float32. Elsewhere in
    the package they are flat rows, in which what is discrete is one-hot.

    Attributes:
        observations: The observation before each step, and then the last one.
        actions: One for each step.
        readings: The observed reward of each step.
        times: Each step's number among all steps, which `CorrectedEnv` gives as `info["step_number"]`.
        terminated: Whether the environment itself ended the episode on the last of these steps.
        truncated: Whether the episode was cut off there, as by a time limit.
        offset: How many of the episode's steps came before these.
        seed: What the environment was reset with, or None if that is unknown.
        played: Every action since that reset, with which the episode can be replayed. None where that is unknown.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import Episode
        >>> episode = Episode(np.array([[0.0], [0.5], [1.0]]), np.ones((2, 1)), np.array([0.0, 1.0]), np.arange(2))
        >>> len(episode), episode.observations[-1].tolist()
        (2, [1.0])
    """

    observations: np.ndarray
    actions: np.ndarray
    readings: np.ndarray
    times: np.ndarray
    terminated: bool = False
    truncated: bool = False
    offset: int = 0
    seed: int | None = None
    played: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def ended(self) -> np.ndarray:
        """For each step, whether the environment itself ended the episode on it."""
        return (np.arange(len(self)) == len(self) - 1) & self.terminated

    def around(self, step: int) -> "Episode":
        """The steps near one of these, which is counted from 0."""
        start, stop = max(step - _STEPS_BEFORE, 0), min(step + 1 + _STEPS_AFTER, len(self))
        return replace(
            self,
            observations=self.observations[start : stop + 1].copy(),
            actions=self.actions[start:stop].copy(),
            readings=self.readings[start:stop].copy(),
            times=self.times[start:stop].copy(),
            terminated=self.terminated and stop == len(self),
            truncated=self.truncated and stop == len(self),
            offset=self.offset + start,
            played=None if self.played is None else self.played[: self.offset + stop].copy(),
        )


def transitions_of(episodes: Sequence[Episode]) -> Transitions:
    """Their steps, one episode after another."""
    lengths = [len(each) for each in episodes]
    terminated, truncated = np.zeros((2, sum(lengths)), bool)
    terminated[np.cumsum(lengths) - 1] = [each.terminated for each in episodes]
    truncated[np.cumsum(lengths) - 1] = [each.truncated for each in episodes]
    return Transitions(
        np.concatenate([each.observations[:-1] for each in episodes]),
        np.concatenate([each.actions for each in episodes]),
        np.concatenate([each.observations[1:] for each in episodes]),
        np.concatenate([each.readings for each in episodes]),
        times=np.concatenate([each.times for each in episodes]),
        terminated=terminated,
        truncated=truncated,
        previous_rewards=np.concatenate([np.append(np.nan, each.readings[:-1]) for each in episodes]),
    )


@dataclass(frozen=True, eq=False)
class Question:
    """Asks for the true return of an episode, or for the true reward of one step.

    A follow-up asks instead whether some pay can be earned without a success, as a subgoal's can. It takes 1 for yes or
    0 for no. Its step is an example of that pay, from a question that was answered with 0.

    Attributes:
        id: The key under which to answer it.
        episode: The whole episode, or the steps near the one that is asked about.
        step: That step's position in `episode`, from 0. None asks about the whole episode.
        why: Why it was asked: "new", "unsure", "drawn at random" or "follow-up".
        pay: None, except in a follow-up. That is about the steps that read from `pay.low` to `pay.high`, and that
            terminate their episode if and only if `pay.ends`. `str(pay)` says so in words.

    Example:
        >>> import gymnasium as gym
        >>> from robust_rllib import AutoCorrector, CorrectedEnv
        >>> env = CorrectedEnv(gym.make("CartPole-v1"), AutoCorrector(), trusted={"budget": 10, "per": "episode"})
        >>> observation, info = env.reset(seed=0)
        >>> while not env.step(1)[2]:
        ...     pass
        >>> [question] = env.questions(5)
        >>> question.episode.actions.tolist(), question.reading
        ([1, 1, 1, 1, 1, 1, 1, 1], 8.0)
        >>> env.answer({question.id: 8})
        []
        >>> env.trusted_count
        1
    """

    id: str
    episode: Episode
    step: int | None
    why: str
    pay: Level | None = None

    @property
    def rows(self) -> slice:
        """The steps of `episode` whose true rewards the answer sums."""
        return slice(0, len(self.episode)) if self.step is None else slice(self.step, self.step + 1)

    @property
    def reading(self) -> float:
        """What the answer would be if the readings were right. A missing one counts as 0."""
        return float(np.nansum(self.episode.readings[self.rows]))

    def levels_among(self, levels: Sequence[Level]) -> np.ndarray:
        """For each of its `rows`, the position of that step's level of pay, or -1."""
        return level_of(levels, self.episode.readings[self.rows], self.episode.ended[self.rows])


@dataclass(frozen=True, eq=False)
class Round:
    """Questions that were asked together, the most useful first."""

    #: Its number, from 1, or any other letters and digits. Each question's id begins with it.
    name: str
    #: How many steps of training had been taken.
    env_steps: int
    questions: tuple[Question, ...]
    #: How the questions that are marked `DRAWN` were drawn, in their order. None if there are none.
    draw: Draw | None
    #: Whether it is about the final policy, so that its answers serve the estimate alone.
    is_final: bool = False
    #: Those that its questions and the earlier ones were paid. There are none where the answers are exact.
    levels: tuple[Level, ...] = ()

    @cached_property
    def paid(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """Each question's id, with those of the follow-ups that a no to it would raise."""
        ids = np.array([each.id for each in self.levels], object)
        found = ((each.id, np.unique(each.levels_among(self.levels))) for each in self.questions)
        return tuple((key, tuple(ids[positions[positions >= 0]])) for key, positions in found)

    def drawn_answers(self, answers: Answers) -> np.ndarray:
        """The answers that go with `draw`, with NaN for each that is open or was skipped."""
        return np.array([answers.get(each.id) for each in self.questions if each.why == DRAWN], float)
