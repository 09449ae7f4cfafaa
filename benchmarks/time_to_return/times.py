"""The measured times, in a file from which a stopped benchmark carries on."""

import csv
import functools
import math
from pathlib import Path

from benchmarks.time_to_return.stopwatch import Stopwatch
from benchmarks.time_to_return.tasks import TASKS

COMMITTED = Path(__file__).parents[2] / "docs" / "results" / "time-to-return.csv"
OURS, DROPOUTS, SPIKES = "ours", "ours under dropouts", "ours under spikes"
SEEDS = range(5)
CAP = 60  # CPU-seconds, at which a training that has not reached its target is counted
GRACE = 20  # CPU-seconds by which a peer may trail before it is stopped; less where the leader is near the cap
COLUMNS = ("task", "learner", "seed", "limit", "seconds", "steps", "kept", "least_kept")


class Times:
    def __init__(self, path):
        self._path = path
        if not path.exists():
            path.write_text(",".join(COLUMNS) + "\n")
        with path.open(newline="") as file:
            self.rows = {
                (task, learner, int(seed)): {
                    column: float(cell) if cell else None for column, cell in zip(COLUMNS[3:], cells, strict=True)
                }
                for task, learner, seed, *cells in list(csv.reader(file))[1:]
            }

    def seconds(self, task, learner, seed):
        """Infinite if it never ran, or was stopped before the cap."""
        row = self.rows.get((task, learner, seed), {"seconds": None, "limit": 0})
        if row["seconds"] is None:
            return CAP if row["limit"] >= CAP else math.inf
        return min(row["seconds"], CAP)

    def mean(self, task, learner):
        return sum(self.seconds(task, learner, seed) for seed in SEEDS) / len(SEEDS)

    def measure(self, train, task, learner, seed, limit=CAP):
        """Returns `seconds`. It trains, for up to `limit`, only if the file cannot tell."""
        limit, row = math.ceil(min(limit, CAP)), self.rows.get((task, learner, seed))
        if not row or (row["seconds"] is None and row["limit"] < limit):
            start = functools.partial(Stopwatch, TASKS[task], seed, limit, runs_on=learner == OURS)
            watch = train(learner, TASKS[task], seed, start)
            measured = watch.seconds, watch.steps, watch.kept, watch.least_kept
            cells = [limit, *(each and round(each, 3) for each in measured)]
            self.rows[task, learner, seed] = dict(zip(COLUMNS[3:], cells, strict=True))
            with self._path.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow([task, learner, seed, *cells])
        return self.seconds(task, learner, seed)


def race(times, train, task, peers):
    """Measures the peers until the quickest is known.

    They start in the order of their first seed's time. One is stopped once it cannot win, or once it trails the
    leader's mean pace by the grace. No peer is stopped for its first seed alone, unless that took as long as two.
    """
    firsts, least = {}, math.inf
    for peer in peers:
        firsts[peer] = times.measure(train, task, peer, SEEDS[0], 2 * min(firsts.values(), default=CAP))
    for peer in sorted(peers, key=firsts.get):
        total = 0
        for begun, seed in enumerate(SEEDS, 1):
            allowed = min(least * max(begun, 2) + min(GRACE, max(CAP - least, 0)), least * len(SEEDS))
            total += times.measure(train, task, peer, seed, allowed - total)
            if total >= allowed:
                break
        least = min(least, times.mean(task, peer))
