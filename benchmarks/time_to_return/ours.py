"""A trial as `run` trains it, with the recommended learner. Every task has the same keys."""

import tempfile

import numpy as np

from benchmarks.time_to_return.times import DROPOUTS, OURS
from robust_rllib.environments.factory import make_env
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.trial import EnvironmentSettings, Setting, Trial
from robust_rllib.store.store import Store

BUDGET = 1_000_000


def _reward_deviation(task):
    """Under random actions."""
    with make_env(EnvironmentSettings(**task.keys)) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        rewards = []
        for _ in range(5000):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            rewards.append(reward)
            if terminated or truncated:
                env.reset()
    return float(np.std(rewards))


def _keys(learner, task):
    """The faults are those of the bundled experiment `unseen-tasks`."""
    if learner == OURS:
        return {}
    if learner == DROPOUTS:
        fault = {"type": "dropout", "rate": 0.3}
    else:
        fault = {"type": "heavy_tail", "scale": _reward_deviation(task)}
    return {"perturbation": fault, "corrector": {"type": "auto"}}


def train(learner, task, seed, start):
    """`start` makes the stopwatch, which is returned."""
    setting = Setting(env_steps=BUDGET, **task.keys, **_keys(learner, task))
    with tempfile.TemporaryDirectory() as folder:
        stopwatch = start()
        run = TrialRun(Trial(setting, seed, {}), Store(folder), checkpoint_seconds=10**9)
        while not stopwatch.is_over and run.env_steps < BUDGET:
            run.iterate()
            stopwatch.look(run.env_steps, lambda rows: run.algorithm.policy().act(rows))
        run.close()
    return stopwatch
