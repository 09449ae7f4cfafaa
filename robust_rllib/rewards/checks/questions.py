"""What is asked of whoever checks rewards, and the episodes that it is asked about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robust_rllib.rewards.checks.draws import Draw
from robust_rllib.rewards.transitions import Transitions

#: The true reward or return, by a question's id. None marks one that was skipped, and an open one is absent.
Answers = Mapping[str, float | None]
#: Why a question was asked.
NEW, UNSURE, DRAWN = "new", "unsure", "drawn at random"
_STEPS_BEFORE, _STEPS_AFTER = 50, 10  # that a question about one step keeps, to show it in its context


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode, or consecutive steps of one. It holds no true reward."""

    #: Flat rows: the observation before each step, and then the last one.
    observations: np.ndarray
    #: Flat rows, in which a discrete action is one-hot.
    actions: np.ndarray
    readings: np.ndarray
    #: Each step's number, among all the steps of training.
    times: np.ndarray
    terminated: bool = False
    truncated: bool = False
    #: How many of the episode's steps came before these.
    offset: int = 0
    #: What the environment was reset with, and every action that it was given since. None where that is unknown.
    seed: int | None = None
    played: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.readings)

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
    """Asks for the true return of an episode, or for the true reward of one step."""

    id: str
    episode: Episode
    #: The step's position in `episode`, from 0. None asks about the whole episode.
    step: int | None
    why: str

    @property
    def rows(self) -> slice:
        """The steps of `episode` whose true rewards the answer sums."""
        return slice(0, len(self.episode)) if self.step is None else slice(self.step, self.step + 1)

    @property
    def reading(self) -> float:
        """What the answer would be if the readings were right. A missing one counts as 0."""
        return float(np.nansum(self.episode.readings[self.rows]))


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

    def drawn_answers(self, answers: Answers) -> np.ndarray:
        """The answers that go with `draw`, with NaN for each that is open or was skipped."""
        return np.array([answers.get(each.id) for each in self.questions if each.why == DRAWN], float)
