"""Times one training, and scores its policy now and then with the clock stopped."""

import time

import numpy as np

from robust_rllib.environments.factory import make_env
from robust_rllib.spec.trial import EnvironmentSettings

EPISODES, FIRST_EPISODES = 20, 3
FIRST_LOOK, BETWEEN_LOOKS = 1000, 1.15  # in steps, and as a factor of them


class Stopwatch:
    """It starts when it is made. A learner calls `look` after each update, and ends once `is_over`.

    With `runs_on`, training lasts twice the steps that the target took.
    """

    def __init__(self, task, seed, limit, runs_on=False):
        self._task, self._limit, self._runs_on = task, limit, runs_on
        self._envs = [make_env(EnvironmentSettings(**task.keys)) for _ in range(EPISODES)]
        self._rng, self._next_look = np.random.default_rng([seed, 1]), FIRST_LOOK
        #: Until the target was reached.
        self.seconds = self.steps = None
        self.is_over, self.gains = False, []
        self._started = time.process_time()

    def look(self, steps, act):
        """`act` takes rows of observations to the policy's most likely actions."""
        paused = time.process_time()
        seconds = paused - self._started
        is_last = seconds >= self._limit if self.steps is None else steps >= 2 * self.steps
        if self.is_over or not (is_last or steps >= self._next_look):
            return
        self._next_look, gain = steps * BETWEEN_LOOKS, self._gain(act)
        if self.steps is None and gain >= 1:
            self.seconds, self.steps, is_last = seconds, steps, not self._runs_on
        if self.steps is not None:
            self.gains.append(gain)
        self.is_over = is_last
        self._started += time.process_time() - paused

    @property
    def kept(self):
        """The gain at the last look, as a share of that at the target."""
        return float(self.gains[-1] / self.gains[0]) if len(self.gains) > 1 else None

    @property
    def least_kept(self):
        """The lowest gain of any look since the target, as a share of the best before it."""
        return float(min(self.gains / np.maximum.accumulate(self.gains))) if len(self.gains) > 1 else None

    def _gain(self, act):
        """A policy that is not half-way after a few episodes is spared the others."""
        returns = self._play(self._envs[:FIRST_EPISODES], act)
        if self.steps is not None or self._task.gain(returns.max()) >= 0.5:
            returns = np.append(returns, self._play(self._envs[FIRST_EPISODES:], act))
        return self._task.gain(returns.mean())

    def _play(self, envs, act):
        rows = np.array([env.reset(seed=int(self._rng.integers(2**31)))[0] for env in envs])
        returns, running = np.zeros(len(envs)), np.ones(len(envs), bool)
        while running.any():
            actions = act(rows)
            for each in np.flatnonzero(running):
                rows[each], reward, terminated, truncated, _ = envs[each].step(actions[each])
                returns[each], running[each] = returns[each] + reward, not (terminated or truncated)
        return returns
