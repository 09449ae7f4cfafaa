"""Counts the draws of plain spikes and dropouts that `auto` misses.

    python -m benchmarks.correctors.fault_draws --cache /tmp/trust [--draws 10]

Each draw strikes the first 16,000 steps of one of trust.py's recordings, and is judged on the last 8,000.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.correctors.trust import corrected_online, print_table
from benchmarks.correctors.unseen_tasks import recording
from robust_rllib import AutoCorrector, Transitions
from robust_rllib.networks.devices import limit_threads
from robust_rllib.spec.seeding import stream

ROWS = 16_000
#: The tasks whose reward is a function of the transition, and seldom zero.
TASKS = ("Pendulum", "Swimmer", "Acrobot", "Pusher", "InvertedPendulum", "LunarLander", "MountainCarContinuous")
MISSED = 0.75  # of the error left


def spikes(clean, rng):
    sizes = rng.uniform(20, 200, ROWS) * rng.choice([-1, 1], ROWS) * clean.std()
    return clean + sizes * (rng.random(ROWS) < 0.04)


def dropouts(clean, rng):
    return clean * (rng.random(ROWS) > 0.1)


def share_left(columns, fault, draw):
    *transitions, clean, ends, terminated = (column[:ROWS] for column in columns)
    observed = fault(clean, stream(draw, "fault draws"))
    log = Transitions(*transitions, observed, terminated=terminated, truncated=ends & ~terminated)
    before, after = (
        np.abs(rewards - clean)[ROWS // 2 :].mean()
        for rewards in (observed, corrected_online(AutoCorrector(draw), log))
    )
    return after / before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for recordings")
    parser.add_argument("--draws", type=int, default=10)
    options, rows = parser.parse_args(), []
    limit_threads(1)
    for task in TASKS:
        columns = recording(task, options.cache)
        for fault in (spikes, dropouts):
            left = np.array([share_left(columns, fault, draw) for draw in range(options.draws)])
            missed = f"{np.sum(left > MISSED)} of {options.draws}"
            rows.append([task, fault.__name__, missed, np.median(left), left.max()])
    print_table(["Task", "Fault", "Draws missed", "Median share left", "Largest"], rows)


if __name__ == "__main__":
    main()
