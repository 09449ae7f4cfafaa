"""Contenders that train at the same time on one core, each in a process of its own.

The system switches between them every few milliseconds, so a slow moment of the machine falls on all alike.
"""

import contextlib
import functools
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Side:
    """A peer's library, or else this package as it stands in `tree`."""

    def __init__(self, core, peer="", tree=ROOT):
        reading, writing = os.pipe()  # libraries print to stdout
        self._answers = os.fdopen(reading)
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(writing), peer],
            env=os.environ | {"PYTHONPATH": f"{tree}:{tree / 'benchmarks'}"},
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


def _serve(answers, build):
    """A line holds a row to build and warm up, or the CPU-seconds to train it for."""
    for question in map(json.loads, sys.stdin):
        started, steps = time.process_time(), 0
        if isinstance(question, dict):
            stretch = build(**question)
            steps = stretch() + stretch()
        else:
            while time.process_time() - started < question:
                steps += stretch()
        print(steps / (time.process_time() - started), file=answers, flush=True)


def main(descriptor, peer):
    import speed  # the tree's own, which knows how that commit builds a trial

    speed.limit_threads(1)
    logging.disable(logging.WARNING)
    ray = contextlib.nullcontext() if peer in ("SB3", "SBX") else speed.connected(None)
    with ray, os.fdopen(int(descriptor), "w") as answers, tempfile.TemporaryDirectory() as folder:
        if peer:
            import peers

            _serve(answers, functools.partial(peers.counterpart, peer))
        else:
            _serve(answers, functools.partial(speed.ours, speed.Store(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
