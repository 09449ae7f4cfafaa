"""Seconds that a command takes with next to nothing to train, beside importing RLlib and starting Ray.

The commands take turns. Keep the machine quiet.
"""

import argparse
import collections
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.race import ROOT
from benchmarks.speed.speed import checked_out

TRIVIAL = """\
base:
  env: CartPole-v1
  env_steps: 40
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 40, policy_steps: 1, value_steps: 1}
"""
FLOOR = "Importing RLlib and starting Ray"
START_RAY = """\
from robust_rllib.runner.cluster import connected
with connected(None):
    import ray.rllib.algorithms.ppo
"""


def seconds(tree, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.yaml").write_text(TRIVIAL)
        started, variables = time.monotonic(), os.environ | {"PYTHONPATH": str(tree)}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT", help="also time this commit's `run`")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    commands = {FLOOR: (ROOT, "-c", START_RAY)}
    for command in ("--help", "plan quickstart", "plan mujoco-gcm", "run trivial.yaml"):
        commands[f"`{command}`"] = (ROOT, "-m", "robust_rllib", *command.split())
    with tempfile.TemporaryDirectory() as folder:
        if options.against:
            earlier = checked_out(options.against, folder)
            commands[f"The same at {options.against}"] = (earlier, *commands["`run trivial.yaml`"][1:])
        times = collections.defaultdict(list)
        for name, command in [*commands.items()] * options.repeats:
            times[name].append(seconds(*command))
    print("| | Seconds | Ratio to the first |\n|---|---:|---:|")
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.1f} | {median / medians[FLOOR]:.2f} |")


if __name__ == "__main__":
    main()
