"""What each command and Python function costs, on a small and a large input, as a ratio to an earlier commit.

    python -m benchmarks.speed.waiting FOLDER [--against COMMIT] [--rows 'audit*' 'run*']

The inputs, about 2 GB in all, are generated in FOLDER when first needed. The CPU-seconds are those of every process
that a command starts. The seconds mean something only on a quiet machine. Linux only.
"""

import argparse
import collections
import contextlib
import fnmatch
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil

from benchmarks.faulty_logs import OPTIONS
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.race import ROOT
from benchmarks.speed.speed import checked_out
from robust_rllib.store.store import Store

START_RAY = """\
from robust_rllib.runner.cluster import connected
with connected(None):
    import ray.rllib.algorithms.ppo
"""
AUDIT = """\
import sys, pandas, robust_rllib
roles = dict(reward="reward", observations="obs_*", actions="action_*", episode="episode")
robust_rllib.audit_log(pandas.read_csv(sys.argv[1]), **roles).cleaned
"""
LOAD = "import sys, robust_rllib; results = robust_rllib.load_results(*sys.argv[1:])"
ACT = """\
import sys, robust_rllib
policy = robust_rllib.load_policy(sys.argv[1])
for _ in range(1000):
    policy.act([0.0] * 4)
"""
QUESTIONS_SHOWN = 5
_SECONDS_BETWEEN_LOOKS = 0.2


class Watched(psutil.Popen):
    """Python on the package in `tree`. Nothing waits for Ray's workers, so their time must be read while they live."""

    def __init__(self, tree, *arguments, stdout=subprocess.DEVNULL):
        self._spent, self._looks = {}, [(time.time(), 0)]
        variables = os.environ | {"PYTHONPATH": str(tree), "PYTHONUNBUFFERED": "1"}
        super().__init__([sys.executable, *map(str, arguments)], env=variables, stdout=stdout, text=True)

    def look(self):
        """The seconds and the CPU-seconds so far."""
        for each in (self, *self.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                self._spent[each.pid] = sum(each.cpu_times()[:2])
        self._looks.append((time.time(), sum(self._spent.values())))
        return self.at(self._looks[-1][0])

    def at(self, moment):
        return np.array([moment - self._looks[0][0], np.interp(moment, *zip(*self._looks, strict=True))])

    def finish(self):
        with os.fdopen(os.pidfd_open(self.pid)) as ending:
            while not select.select([ending], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
                self.look()
        spent = self.look()
        if self.wait():
            sys.exit(f"{self.args} failed, with the error above.")
        return spent


def python(tree, *arguments):
    yield "", Watched(tree, *arguments).finish()


def command(tree, *words):
    return python(tree, "-m", "robust_rllib", *words)


def one_trial(tree, experiment):
    """A trial's whole life. MLflow's database is made by the first `run`."""
    process = Watched(tree, "-m", "robust_rllib", "run", experiment)
    yield "", (whole := process.finish())
    store = Store("results")
    [trial_id] = store.finished_ids()
    yield ", until its first iteration has ended", (start := process.at(store.curve(trial_id)["timestamp"][0]))
    yield ", from there to the end", whole - start
    for name, words in {
        "`run` with nothing left": ["run", experiment],
        "`sync`": ["sync"],
        "`evaluate`": ["evaluate", trial_id],
        "`export`": ["export", trial_id],
        "`export --mlflow`": ["export", trial_id, "--mlflow"],
    }.items():
        yield f", then {name}", Watched(tree, "-m", "robust_rllib", *words).finish()
    yield ", then `load_policy` and 1,000 actions", Watched(tree, "-c", ACT, trial_id).finish()


def review(tree, *words):
    """Asks for what the page does. The questions are skipped and reopened, so that they stay open for the next side."""
    process = Watched(tree, "-m", "robust_rllib", "review", *words, stdout=subprocess.PIPE)
    try:
        address = next(found[1] for line in process.stdout if (found := re.search(r"(http://\S+)/ ", line)))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(path, **change):
            headers = {"Origin": address, "Content-Type": "application/json"}
            request = urllib.request.Request(address + path, json.dumps(change).encode() if change else None, headers)
            return json.load(opener.open(request))

        yield ", until it serves", (start := process.look())
        for _ in range(QUESTIONS_SHOWN):
            key = ask("/state")["next"][0]
            ask(f"/questions/{key}")
            ask(f"/films/{key}")
            ask(f"/questions/{key}", action="skip")
            ask(f"/questions/{key}", action="reopen")
        yield ", the requests of one question", (process.look() - start) / QUESTIONS_SHOWN
    finally:
        process.send_signal(signal.SIGINT)
    process.finish()


def rows_of(inputs):
    """From each name to a function of the tree, which yields the ends of names with their seconds and CPU-seconds."""

    def audit(rows):
        return lambda tree: command(tree, "audit", inputs.log(rows), *OPTIONS, "--output", "audit")

    def stored(verb, name):
        return lambda tree: command(tree, verb, name, "--storage", inputs.results(name))

    def load(name, then=""):
        return lambda tree: python(tree, "-c", LOAD + then, name, inputs.results(name))

    rows = {
        "`import robust_rllib`": lambda tree: python(tree, "-c", "import robust_rllib"),
        "`from robust_rllib import AutoCorrector, CorrectedEnv`": lambda tree: python(
            tree, "-c", "from robust_rllib import AutoCorrector, CorrectedEnv"
        ),
        "`--help`": lambda tree: command(tree, "--help"),
        "`list`": lambda tree: command(tree, "list"),
        "`check quickstart`": lambda tree: command(tree, "check", "quickstart"),
        "Starting Ray and importing RLlib": lambda tree: python(tree, "-c", START_RAY),
        "`run` of 40 steps": lambda tree: one_trial(tree, inputs.trivial()),
        "`audit`, 600 rows": audit(600),
        "`audit_log`, 600 rows": lambda tree: python(tree, "-c", AUDIT, inputs.log(600)),
        "`audit`, 1,000,000 rows": audit(1_000_000),
        "`review`, 20 questions": lambda tree: review(tree, *inputs.questions(trials=1)),
        "`review`, 10,000 questions": lambda tree: review(tree, *inputs.questions(trials=500)),
    }
    for name, trials in (("quickstart", "6"), ("mujoco-gcm", "12,000")):
        rows |= {
            f"`plan`, {trials} new trials": lambda tree, name=name: command(tree, "plan", name),
            f"`plan`, {trials} finished trials": stored("plan", name),
            f"`report`, {trials} trials": stored("report", name),
            f"`bundle`, {trials} trials": stored("bundle", name),
            f"`load_results`, {trials} trials": load(name),
            f"`load_results` and `curves`, {trials} trials": load(name, "; results.curves('clean_return')"),
        }
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the inputs")
    parser.add_argument("--against", metavar="COMMIT", help="also time this commit")
    parser.add_argument("--rows", nargs="+", default=["*"], help="patterns for their names, without the backticks")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median is taken")
    options = parser.parse_args()
    rows = rows_of(Inputs(options.folder.resolve()))
    chosen = [name for name in rows if any(fnmatch.fnmatch(name.replace("`", ""), each) for each in options.rows)]
    with tempfile.TemporaryDirectory() as folder:
        trees = [ROOT, checked_out(options.against, folder)] if options.against else [ROOT]
        header = ["", "Seconds", "CPU-seconds"] + [f"At {options.against}", "Ratio"] * bool(options.against)
        print(f"| {' | '.join(header)} |\n|---{'|---:' * (len(header) - 1)}|")
        for name in chosen:
            times = collections.defaultdict(lambda: collections.defaultdict(list))
            for tree in trees * options.repeats:
                with tempfile.TemporaryDirectory() as here, contextlib.chdir(here):
                    for ending, spent in rows[name](tree):
                        times[ending][tree].append(spent)
            for ending, by_tree in times.items():
                (seconds, cpu), *earlier = (np.median(by_tree[tree], 0) for tree in trees)
                figures = [seconds, cpu, *(each for _, before in earlier for each in (before, cpu / before))]
                print(f"| {name}{ending} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    main()
