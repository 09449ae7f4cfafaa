"""A trial as `run` trains it. Every task has the same keys."""

import tempfile

from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store

BUDGET = 1_000_000
OURS = "ours"
#: Spikes are added to the clean reward on every task alike, and so are dropouts.
LEARNERS = {OURS: {}}


def train(learner, task, seed, start):
    """`start` makes the stopwatch, which is returned."""
    setting = Setting(env_steps=BUDGET, **task.keys, **LEARNERS[learner])
    with tempfile.TemporaryDirectory() as folder:
        stopwatch = start()
        run = TrialRun(Trial(setting, seed, {}), Store(folder), checkpoint_seconds=10**9)
        while not stopwatch.is_over and run.env_steps < BUDGET:
            run.iterate()
            stopwatch.look(run.env_steps, lambda rows: run.algorithm.policy().act(rows))
        run.close()
    return stopwatch
