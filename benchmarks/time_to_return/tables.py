"""The tables of the times to a return, from a file of times, each as a list of rows."""

import math
import statistics

from benchmarks.time_to_return.tasks import TASKS
from benchmarks.time_to_return.times import CAP, DROPOUTS, OURS, SEEDS, SPIKES


def _mean_time(times, task, learner):
    failed = sum(times.seconds(task, learner, seed) == CAP for seed in SEEDS)
    return f"{times.mean(task, learner):.1f}" + f" ({failed} at the cap)" * bool(failed)


def _lost_a_quarter(times, task, column):
    shares = [times.rows[task, OURS, seed][column] for seed in SEEDS]
    return str(sum(share is not None and share < 0.75 for share in shares))


def _measured(times, learner):
    return [name for name in TASKS if math.isfinite(times.mean(name, learner))]


def against_peers(times):
    table, ratios = [["Task", "Kind", "Return", "Ours", "Quickest peer", "Its time", "Ratio", "Losses", "Dips"]], {}
    for name in _measured(times, OURS):
        peers = dict.fromkeys(each for task, each, _ in times.rows if task == name and not each.startswith(OURS))
        task, peer = TASKS[name], min(peers, key=lambda each: times.mean(name, each))
        ratios[name] = times.mean(name, OURS) / times.mean(name, peer)
        row = [name + " (set aside)" * task.set_aside, task.kind, f"{task.target:,}", _mean_time(times, name, OURS)]
        row += [peer if times.mean(name, peer) < CAP else "None", _mean_time(times, name, peer), f"{ratios[name]:.2f}"]
        table.append(row + [_lost_a_quarter(times, name, column) for column in ("kept", "least_kept")])
    for label, names in ("All", ratios), ("Set aside", [name for name in ratios if TASKS[name].set_aside]):
        if names:
            mean = statistics.geometric_mean(ratios[name] for name in names)
            table.append([f"**{label}**, geometric mean", *[""] * 5, f"**{mean:.2f}**", "", ""])
    return table


def under_faults(times):
    table = [["Task", "Clean", "Dropouts, with `auto`", "Ratio", "Spikes, with `auto`", "Ratio"]]
    for name in _measured(times, SPIKES):
        table.append([name, _mean_time(times, name, OURS)])
        for learner in DROPOUTS, SPIKES:
            ratio = times.mean(name, learner) / times.mean(name, OURS)
            table[-1] += [_mean_time(times, name, learner), f"{ratio:.2f}"]
    return table
