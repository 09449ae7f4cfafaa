"""The rows of speed.py in this checkout, as a ratio to the same rows at an earlier commit.

Each side has a process of its own, which runs its own code and its own speed.py. They take turns at short
stretches, and swap places every round. Keep the other cores quiet.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Reads a group or a row from each line, and answers on a descriptor of its own: libraries print too.
WORKER = """
import json, logging, sys, tempfile, time
import speed

answers = open(int(sys.argv[1]), "w", buffering=1)
speed.limit_threads(1)
logging.disable(logging.WARNING)
with speed.connected(None), tempfile.TemporaryDirectory() as folder:
    for line in sys.stdin:
        kind, name = json.loads(line)
        if kind == "group":
            rows = speed.contenders(name, speed.Store(folder), sys.argv[2])
            print(json.dumps(list(rows)), file=answers)
        else:
            started = time.process_time()
            print(rows[name]() / (time.process_time() - started), file=answers)
"""


class Side:
    def __init__(self, tree, env):
        reading, writing = os.pipe()
        self._answers = os.fdopen(reading)
        self.process = subprocess.Popen(
            [sys.executable, "-c", WORKER, str(writing), env],
            cwd=tree / "benchmarks",
            env=os.environ | {"PYTHONPATH": str(tree)},
            stdin=subprocess.PIPE,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)

    def ask(self, *question):
        print(json.dumps(question), file=self.process.stdin, flush=True)
        return json.loads(self._answers.readline() or sys.exit("A side failed, with the error above."))


def race(sides, names, repeats):
    """For each row, the two sides' rates in every round but the first, which warms up."""
    rounds = {name: [] for name in names}
    for number in range(1 + repeats):
        for name in names:
            rates = {side: side.ask("row", name) for side in (sides if number % 2 else sides[::-1])}
            rounds[name].append([rates[side] for side in sides])
    return {name: measured[1:] for name, measured in rounds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--groups", nargs="+", choices=["ppo", "td3", "dqn"], default=["ppo", "td3", "dqn"])
    parser.add_argument("--rows", nargs="+", help="by default, all")
    parser.add_argument("--env", default="Hopper-v5", help="for PPO and TD3")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(["git", "archive", arguments.commit], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
        sides = [Side(tree, arguments.env) for tree in (ROOT, Path(earlier))]
        print(f"| | Steps per CPU-second | Ratio to {arguments.commit} | Lowest and highest ratio |")
        print("|---|---:|---:|---:|")
        with sides[0].process, sides[1].process:
            for group in arguments.groups:
                ours, theirs = (side.ask("group", group) for side in sides)
                names = [name for name in ours if name in theirs and name in (arguments.rows or ours)]
                for name, rounds in race(sides, names, arguments.repeats).items():
                    ratios = [now / before for now, before in rounds]
                    medians = f"{statistics.median(now for now, _ in rounds):,.0f} | {statistics.median(ratios):.2f}"
                    print(f"| {name} | {medians} | {min(ratios):.2f} to {max(ratios):.2f} |", flush=True)


if __name__ == "__main__":
    main()
