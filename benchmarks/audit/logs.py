"""Audits recorded logs with mixed faults, beside cleanlab, and prints a table.

    pip install cleanlab box2d
    python -m benchmarks.audit.logs --cache /tmp/trust [--tasks all --peers]

The recordings are those of trust.py. Both tools get the same rows and inputs, and one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.regression.learn import CleanLearning
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import average_precision_score

from benchmarks.correctors.unseen_tasks import TASKS, Task, recording
from benchmarks.faulty_logs import with_mixed_faults
from robust_rllib import audit_log
from robust_rllib.errors import InputError
from robust_rllib.networks.devices import limit_threads
from robust_rllib.spec.seeding import stream

LOGS = TASKS | {"Hopper": Task("Hopper-v5"), "Walker2d": Task("Walker2d-v5")}
UNSEEN = ("Hopper", "Walker2d", "Pusher", "InvertedPendulum")
PEERS = {"linear": LinearRegression, "boosted": HistGradientBoostingRegressor}


def inputs_of(observations, actions, following):
    parts = {"obs": observations, "action": actions, "next": following}
    return pd.concat([pd.DataFrame(values).add_prefix(f"{name}_") for name, values in parts.items()], axis=1)


def timed(call, *arguments):
    began = time.perf_counter()
    return call(*arguments), time.perf_counter() - began


def audit(log):
    columns = {"observations": "obs_*", "actions": "action_*", "next_observations": "next_*", "episode": "episode"}
    return audit_log(log, reward="reward", **columns)


def measure(task, cache, peers):
    *transitions, clean, ends, _ = recording(task, cache, LOGS)
    inputs, clean = inputs_of(*transitions), clean.astype(float)
    log = inputs.assign(episode=np.cumsum(ends) - ends)
    try:
        untouched = audit(log.assign(reward=clean)).summary
    except InputError:  # FrozenLake's reward is one of its inputs
        untouched = {"verdict": "refused", "changed_rows": 0}
    observed = with_mixed_faults(clean, stream(0, f"mixed faults {task}"))
    faulty, read = observed != clean, observed != -9999
    result, seconds = timed(audit, log.assign(reward=observed))
    cleaned = result.cleaned
    left = np.abs(cleaned.corrected_reward - clean)[read].mean() / np.abs(observed - clean)[read].mean()
    cells = [task, f"{untouched['verdict']}, {untouched['changed_rows']}", f"{faulty.mean():.1%}", f"{left:.1%}"]
    cells.append(f"{average_precision_score(faulty, cleaned.suspicion):.3f} in {seconds:.1f} s")
    for peer in peers:
        # The markers are spared it, and count as found: they would wreck a fit by least squares.
        finder = CleanLearning(PEERS[peer](), seed=0)
        issues, seconds = timed(finder.find_label_issues, inputs.to_numpy()[read], observed[read])
        suspicion = np.ones(len(clean))
        suspicion[read] = -issues.label_quality
        cells.append(f"{average_precision_score(faulty, suspicion):.3f} in {seconds:.1f} s")
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for the recordings")
    parser.add_argument("--tasks", nargs="+", choices=[*LOGS, "all"], default=UNSEEN)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    limit_threads(1)
    options.cache.mkdir(parents=True, exist_ok=True)
    header = ["Task", "Clean log: verdict, rows changed", "Faulty rows", "Error left", "`audit`"]
    header += [f"cleanlab, {peer}" for peer in options.peers]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for task in LOGS if "all" in options.tasks else options.tasks:
        print(f"| {' | '.join(measure(task, options.cache, options.peers))} |", flush=True)


if __name__ == "__main__":
    main()
