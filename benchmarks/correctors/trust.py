"""Judges correctors online on many tasks and noises, and prints the error that each leaves.

    python -m benchmarks.correctors.trust --cache /tmp/trust --river river_sensors.csv.gz [--methods auto] [--cases]

Each stream of 24,000 steps is learnt from and corrected in batches of 4,000, and judged on its second half.
Recordings and errors are kept in the cache; `--redo` discards one method's after a change to it.
The river file has the columns ph, stage and temp, each beside its corrected value in NAME_cor.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.correctors.unseen_tasks import NOISES, PLAIN, ROWS, TASKS, observe, recording
from robust_rllib import MRC, RE, AutoCorrector, Transitions
from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.correctors.baselines import Clip, TrustedOnly
from robust_rllib.spec.seeding import stream

BATCH_ROWS, TRUSTED_RATE = 4000, 0.01
#: Each one's corrector, and whether it is given trusted rewards.
METHODS = {
    "auto": (AutoCorrector, False),
    "auto-trusted": (AutoCorrector, True),
    "mrc": (MRC, False),
    "clip": (Clip, False),
    "re-huber": (lambda: RE(loss="huber"), False),
    "re-median": (lambda: RE(loss="median"), False),
    "trusted-only": (TrustedOnly, True),
}


def corrected_online(corrector, log):
    """Each batch is learnt from and then corrected, as in training."""
    rewards = []
    for start in range(0, len(log), BATCH_ROWS):
        batch = log.take(slice(start, start + BATCH_ROWS))
        corrector.update(batch)
        rewards.append(corrector.correct(batch))
    return np.concatenate(rewards)


def measure(method, task, noise, columns, river):
    """Errors are mean absolute, in standard deviations of the clean reward."""
    (build, is_trusted), clean = METHODS[method], columns[3]
    observed = observe(noise, task, columns, river)
    checked = is_trusted & (stream(0, f"trusted {task} {noise}").random(ROWS) < TRUSTED_RATE)
    flags = {"terminated": columns[5], "truncated": columns[4] & ~columns[5]}
    corrected = corrected_online(
        build(), Transitions(*columns[:3], observed, np.where(checked, clean, np.nan), **flags)
    )
    judged, usual = np.arange(ROWS) >= ROWS // 2, np.median(clean)
    rare = judged & (clean == TASKS[task].rare_reward)
    figures = {}
    for name, rewards in (("before", observed), ("after", corrected)):
        figures[name] = np.abs(rewards - clean)[judged].mean() / clean.std()
        if rare.any():
            figures[f"kept_{name}"] = np.clip((rewards[rare] - usual) / (clean[rare] - usual), 0, 1).mean()
    return figures


def cases(options):
    for task in options.tasks:
        columns = None
        for method in options.methods:
            for noise in NOISES:
                path = options.cache / method / f"{task} {noise}.json"
                if not path.exists():
                    columns = columns or recording(task, options.cache)
                    path.parent.mkdir(exist_ok=True)
                    path.write_text(json.dumps(measure(method, task, noise, columns, options.river)))
                yield {"method": method, "task": task, "noise": noise} | json.loads(path.read_text())


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:.3f}' for cell in row)} |")


def summary(table):
    """A delay changes nothing where every reward ends an episode. Such a case counts as clean."""
    clean, noisy = table[table.before == 0], table[table.before > 0]
    harmed = [f"{each.harmed.sum()} of {len(each)}" for each in (clean, noisy)]
    return [*harmed, *(noisy[noisy.noise.isin(PLAIN) == plain].left.median() for plain in (True, False))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for recordings and results")
    parser.add_argument("--river", type=Path, required=True, help="the recorded sensor errors")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--redo", nargs="+", choices=METHODS, default=[], help="discard their cached errors")
    parser.add_argument("--cases", action="store_true", help="also print every case")
    options = parser.parse_args()
    limit_threads(1)
    options.cache.mkdir(parents=True, exist_ok=True)
    for method in options.redo:
        shutil.rmtree(options.cache / method, ignore_errors=True)

    table = pd.DataFrame(cases(options))
    table["harmed"], table["left"] = table.after > 1.05 * table.before + 0.01, table.after / table.before
    table["group"] = ["set aside" if TASKS[task].set_aside else "tuned on" for task in table.task]
    rows = []
    for method, own in table.groupby("method", sort=False):
        rows += [[method, group, *summary(each)] for group, each in (*own.groupby("group", sort=False), ("all", own))]
    print_table(["Method", "Tasks", "Clean cases harmed", "Noisy cases harmed", "Plain noise left", "Other left"], rows)
    left = table[table.before > 0].pivot_table("left", "noise", "method", "median", sort=False)
    print_table(["Noise", *left.columns], left.itertuples())
    if "kept_after" in table:
        rows = [
            [task, method, each.kept_before.mean(), each.kept_after.mean(), (each.kept_after / each.kept_before).min()]
            for (task, method), each in table.dropna(subset="kept_after").groupby(["task", "method"], sort=False)
        ]
        print_table(["Task", "Method", "Rare reward read", "Kept", "Lowest ratio of the two"], rows)
    shown = table if options.cases else table[table.harmed & table.method.str.startswith("auto")]
    print_table(
        ["Method", "Task", "Noise", "Before", "After"],
        shown[["method", "task", "noise", "before", "after"]].itertuples(index=False),
    )


if __name__ == "__main__":
    main()
