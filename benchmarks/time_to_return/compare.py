"""CPU-seconds to each task's return: the recommended learner against the quickest of its peers.

It needs the `peers` extra, and Linux. It trains on one core what the file of times lacks, and then prints the tables.
"""

import argparse
import functools
import logging
import os
from pathlib import Path

from benchmarks.time_to_return import ours, peers, tables
from benchmarks.time_to_return.stopwatch import Stopwatch
from benchmarks.time_to_return.tasks import TASKS
from benchmarks.time_to_return.times import COMMITTED, DROPOUTS, OURS, SEEDS, SPIKES, Times, race
from robust_rllib.networks.devices import limit_threads
from robust_rllib.runner.cluster import connected

SLOW_TASK = 10  # CPU-seconds, above which a task is also trained under faults


def _trainer(learner):
    return ours.train if learner.startswith(OURS) else peers.train


@functools.cache
def _import_all_of(learner):
    """A moment of training, so that no time includes an import."""
    task = TASKS["CartPole" if "DQN" in learner else "Pendulum"]
    _trainer(learner)(learner, task, 0, lambda: Stopwatch(task, 0, limit=1))


def train(learner, *others):
    _import_all_of(learner)
    return _trainer(learner)(learner, *others)


def measure_ours(times, task):
    for learner in OURS, DROPOUTS, SPIKES:
        if learner == OURS or times.mean(task, OURS) > SLOW_TASK:
            for seed in SEEDS:
                times.measure(train, task, learner, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=Path, default=COMMITTED, help="a new file has everything measured anew")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    times = Times(options.times)
    with connected(None):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        limit_threads(1)
        for task in options.tasks:
            race(times, train, task, peers.peers_of(TASKS[task]))
            measure_ours(times, task)
    for table in tables.against_peers(times), tables.under_faults(times):
        print(*(" | ".join(row) for row in table), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
