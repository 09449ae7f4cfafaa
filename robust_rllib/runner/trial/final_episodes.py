"""The episodes of the final policy, among which the last checks of a budget are drawn."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robust_rllib.environments.actions import action_features
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.policy.evaluation import Step
from robust_rllib.rewards.base import Context, Perturbation, apply
from robust_rllib.rewards.checks.pool import MAX_EPISODE_VALUES, MAX_VALUES
from robust_rllib.rewards.checks.questions import Episode

#: Beyond the episodes that the checks need, more are played up to this count and this share of training's steps.
#: The readings of those that nobody checks narrow the interval.
WANTED_EPISODES, SPARE_SHARE = 400, 0.1
FEWEST_EPISODES = 15  # with fewer, an interval misjudges how much episodes differ
TOO_LARGE = (
    f"an episode of its final policy has over {MAX_EPISODE_VALUES:,} values in its observations, which is more than "
    "can be kept. Lower evaluation.max_steps"
)


class FinalEpisodes:
    """Keeps the episodes that it is shown, with readings as training would have had them.

    `perturbation` goes on from the end of training, which was at `env_steps`.
    """

    def __init__(self, env: CheckedEnv, perturbation: Perturbation, env_steps: int) -> None:
        self._space, self._perturbation, self._env_steps = env.action_space, perturbation, env_steps
        self.episodes: list[Episode] = []
        self.clean_rewards: list[np.ndarray] = []
        #: Whether an episode could not be kept. To leave out only the long ones would bias an estimate.
        self.too_large = False
        #: Whether their environment may be replayed for a video.
        self.can_be_filmed = False
        self._steps = self._values = 0

    def watch(self, steps: Iterator[Step]) -> Iterator[Step]:
        """Passes on one episode's steps."""
        kept: list[Step] = []
        for step in steps:
            if not self.too_large and self._values < MAX_EPISODE_VALUES:
                # An environment may write its next observation into the same array.
                kept.append(step._replace(observation=step.observation.copy()))
                self.too_large = len(kept) * step.observation.size > MAX_EPISODE_VALUES
            yield step
        if self.too_large:
            self.episodes, self.clean_rewards = [], []
        elif kept:
            self._keep(kept)

    def _keep(self, steps: list[Step]) -> None:
        observations = np.array([steps[0].first_observation, *(each.observation for each in steps)], np.float32)
        played, ended = np.array([each.action for each in steps]), steps[-1].terminated
        episode = Episode(
            observations,
            action_features(self._space, played),
            np.array([each.reading for each in steps]),
            self._env_steps + self._steps + np.arange(len(steps)),
            terminated=ended,
            truncated=steps[-1].truncated or not ended,  # the step limit cuts an episode as a time limit does
            seed=steps[0].seed,
            played=played,
        )
        self.episodes.append(replace(episode, readings=self._perturbed(episode, played)))
        self.clean_rewards.append(np.array([each.clean_reward for each in steps]))
        self._steps, self._values = self._steps + len(steps), self._values + observations.size

    def _perturbed(self, episode: Episode, played: np.ndarray) -> np.ndarray:
        numbers, observations = np.arange(len(episode)), episode.observations
        last = numbers == numbers[-1]
        ends, actions = (last & episode.terminated, last & episode.truncated), played.reshape(len(episode), -1)
        context = Context(observations[:-1], actions, observations[1:], *ends, episode.times, numbers == 0)
        return apply(self._perturbation, episode.readings, context)

    def numbers_to_add(self, checks: int, whole_episodes: bool) -> Iterator[int]:
        """The numbers of the further episodes to play, each of which is to be watched before the next is asked for.

        Their count is settled beforehand, since a rule that stopped on what they show would bias an estimate.
        """
        if not (count := len(self.episodes)):
            return
        steps, values = self._steps / count, self._values / count
        needed = max(checks if whole_episodes else math.ceil(checks / steps), FEWEST_EPISODES)
        spare = min(WANTED_EPISODES, count + SPARE_SHARE * self._env_steps / steps, MAX_VALUES / values)
        for number in range(count, max(needed, int(spare))):
            if self.too_large or self._values >= MAX_EPISODE_VALUES:
                return
            yield number
