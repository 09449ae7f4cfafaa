"""Contenders that train at the same time on one core, each in a process of its own.

The system switches between them every few milliseconds, so a slow moment of the machine falls on all alike.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Side:
    """A peer's library, or else this package as it stands in `tree`."""

    def __init__(self, core, peer="", tree=ROOT, environment=None):
        reading, writing = os.pipe()  # libraries print to stdout
        self._answers = os.fdopen(reading)
        # The contender imports the tree's own speed.py, which earlier commits keep directly in benchmarks/.
        folders = [tree, tree / "benchmarks" / "speed", tree / "benchmarks"]
        self.process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("contender.py"), str(writing), peer],
            env=os.environ | (environment or {}) | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
            stdin=subprocess.PIPE,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)

    def ask(self, question):
        print(json.dumps(question), file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self._answers.readline() or sys.exit("A contender failed, with the error above."))


def race(rows, seconds, repeats):
    """From each side's row to its steps per CPU-second in every round."""

    def together(questions):
        for side, question in questions.items():
            side.ask(question)
        return [side.answer() for side in questions]

    together(rows)
    rounds = [together(dict.fromkeys(rows, seconds)) for _ in range(repeats)]
    return dict(zip(rows, zip(*rounds, strict=True), strict=True))
