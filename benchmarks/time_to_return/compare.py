"""CPU-seconds to each task's return: the recommended learner against the quickest of its peers.

It needs the `peers` extra, and Linux. It trains on one core what the file of times lacks, and then prints the tables.
"""

import argparse
import functools
import logging
import os
import statistics
from pathlib import Path

from benchmarks.results.committed import FOLDER, markdown
from benchmarks.time_to_return import ours, peers
from benchmarks.time_to_return.stopwatch import Stopwatch
from benchmarks.time_to_return.tasks import TASKS
from benchmarks.time_to_return.times import CAP, SEEDS, Times, quickest
from robust_rllib.networks.devices import limit_threads
from robust_rllib.runner.cluster import connected

SLOW_TASK = 10  # CPU-seconds, above which a task is also trained under faults


@functools.cache
def _import_all_of(train, learner):
    """A moment of training, so that no time includes an import."""
    task = TASKS["Pendulum" if "SAC" in learner else "CartPole"]
    train(learner, task, 0, lambda: Stopwatch(task, 0, limit=1))


def warmed(train):
    def train_warm(learner, *others):
        _import_all_of(train, learner)
        return train(learner, *others)

    return train_warm


def mean_time(times, task, learner):
    runs_on = learner == ours.OURS
    return statistics.fmean(times.seconds(warmed(ours.train), task, learner, seed, runs_on=runs_on) for seed in SEEDS)


def _with_failures(times, task, learner, seconds):
    failed = sum((times.rows[task, learner, seed]["seconds"] or CAP) >= CAP for seed in SEEDS)
    return f"{seconds:.1f}" + f" ({failed} at the cap)" * bool(failed)


def _losses(times, task, column):
    shares = [times.rows[task, ours.OURS, seed][column] for seed in SEEDS]
    return str(sum(share is not None and share < 0.75 for share in shares))


def against_peers(times, names):
    table, ratios = [["Task", "Kind", "Return", "Ours", "Quickest peer", "Its time", "Ratio", "Losses", "Dips"]], {}
    for name in names:
        task, own = TASKS[name], mean_time(times, name, ours.OURS)
        peer, theirs = quickest(times, warmed(peers.train), name, peers.peers_of(task))
        ratios[name] = own / theirs
        row = [name + " (set aside)" * task.set_aside, task.kind, f"{task.target:,}"]
        row += [_with_failures(times, name, ours.OURS, own), peer, _with_failures(times, name, peer, theirs)]
        table.append([*row, f"{ratios[name]:.2f}", *(_losses(times, name, each) for each in ("kept", "least_kept"))])
    for label, chosen in ("All", names), ("Set aside", [name for name in names if TASKS[name].set_aside]):
        if chosen:
            mean = statistics.geometric_mean(ratios[name] for name in chosen)
            table.append([f"**{label}**, geometric mean", *[""] * 5, f"**{mean:.2f}**", "", ""])
    return markdown(table)


def under_faults(times, names):
    table = [["Task", "Clean", "Dropouts, with `auto`", "Ratio", "Spikes, with `auto`", "Ratio"]]
    for name in names:
        if (clean := mean_time(times, name, ours.OURS)) > SLOW_TASK:
            table.append([name, f"{clean:.1f}"])
            for learner in ours.DROPOUTS, ours.SPIKES:
                seconds = mean_time(times, name, learner)
                table[-1] += [_with_failures(times, name, learner, seconds), f"{seconds / clean:.2f}"]
    return markdown(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=Path, default=FOLDER / "time-to-return.csv", help="a new file measures anew")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with connected(None):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        limit_threads(1)
        times = Times(options.times)
        print(against_peers(times, options.tasks), under_faults(times, options.tasks), sep="\n")


if __name__ == "__main__":
    main()
